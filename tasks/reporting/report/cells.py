"""Result tables as plain data, and their number formats."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from srcg.models.sivf.verdicts import HELPED, LEARNED, REPRODUCED, UNDECIDED

MISSING = "n/a"
Formatter = Callable[[float | None], str]


@dataclass(frozen=True)
class Cell:
    text: str = ""
    detail: str = ""  # an interval, or the evidence for the verdict
    verdict: str = ""

    @property
    def css_class(self) -> str:
        if self.verdict in (REPRODUCED[0], LEARNED[0], HELPED[0], "yes"):
            return "positive"
        return "undecided" if self.verdict in (UNDECIDED, "not trained") else "negative"


Row = Sequence[str | Cell]


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Row]
    arms: Sequence[str] = ()  # the names of the study's arms that the table shows

    def __bool__(self) -> bool:
        return bool(self.rows)


def format_number(value: float | None) -> str:
    """Use three significant digits, or four where three would round up to 1."""
    if value is None or 100 <= abs(value) < 1e7 or (value == int(value) and abs(value) < 100):
        return format_count(value)
    return f"{value:.4f}" if 0.99 < value < 1 else f"{value:#.3g}".replace("e-0", "e-").replace("e+0", "e+")


def format_score(value: float | None) -> str:
    """Use three decimals, for scores with a maximum of 1."""
    return format_number(value) if value is None or abs(value) >= 10 or 0.99 < value < 1 else f"{value:z.3f}"


def format_percent(value: float | None) -> str:
    return MISSING if value is None else f"{value:z.1%}"


def format_count(value: float | None) -> str:
    return MISSING if value is None else f"{value:z,.0f}"


def format_interval(bounds: Sequence[float | None] | None, formatter: Formatter) -> str:
    """Return "" if there are no `bounds`, or if `formatter` gives the same text for both."""
    low, high = map(formatter, bounds or (None, None))
    return "" if low == high else f"[{low}, {high}]" if "," not in low + high else f"[{low} to {high}]"


def format_estimate(score: Mapping[str, Any] | None, formatter: Formatter = format_number) -> Cell:
    """Format the mean of `score` over seeds, and its 95% interval."""
    if not score:
        return Cell(MISSING)
    return Cell(formatter(score["mean"]), format_interval((score["low"], score["high"]), formatter))


def select_primary_score(has_accuracy: bool) -> tuple[str, str, Formatter]:
    """Return the key, label and formatter of a task's primary score."""
    return ("accuracy", "accuracy", format_percent) if has_accuracy else ("r2", "R²", format_score)
