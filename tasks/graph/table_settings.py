"""Settings of an SRCG run on a user's table."""

from typing import Any, ClassVar, Literal

from pydantic import Field, field_validator

from srcg.tasks.graph.settings import GraphSettings
from srcg.tasks.training.splits import SplitMode


class TableRun(GraphSettings):
    _DEFAULT_TASK: ClassVar[str] = "table"

    file: str
    """The table to train on: CSV, parquet, or a directory of parquet parts."""
    target: list[str] = Field(min_length=1)
    """The column to predict, or a list of them."""
    test: str | None = None
    """A table to score on. null: `test_share` of `file` is held out."""
    task: Literal["auto", "regression", "classification"] = "auto"
    """`auto` classifies targets that are text or 0/1."""
    split: SplitMode = "auto"
    """`auto` is `group` if there are groups, `time` if the rows are sorted by a date column, and otherwise `random`."""
    time_column: str | None = None
    """The date or number column that orders a split by time. null: a date column, preferably a sorted one."""
    group: str | None = None
    """A column whose rows stay together in one split. It is not an input. null: the column `id`, if there is one."""
    ignore: list[str] = Field([])
    """Columns that are not inputs."""
    text_columns: list[str] = Field([])
    """Columns to read as categories even though they look like numbers, dates or identifiers."""
    number_columns: list[str] = Field([])
    """Columns to read as numeric inputs even though they look like codes, dates or row counters."""
    decimal_mark: Literal[".", ","] | None = None
    """The decimal mark in ambiguous numbers such as `1,234`. null: the mark that other cells show."""
    date_order: Literal["day_first", "month_first"] | None = None
    """The order in dates such as `01/02/2024`. null: the order that other cells show."""
    validation_share: float = Field(0.1, gt=0, le=0.45)
    """Share of the rows held out for early stopping."""
    test_share: float = Field(0.15, gt=0, le=0.45)
    """Share of the rows held out for the scores, where there is no `test`."""

    @field_validator("target", "ignore", "text_columns", "number_columns", mode="before")
    @classmethod
    def _wrap_in_list(cls, names: Any) -> Any:
        return [str(name) for name in (names if isinstance(names, list | tuple) else [names])]
