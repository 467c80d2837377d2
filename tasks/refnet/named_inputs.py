"""A corpus's named inputs: each token's `inputs`, and each record's `features`, which apply to all its tokens."""

import zlib
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from srcg.core.errors import UserError
from srcg.tasks.refnet.hashing import HASHED_WIDTH, count_terms, embed_terms
from srcg.tasks.thoughts.inputs import extract_inputs

TEXT_WIDTHS = {"inputs": HASHED_WIDTH, "features": 64}


class NamedInput(NamedTuple):
    field: str  # "inputs" or "features"
    name: str
    kind: str  # "text", "a number" or "a vector of width N"
    width: int


class NamedInputs:
    """Call `add_batch` for each batch, then `finish`."""

    def __init__(self) -> None:
        self._parts: dict[NamedInput, list[tuple[np.ndarray, np.ndarray]]] = defaultdict(list)
        self._columns: dict[NamedInput, tuple[np.ndarray, ...]] = {}  # token indices and their values
        self._bounds = np.zeros(0, int)

    def add_batch(self, batch: pa.RecordBatch, first_token: int, checksums: np.ndarray) -> None:
        """Store the values of `batch`, and update each token's entry in `checksums` with them."""
        for field, text_width in TEXT_WIDTHS.items():
            if batch[field].null_count == len(batch):
                continue
            for name, (rows, values) in sorted(extract_inputs(batch[field]).items()):
                if isinstance(values, list):
                    kind, vectors = "text", embed_terms(count_terms(values), text_width)
                else:
                    kind = "a number" if values.ndim == 1 else f"a vector of width {values.shape[1]}"
                    vectors = values.astype(np.float32).reshape(len(rows), -1)
                self._parts[NamedInput(field, name, kind, vectors.shape[1])].append((first_token + rows, vectors))
                for row, vector in zip(rows, vectors, strict=True):
                    checksums[row] = zlib.crc32(name.encode() + vector.tobytes(), int(checksums[row]))

    def finish(self, record_bounds: np.ndarray) -> None:
        self._bounds = record_bounds
        for key in sorted(self._parts):
            self._columns[key] = tuple(map(np.concatenate, zip(*self._parts.pop(key), strict=True)))

    def list_present(self, tokens: np.ndarray) -> tuple[NamedInput, ...]:
        """Return the inputs that have a value for any of `tokens`."""
        return tuple(key for key in self._columns if self._find_rows(key, tokens)[1].any())

    def require_kinds(self, expected: Sequence[NamedInput], source_name: str) -> None:
        kinds = {(key.field, key.name): key.kind for key in expected}
        for key, (tokens, _) in self._columns.items():
            if (kind := kinds.get((key.field, key.name), key.kind)) != key.kind:
                record = np.searchsorted(self._bounds, tokens[0], "right")
                raise UserError(
                    f"{source_name}: record {record}: {key.field}.{key.name:.80}: it is {key.kind}, "
                    f"but was {kind} in training"
                )

    def read_values(self, tokens: np.ndarray, selected: Sequence[NamedInput]) -> np.ndarray:
        """Return the concatenated values of the `selected` inputs for `tokens`, with NaN where one is missing."""
        columns = [np.full((len(tokens), key.width), np.nan, np.float32) for key in selected]
        for key, column in zip(selected, columns, strict=True):
            if key in self._columns:
                rows, is_present = self._find_rows(key, tokens)
                column[is_present] = self._columns[key][1][rows[is_present]]
        return np.concatenate([np.empty((len(tokens), 0), np.float32), *columns], 1)

    def _find_rows(self, key: NamedInput, tokens: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if key.field == "features":  # stored at the record's first token
            tokens = self._bounds[np.searchsorted(self._bounds, tokens, "right") - 1]
        stored = self._columns[key][0]
        rows = np.searchsorted(stored, tokens).clip(max=len(stored) - 1)
        return rows, stored[rows] == tokens
