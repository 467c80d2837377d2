"""The saved schema of a table, and the one conversion that applies it to every input route.

Conversion infers nothing: a cell's value depends only on that cell and on its column's saved format.
"""

import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from srcg.tasks.tables.categories import MISSING_CATEGORY
from srcg.tasks.tables.cells import Cells, RawTable, reject_cells
from srcg.tasks.tables.dates import DateOrder, convert_temporal, parse_date, parse_duration, parse_strings
from srcg.tasks.tables.numbers import parse_numbers

type ColumnType = Literal["number", "text", "date", "duration"]
type Values = np.ndarray | pd.Categorical  # a Categorical for text; otherwise float64, with times in seconds


@dataclass(frozen=True)
class ColumnFormat:
    """How a column's cells are parsed. It is inferred once, from the training file."""

    name: str
    type: ColumnType = "number"
    decimal_mark: str | None = None  # None if the training file showed none
    unit: str | None = None  # a currency symbol or "%"
    date_order: DateOrder | None = None


@dataclass(frozen=True)
class Column(ColumnFormat):
    """An input column's format, with the statistics of its training rows."""

    mean: float = 0.0
    scale: float = 1.0
    fill: float = 0.0  # replaces a missing value
    flags_missing: bool = False  # one more input indicates a missing value; for text, that is a category instead
    minimum: float | None = None  # None for text, and in format 1
    maximum: float | None = None
    categories: list[str] = field(default_factory=list)
    calendar: list[str] = field(default_factory=list)  # the names of a date's calendar features


def load_columns(description: Mapping[str, Any]) -> list[Column]:
    """Return the schema in a model's description, of any format."""
    columns = []
    for saved in map(dict, description["columns"]):
        if saved.pop("text", False):
            # Format 1 had an indicator for each category (at least one), then one for missing values.
            categories = (saved["categories"] or ["\0"]) + [MISSING_CATEGORY] * saved["flags_missing"]
            saved |= {"type": "text", "categories": categories, "flags_missing": False}
        columns.append(Column(**saved))
    return columns


def convert_table(table: RawTable, formats: Iterable[ColumnFormat]) -> dict[str, Values]:
    """Return the values of the columns in `formats`. No other column is converted."""
    by_name = {column_format.name: column_format for column_format in formats}
    values = {}
    for name, table_name in zip(by_name, table.find_columns(by_name), strict=True):
        with table.open_column(table_name) as cells:
            values[name] = convert_cells(cells, by_name[name], table.default_decimal_mark)
    return values


def convert_cells(cells: Cells, column_format: ColumnFormat, default_mark: str = ".") -> Values:
    if column_format.type != "text":
        return cells.apply(lambda array: _convert_numeric(array, column_format, default_mark))[cells.indices]
    codes, categories = pd.factorize(cells.apply(_convert_text))
    return pd.Categorical.from_codes(codes[cells.indices], pd.Index(categories, dtype="str"))


def get_arrow_column_type(arrow_type: pa.DataType) -> ColumnType:
    if pa.types.is_timestamp(arrow_type) or pa.types.is_date(arrow_type):
        return "date"
    if pa.types.is_duration(arrow_type) or pa.types.is_time(arrow_type):
        return "duration"
    return "text" if pa.types.is_string(arrow_type) else "number"


def _convert_text(array: pa.Array) -> np.ndarray:
    texts = (unicodedata.normalize("NFC", text) or None for text in _cast_to_strings(array).to_pylist())
    return np.fromiter(texts, object, len(array))


def _cast_to_strings(array: pa.Array) -> pa.Array:
    return pc.if_else(array.is_null(nan_is_null=True), "", array.cast(pa.string()))


def _convert_numeric(array: pa.Array, column_format: ColumnFormat, default_mark: str) -> np.ndarray:
    source_type, expected_type = get_arrow_column_type(array.type), column_format.type
    if source_type in ("date", "duration"):
        if source_type != expected_type:
            is_present = array.is_valid().to_numpy(zero_copy_only=False)
            reject_cells(is_present, array, f"is a {source_type}, but the column's type is {expected_type}")
        return convert_temporal(array)
    if expected_type == "date":
        if pa.types.is_floating(array.type):  # As a string, 20240131235900.0 would have an exponent.
            array = pc.if_else(array.is_null(nan_is_null=True), None, array).cast(pa.int64())
        return parse_strings(_cast_to_strings(array), partial(parse_date, date_order=column_format.date_order))
    if source_type == "number":
        exact = array.cast(pa.string()) if pa.types.is_decimal(array.type) else array
        values = exact.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    elif expected_type == "duration":
        values = parse_strings(array, parse_duration)
    else:
        values = parse_numbers(array, column_format.decimal_mark, column_format.unit, default_mark)
    reject_cells(np.abs(values) > np.finfo(np.float32).max, array, "is not a finite number in float32")
    return values


def create_frame(values: Mapping[str, Values], formats: Iterable[ColumnFormat]) -> pd.DataFrame:
    """Return converted values as a DataFrame whose dtypes record the column types."""
    columns = {}
    for column_format in formats:
        column = values[column_format.name]
        if dtype := {"date": "datetime64[us]", "duration": "timedelta64[us]"}.get(column_format.type):
            column = np.round(column * 1e6).astype(dtype)
        columns[column_format.name] = column
    return pd.DataFrame(columns, copy=False)
