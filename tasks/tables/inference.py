"""Inferring each column's type and number or date format from the training file."""

import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from srcg.tasks.tables.cells import CellError, Cells, RawTable, match_regex, reject_cells
from srcg.tasks.tables.dates import DATE_ORDERS, DATE_PATTERN, DURATION_PATTERN, DateOrder, parse_date
from srcg.tasks.tables.numbers import UNITS, find_missing, parse_with_each_mark
from srcg.tasks.tables.schema import ColumnFormat, get_arrow_column_type

MAX_CATEGORIES = 64
MAX_LEVELS = 12  # Up to this many repeated values, such as 1, 2 and "3+", are categories and not faulty numbers.

_QUANTITY = r"^[<>~≈≤≥=]* ?[-+]?\d+([., ]\d{3})*([.,]\d+)? ?([\pL°][\pL°/²³.]{0,9})?$"
_NOT_A_NUMBER = (
    "in a column of numbers; correct it or leave it empty (units belong in the header), "
    "or list the column in `text_columns` if it holds categories"
)


@dataclass(frozen=True)
class FormatOptions:
    """What the user declared. Column names are spelled as in the table."""

    text_columns: Collection[str] = ()
    number_columns: Collection[str] = ()
    decimal_mark: str | None = None
    date_order: DateOrder | None = None


def infer_formats(table: RawTable, names: Iterable[str], options: FormatOptions) -> dict[str, ColumnFormat]:
    """Return the format of each named column. A column that shows no decimal mark or date order takes the file's."""
    formats = {name: ColumnFormat(name, "text") for name in names}
    for name in formats:
        if name not in options.text_columns:
            with table.open_column(name) as cells:
                formats[name] = _infer_format(name, cells, name in options.number_columns, table.delimiter is None)
    file_mark = options.decimal_mark or _get_only_value(column.decimal_mark for column in formats.values())
    file_order = _get_only_value(column.date_order for column in formats.values())
    for name, column in formats.items():
        if column.type == "number":
            formats[name] = replace(column, decimal_mark=column.decimal_mark or file_mark or _find_mark(table, name))
        elif column.type == "date":
            formats[name] = replace(column, date_order=options.date_order or column.date_order or file_order)
    return formats


def _get_only_value[Value](values: Iterable[Value | None]) -> Value | None:
    distinct = {value for value in values if value is not None}
    return distinct.pop() if len(distinct) == 1 else None


def _find_mark(table: RawTable, name: str) -> str | None:
    """Return the delimiter's usual decimal mark if the column contains it."""
    mark = table.default_decimal_mark
    return mark if table.delimiter and match_regex(table.columns[name], rf"\d[{mark}]\d").any() else None


def _infer_format(name: str, cells: Cells, is_number: bool, is_typed_source: bool) -> ColumnFormat:
    (array,) = cells.arrays
    if (column_type := get_arrow_column_type(array.type)) != "text":
        is_date = pa.types.is_integer(array.type) and not is_number and _are_compact_dates(array.drop_null().unique())
        return ColumnFormat(name, "date" if is_date else column_type)
    present = np.flatnonzero(~find_missing(array))
    strings, counts = array.take(present), np.bincount(cells.indices, minlength=len(array))[present]
    if not len(strings):
        return ColumnFormat(name, "text" if len(array) > 1 else "number")  # "-" and "none" may be two categories.
    try:
        by_mark = parse_with_each_mark(strings)
        is_numeric = ~(np.isnan(by_mark["."]) & np.isnan(by_mark[","]))
        if not is_numeric.all() and not is_number:
            return _infer_temporal(name, strings, counts) or _infer_text(name, strings, counts, is_numeric)
        if not is_number:
            if _are_compact_dates(strings):
                return ColumnFormat(name, "date")
            # A parquet string column stays text, unless it has too many values to be categories.
            is_categorical = is_typed_source and len(strings) <= min(MAX_CATEGORIES, counts.sum() / 2)
            if is_categorical or _are_padded_codes(strings):
                return ColumnFormat(name, "text")
        reject_cells(~is_numeric, strings, "is not a finite number")
        return ColumnFormat(name, "number", _infer_mark(strings, by_mark, counts), _infer_unit(strings))
    except CellError as error:
        error.index = cells.find_row(int(present[error.index]))
        raise


def _infer_mark(strings: pa.Array, by_mark: dict[str, np.ndarray], counts: np.ndarray) -> str | None:
    is_valid = {mark: ~np.isnan(values) for mark, values in by_mark.items()}
    mark = max(is_valid, key=lambda candidate: counts[is_valid[candidate]].sum())
    reject_cells(~is_valid[mark], strings, f"has another decimal mark than the rest, {_NOT_A_NUMBER}")
    return None if is_valid["."].all() and is_valid[","].all() else mark


