"""Named values (text, vector or number): a token's `inputs` and a record's `features`."""

import re
from collections.abc import Collection
from typing import Any
from unicodedata import normalize

import numpy as np
import pyarrow as pa

from srcg.tasks.thoughts.records import to_builtin
from srcg.tasks.thoughts.schema import FLOAT32_MAX, MAX_WIDTH, NAMED_VALUE

MAX_NAMES = 256
_NUMBER = re.compile(r"\s*[+-]?(0|[1-9]\d*)(\.\d+)?([eE][+-]?\d+)?\s*")

Entry = tuple[str, str | None, np.ndarray | None, float | None]  # The fields of NAMED_VALUE.


class NamedValueValidator:
    """Checks that each name keeps one kind and width. `selected_names=None` accepts every name."""

    def __init__(self, selected_names: Collection[str] | None) -> None:
        self._selected_names = selected_names
        self.kind_by_name: dict[str, str] = {}
        self._non_numeric_names: set[str] = set()

    def convert_values(self, values: Any) -> list[Entry] | None:
        """Return the entries of `values` that are present, or raise ValueError with the entry's name."""
        if not isinstance(values, dict):
            return None
        entries = []
        for name, value in sorted({str(key): to_builtin(value) for key, value in values.items()}.items()):
            if value in (None, "", [], ()) or not self._is_input(name, value):
                continue
            try:
                entry, kind = _convert_value(name, value)
            except ValueError as error:
                raise ValueError(f"{name:.80}: {error}") from None
            if (expected := self.kind_by_name.setdefault(name, kind)) != kind:
                raise ValueError(f"{name:.80}: it is {kind}, but was {expected} before; a missing value is null")
            if len(self.kind_by_name) > MAX_NAMES:
                raise ValueError(f"{name:.80}: more than the limit of {MAX_NAMES} different names")
            if kind == "text" and not _NUMBER.fullmatch(value):
                self._non_numeric_names.add(name)
            entries.append(entry)
        return entries or None

    def list_quoted_numbers(self) -> list[str]:
        """Return the names of kind text whose every value so far is a number in quotes."""
        names = (name for name, kind in self.kind_by_name.items() if kind == "text")
        return [name for name in names if name not in self._non_numeric_names]

    def _is_input(self, name: str, value: Any) -> bool:
        if self._selected_names is not None:
            return name in self._selected_names
        # Logs also use these keys for unrelated data, such as a tool's arguments or a list of tags.
        if isinstance(value, list | tuple):
            return name in self.kind_by_name or any(isinstance(to_builtin(item), int | float) for item in value)
        return name in self.kind_by_name or not isinstance(value, dict)


def _convert_value(name: str, value: Any) -> tuple[Entry, str]:
    if isinstance(value, str):
        text = normalize("NFC", value.encode("utf-16", "surrogatepass").decode("utf-16", "replace"))
        return (name, text, None, None), "text"
    is_vector = isinstance(value, list | tuple)
    numbers = value if is_vector else [value]
    if len(numbers) > MAX_WIDTH:
        raise ValueError(f"{len(numbers):,} numbers, and the limit is {MAX_WIDTH:,}")
    if not set(map(type, numbers)) <= {int, float, bool}:
        numbers = list(map(to_builtin, numbers))
        if not all(isinstance(number, int | float) for number in numbers):
            raise ValueError(f"expected text, a number or a flat list of numbers, got {value!r:.40}")
    if not all(abs(number) <= FLOAT32_MAX for number in numbers):
        raise ValueError(f"{value!r:.40} is not finite in 32 bits; a missing value is null")
    if is_vector:
        return (name, None, np.array(numbers, np.float32), None), f"a vector of width {len(numbers)}"
    return (name, None, None, float(value)), "a number"


def build_named_values(rows: list[list[Entry] | None]) -> pa.Array:
    column_type = pa.list_(NAMED_VALUE)
    return pa.array(rows, column_type) if any(rows) else pa.nulls(len(rows), column_type)


def extract_inputs(column: pa.Array) -> dict[str, tuple[np.ndarray, Any]]:
    """Return, for each name in an `inputs` or `features` column, the row indices that have it and their values.

    The values are a list of strings, a float32 array (rows, width), or a float64 array (rows,).
    """
    entries = column.flatten()
    rows = np.repeat(np.arange(len(column)), column.value_lengths().fill_null(0).to_numpy())
    names = entries.field("name").dictionary_encode()
    inputs = {}
    for code, name in enumerate(names.dictionary.to_pylist()):
        mask = names.indices.to_numpy() == code
        text, vector, number = (entries.field(kind).filter(mask) for kind in ("text", "vector", "number"))
        if not text.null_count:
            values = text.to_pylist()
        else:
            values = vector.flatten().to_numpy().reshape(len(vector), -1) if number.null_count else number.to_numpy()
        inputs[name] = rows[mask], values
    return inputs
