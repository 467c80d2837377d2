"""A table as it arrived, before any column has a type. Every input route produces a `RawTable`."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from srcg.core.errors import UserError
from srcg.core.validation import MIN_SIMILARITY, find_nearest

_INDEX_NAME = re.compile(r"|Unnamed: 0(\.\d+)?|__index_level_\d+__")
_STRING_TYPES = pa.string(), pa.large_string(), pa.string_view(), pa.binary(), pa.large_binary()


class CellError(ValueError):
    """An invalid value at `index` of the array that was being read."""

    def __init__(self, index: int, reason: str) -> None:
        super().__init__(reason)
        self.index = index


def reject_cells(is_invalid: np.ndarray, values: pa.Array, reason: str) -> None:
    """Raise CellError for the first of `values` at which `is_invalid` is set."""
    if is_invalid.any():
        index = int(is_invalid.argmax())
        raise CellError(index, f"{str(values[index].as_py())!r:.60} {reason}")


@dataclass(frozen=True)
class Cells:
    """One column. Strings are trimmed and dictionary-encoded, so that each distinct string is parsed once."""

    arrays: list[pa.Array]  # one per value type: only a column of Python objects has several
    indices: np.ndarray  # each row's index into the concatenation of `arrays`

    def apply(self, convert: Callable[[pa.Array], np.ndarray]) -> np.ndarray:
        """Return `convert`'s result for each entry of `arrays`. A CellError gets the index of the row."""
        results: list[np.ndarray] = []
        for array in self.arrays:
            try:
                results.append(convert(array))
            except CellError as error:
                error.index = self.find_row(error.index + sum(map(len, results)))
                raise
        return np.concatenate(results)

    def find_row(self, value_index: int) -> int:
        return int((self.indices == value_index).argmax())


def create_cells(column: pa.ChunkedArray | pd.Series) -> Cells:
    if isinstance(column, pd.Series):
        if column.dtype == object:
            return _group_by_type(column.to_numpy())
        column = pa.array(
            column.dt.start_time if isinstance(column.dtype, pd.PeriodDtype) else column, from_pandas=True
        )
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    array = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
    if array.type == pa.uuid():
        array = pa.array([value and str(value) for value in array.to_pylist()], pa.string())
    if array.type not in _STRING_TYPES:
        return Cells([array], np.arange(len(array)))
    encoded = pc.utf8_trim_whitespace(array.cast(pa.string()).fill_null("")).dictionary_encode()
    return Cells([encoded.dictionary], encoded.indices.to_numpy())


def _group_by_type(objects: np.ndarray) -> Cells:
    """Keep each Python type in its own array, so that no value is coerced to the type of its neighbours."""
    objects = np.fromiter((value.start_time if isinstance(value, pd.Period) else value for value in objects), object)
    type_codes, types = pd.factorize(pd.Series([type(value) for value in objects], dtype=object))
    arrays: list[pa.Array] = []
    indices = np.zeros(len(objects), np.int64)
    for code in range(len(types)):
        rows = type_codes == code
        cells = create_cells(pa.array(objects[rows], from_pandas=True))
        indices[rows] = cells.indices + sum(map(len, arrays))
        arrays += cells.arrays
    return Cells(arrays or [pa.nulls(0)], indices)


class RawTable:
    """Named, unconverted columns, without a saved pandas index or the empty columns of a spreadsheet."""

    def __init__(
        self,
        names: Sequence[str],
        columns: Sequence[pa.ChunkedArray | pd.Series],
        source_name: str,
        line_numbers: np.ndarray | None = None,
        delimiter: str | None = None,
    ) -> None:
        self.source_name, self.line_numbers = source_name, line_numbers
        self.delimiter = delimiter  # None unless the source is delimited text
        self.row_count = len(columns[0]) if columns else 0
        names = [normalize_name(name) for name in names]
        for index, (name, column) in enumerate(zip(names, columns, strict=True)):
            if not name and any(names[:index]) and any(str(cell or "").strip() for cell in pa.array(column).tolist()):
                raise UserError(f"{source_name}: column {index + 1} has values but no name in the header")
        self.columns = {
            name: column for name, column in zip(names, columns, strict=True) if not _INDEX_NAME.fullmatch(name)
        }
        for name, count in Counter(names).items():
            if count > 1 and name in self.columns:
                raise UserError(f"{source_name}: {count} columns are named {name!r}; column names must be unique")

    @property
    def default_decimal_mark(self) -> str:
        return "," if self.delimiter == ";" else "."

    def find_columns(self, names: Iterable[str]) -> list[str]:
        return find_columns(self.columns, names, self.source_name)

    def describe_row(self, index: int) -> str:
        return f"row {index + 1}" if self.line_numbers is None else f"line {self.line_numbers[index]}"

    @contextmanager
    def open_column(self, name: str) -> Iterator[Cells]:
        """Yield the column's cells. An error in the block becomes a UserError that names the row and column."""
        try:
            yield create_cells(self.columns[name])
        except CellError as error:
            raise UserError(f"{self.source_name}: {self.describe_row(error.index)}, column {name!r}: {error}") from None
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError, pa.ArrowTypeError, OverflowError):
            raise UserError(
                f"{self.source_name}: column {name!r}: its values are neither numbers, text nor dates; "
                "convert it, or list it in `ignore` when training"
            ) from None


def find_columns(column_names: Iterable[str], names: Iterable[str], source_name: str) -> list[str]:
    """Return the entry of `column_names` for each of `names`, ignoring case and extra whitespace."""
    by_key: dict[str, list[str]] = {}
    for column_name in column_names:
        by_key.setdefault(get_name_key(column_name), []).append(column_name)
    matches = []
    for name in names:
        candidates = by_key.get(get_name_key(name))
        if not candidates:
            raise UserError(f"{source_name}: no column {name!r}{_suggest_column(name, by_key)}")
        if name not in candidates and len(candidates) > 1:
            raise UserError(
                f"{source_name}: column {name!r} is ambiguous: it could be {candidates[0]!r} or {candidates[1]!r}"
            )
        matches.append(name if name in candidates else candidates[0])
    return matches


def _suggest_column(name: str, by_key: dict[str, list[str]]) -> str:
    if len(by_key) == 1 and get_name_key(name) in re.split(r"[\s:~^]+", header := next(iter(by_key))):
        return f": the header {header!r:.60} is a single column; the delimiter must be a comma, semicolon, tab or |"
    if nearest := find_nearest(get_name_key(name), by_key, MIN_SIMILARITY):
        return f"; did you mean {by_key[nearest][0]!r}?"
    if any(re.fullmatch(r"[-+]?[\d.,]+", key) for key in by_key):
        return "; the first row contains numbers, so the header may be missing"
    return ""


def normalize_name(name: object) -> str:
    return " ".join(unicodedata.normalize("NFC", str(name)).replace("\ufeff", "").split())


def get_name_key(name: str) -> str:
    return normalize_name(name).casefold()


def match_regex(strings: pa.Array, pattern: str) -> np.ndarray:
    return pc.match_substring_regex(strings, pattern).to_numpy(zero_copy_only=False)