def _infer_unit(strings: pa.Array) -> str | None:
    has_unit = match_regex(strings, f"[{UNITS}]")
    if not has_unit.any():
        return None
    unit = next(symbol for symbol in strings[int(has_unit.argmax())].as_py() if symbol in UNITS)
    differs = ~match_regex(strings, re.escape(unit)) & (has_unit | (unit == "%"))
    reject_cells(differs, strings, f"is not in {unit} like other cells, {_NOT_A_NUMBER}")
    return unit


def _are_padded_codes(strings: pa.Array) -> bool:
    """Return True for digit strings of one length with leading zeros, such as postal codes."""
    width = len(strings[0].as_py())
    return bool(
        3 <= width <= 100 and match_regex(strings, rf"^\d{{{width}}}$").all() and match_regex(strings, "^0").any()
    )


def _are_compact_dates(values: pa.Array) -> bool:
    """Return True for values such as 20240131 and 20240131235900, or for at least 6 months such as 202401."""
    day = r"((0[1-9]|[12]\d|3[01])(([01]\d|2[0-3])([0-5]\d){1,2})?)"
    pattern = rf"^(19|20)\d\d(0[1-9]|1[0-2]){day}{'?' if len(values) >= 6 else ''}$"
    return len(values) > 1 and bool(match_regex(values.cast(pa.string()), pattern).all())


def _infer_temporal(name: str, strings: pa.Array, counts: np.ndarray) -> ColumnFormat | None:
    """Return a date or duration format if most rows have one. Conversion then refuses the other rows."""
    if 2 * counts[match_regex(strings, DURATION_PATTERN) & match_regex(strings, ":| day")].sum() > counts.sum():
        # "3 days" beside "1 week" is a category.
        is_duration = match_regex(strings, DURATION_PATTERN).all() or len(strings) > MAX_LEVELS
        return ColumnFormat(name, "duration") if is_duration else None
    is_date = match_regex(strings, DATE_PATTERN)
    if 2 * counts[is_date].sum() <= counts.sum():
        return None
    dates = pc.replace_substring_regex(strings.filter(is_date), r"^(\d+[-/.]\d+[-/.]\d+)[ T].*", r"\1").unique()
    valid_counts = dict.fromkeys(DATE_ORDERS, 0)
    for text in dates.to_pylist():
        for order in DATE_ORDERS:
            with suppress(ValueError):
                parse_date(text, order)
                valid_counts[order] += 1
    order = max(DATE_ORDERS, key=valid_counts.__getitem__)
    if 2 * valid_counts[order] <= len(dates):
        return None
    return ColumnFormat(name, "date", date_order=order if len(set(valid_counts.values())) > 1 else None)


def _infer_text(name: str, strings: pa.Array, counts: np.ndarray, is_numeric: np.ndarray) -> ColumnFormat:
    """Return the text format, or raise CellError if the column is numbers with typos or units."""
    is_numeric = is_numeric & ~match_regex(strings, "(?i)^(true|false)$")
    has_few_values = len(strings) <= min(MAX_LEVELS, counts.sum() / 2)
    is_quantity = match_regex(strings, _QUANTITY) & ~match_regex(strings, r"^\d+(st|nd|rd|th)$")
    if 2 * counts[is_numeric].sum() >= counts.sum() or 2 * is_numeric.sum() > len(strings):
        is_typo = match_regex(strings, r"^#|^[-+<>]?\d+[.,]\d") & ~is_numeric
        must_repeat = ~is_numeric | match_regex(strings, r"\d[.,]\d")
        is_level = has_few_values and counts[must_repeat].min() > 1 and not is_typo.any()
        other_count = (~is_numeric & ~is_quantity).sum()
        # Codes, such as ticket numbers of which some have letters.
        is_code = other_count >= max(5, len(strings) / 10) and match_regex(strings.filter(is_numeric), r"^\d+$").all()
        if not is_level and not is_code:
            reject_cells(~is_numeric, strings, f"is not a finite number, {_NOT_A_NUMBER}")
    elif not has_few_values and 2 * is_quantity.sum() > len(strings):
        suffixes = pc.replace_substring_regex(strings.filter(is_quantity), r"^[^\pL°]*", "").unique()
        if len(suffixes) <= 2:  # "12 kg" and "14 kg", unlike the seats "12A" to "12F".
            reject_cells(~is_numeric, strings, f"is not a finite number, {_NOT_A_NUMBER}")
    return ColumnFormat(name, "text")
