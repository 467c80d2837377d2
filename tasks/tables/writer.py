"""Writing CSV in which text stays text when a spreadsheet opens it."""

import re
from typing import Any, TextIO

import pandas as pd

_FORMULA = re.compile(r"\s*[-=+@\uff0d\uff1d\uff0b\uff20]|[\t\n]")
# A spreadsheet evaluates neither a number nor a run of signs with no operand.
_LITERAL = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?|[-+]+|[=@]|[-+]/[-+]")


def write_csv(frame: pd.DataFrame, stream: TextIO) -> None:
    """Write `frame`, with a leading apostrophe on text that a spreadsheet would evaluate as a formula."""
    escaped = frame.apply(lambda column: column if pd.api.types.is_numeric_dtype(column) else column.map(_escape_cell))
    escaped.to_csv(stream, header=[_escape_cell(name) for name in frame.columns], index=False, lineterminator="\n")


def _escape_cell(cell: Any) -> Any:
    if not isinstance(cell, str):
        return cell
    # A lone carriage return would be written without quotes, and start a new row.
    cell = re.sub(r"\r\n?", "\n", cell)
    return f"'{cell}" if _FORMULA.match(cell) and not _LITERAL.fullmatch(cell) else cell
