"""Parsing numbers as people and spreadsheets write them."""

import re
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from srcg.tasks.tables.categories import NULL_WORDS
from srcg.tasks.tables.cells import match_regex, reject_cells

MISSING_WORDS = NULL_WORDS | {"?", ".", "-", "--", "\u2014", "\\n", "missing", "nat"}
UNITS = "%$€£¥₹"

_CURRENCY = f"[{UNITS[1:]}]"
_SPACE = "[ \u00a0\u202f]"
_GROUP_SEPARATOR = "[ \u00a0\u202f'\u2019]"
_REWRITES = [
    ("^true$", "1"),
    ("^false$", "0"),
    ("\u2212", "-"),
    (rf"^(-?\(?){_CURRENCY}{_SPACE}*", r"\1"),
    (f"{_SPACE}?{_CURRENCY}$", ""),
    (f"{_SPACE}?%$", "e-2"),
    (r"^\(([\d.,]+)\)$", r"-\1"),
    (r"^([\d.,]+)-$", r"-\1"),
]


def find_missing(strings: pa.Array) -> np.ndarray:
    return pc.is_in(pc.utf8_lower(strings), pa.array(MISSING_WORDS)).to_numpy(zero_copy_only=False)


def parse_with_each_mark(strings: pa.Array) -> dict[str, np.ndarray]:
    """Return the values under each decimal mark, with NaN where a string is not a number under that mark."""
    strings = pc.utf8_lower(strings)
    if not match_regex(strings, r"^[-+]?[.,\d]*(e[-+]?\d+)?$").all():
        for pattern, replacement in _REWRITES:
            strings = pc.replace_substring_regex(strings, pattern, replacement)
    values = {}
    for mark, separator in (".,", ",."):
        indian = r"[1-9]\d?(,\d\d)+,\d{3}|" if mark == "." else ""
        integer = rf"({indian}\d+|[1-9]\d{{0,2}}([{separator}]\d{{3}})+|[1-9]\d{{0,2}}({_GROUP_SEPARATOR}\d{{3}})+)"
        is_valid = match_regex(strings, rf"^[-+]?({integer}([{mark}]\d*)?|[{mark}]\d+)(e[-+]?\d+)?$")
        digits = pc.replace_substring_regex(pc.if_else(is_valid, strings, None), rf"[^-\de{mark}]", "")
        values[mark] = pc.replace_substring(digits, ",", ".").cast(pa.float64()).to_numpy(zero_copy_only=False)
    return values


def parse_numbers(strings: pa.Array, decimal_mark: str | None, unit: str | None, default_mark: str) -> np.ndarray:
    """Return float64 values, with NaN for missing ones. No string's value depends on another string.

    `decimal_mark` resolves a string such as "1,234". If it is None, only `default_mark` is accepted in such a string.
    If `unit` is set, any other of `UNITS` is an error.
    """
    is_missing, mark = find_missing(strings), decimal_mark or default_mark
    if mark == ".":
        with suppress(pa.ArrowInvalid):  # The fast path, for plain numbers.
            values = pc.if_else(is_missing, None, strings).cast(pa.float64()).to_numpy(zero_copy_only=False)
            if np.isfinite(values[~is_missing]).all():
                return values
    by_mark = parse_with_each_mark(strings)
    values, alternatives = by_mark[mark], by_mark["," if mark == "." else "."]
    uses_other_mark, is_ambiguous = np.isnan(values) & ~is_missing, np.abs(values) < np.inf
    is_ambiguous &= (values != alternatives) & ~np.isnan(alternatives)
    values = np.where(uses_other_mark, alternatives, values)
    reject_cells(~np.isfinite(values) & ~is_missing, strings, "is not a finite number")
    if unit:
        reject_cells(match_regex(strings, f"[{UNITS.replace(unit, '')}]"), strings, f"is not in the column's {unit}")
    if decimal_mark is None:
        reject_cells(
            is_ambiguous & ~match_regex(strings, re.escape(mark)),
            strings,
            "is ambiguous: the separator may mark decimals or thousands; remove thousands separators, "
            "or set `decimal_mark` when training",
        )
    if uses_other_mark.any():
        example = strings[int(uses_other_mark.argmax())].as_py()
        reject_cells(is_ambiguous, strings, f"is ambiguous: the decimal mark is {mark!r}, but not in {example!r:.60}")
    return values
