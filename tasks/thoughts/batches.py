"""Validating decoded records and collecting their tokens into Arrow batches."""

import struct
from collections.abc import Iterable
from typing import Any
from unicodedata import normalize

import msgspec
import numpy as np
import pyarrow as pa
import simdjson
from numpy.typing import ArrayLike

from srcg.core.errors import UserError
from srcg.tasks.thoughts.edges import TokenIndex
from srcg.tasks.thoughts.inputs import Entry, NamedValueValidator, build_named_values
from srcg.tasks.thoughts.records import Key, Metrics, Record, Target, Token, parse_json
from srcg.tasks.thoughts.schema import EDGE, FLOAT32_MAX, MAX_WIDTH, SCHEMA, TARGET, normalize_name
from srcg.tasks.thoughts.settings import ChatSettings

UNTYPED = "untyped"

_RANGES = {"valence": (-FLOAT32_MAX, FLOAT32_MAX), "smd": (-FLOAT32_MAX, FLOAT32_MAX), "quality": (0, 1)}
_NO_METRICS = Metrics()


class BatchBuilder:
    """Call `begin_record` for each record, `add_tokens` one or more times, and `flush` at any time."""

    def __init__(self, settings: ChatSettings) -> None:
        self._validators = {name: NamedValueValidator(getattr(settings, name)) for name in ("inputs", "features")}
        self._record_number = -1
        self._width = 0  # Of the first embedding, which all later ones must match.
        self._pack = struct.Struct("").pack
        self._parser = simdjson.Parser()
        self._clear()

    def begin_record(
        self, record: Record, token_index: TokenIndex, source_name: str, list_name: str = "tokens"
    ) -> None:
        self._source_name = source_name if record.id is None else f"{source_name} (id {record.id!r:.80})"
        if not token_index.length:
            raise UserError(f"{self._source_name}: {list_name}: the sequence is empty")
        self._record, self._token_index, self._position = record, token_index, 0
        self._record_number += 1
        self._list_name = list_name
        self._features = self._convert_named_values(record.features, "features")

    def add_tokens(self, tokens: list[Token]) -> None:
        edge_ends, resolve_edge = self._edge_ends, self._token_index.other_end
        for position, token in enumerate(tokens, self._position):
            edge_count = None
            try:
                token.embed = self._pack_embedding(token)
                edge_count = len(edge_ends)
                for edge in token.edges or ():
                    edge_ends.append(resolve_edge(edge, position))
            except ValueError as error:
                field = "embed" if edge_count is None else f"edges[{len(edge_ends) - edge_count}]"
                raise UserError(f"{self._source_name}: tokens[{position}].{field}: {error}") from None
            if token.inputs is not None:
                token.inputs = self._convert_named_values(token.inputs, "inputs", position)
        if tokens and not self._position and self._features:
            self._features_by_row[len(self._tokens)] = self._features
        key, group = _normalize_key(self._record.id), _normalize_key(self._record.group)
        self._segments.append((len(tokens), self._record_number, key, group, self._source_name))
        self._positions += range(self._position, self._position + len(tokens))
        self._tokens += tokens
        self._position += len(tokens)
        if tokens and self._position == self._token_index.length and self._record.target is not None:
            self._targets_by_row[len(self._tokens) - 1] = self._record.target

    def flush(self) -> pa.RecordBatch:
        if not (tokens := self._tokens):
            return pa.RecordBatch.from_pylist([], SCHEMA)
        lengths, record_numbers, keys, groups, self._source_names = zip(*self._segments, strict=True)
        self._segment_by_row = np.repeat(np.arange(len(lengths)), lengths)
        columns = [
            np.array(record_numbers, np.int64)[self._segment_by_row],
            _build_strings(keys).take(self._segment_by_row),
            _build_strings(groups).take(self._segment_by_row),
            np.array(self._positions, np.int32),
            _build_names([token.token_name for token in tokens]),
            _build_strings([token.text and normalize("NFC", token.text) for token in tokens]),
            self._build_embeddings(),
            *self._build_labels([token.metrics or _NO_METRICS for token in tokens], range(len(tokens)), "metrics"),
            self._build_edges(),
            self._build_targets(),
            _build_strings([getattr(token, "role", None) for token in tokens]),
            build_named_values([token.inputs for token in tokens]),
            build_named_values(list(map(self._features_by_row.get, range(len(tokens))))),
        ]
        self._clear()
        return pa.RecordBatch.from_arrays(columns, schema=SCHEMA)

    def list_named_values(self) -> set[tuple[str, str]]:
        """Return ("inputs" or "features", name) for each name that has had a value."""
        return {(field, name) for field, validator in self._validators.items() for name in validator.kind_by_name}

    def reject_quoted_numbers(self, source_name: str) -> None:
        for field, validator in self._validators.items():
            for name in validator.list_quoted_numbers():
                raise UserError(
                    f"{source_name}: {field}: every value of {name!r:.80} is a number in quotes, which is ambiguous; "
                    'remove the quotes to use numbers, or add a prefix such as "v" to use text'
                )

    def _convert_named_values(self, values: Any, field: str, position: int | None = None) -> list[Entry] | None:
        try:
            return self._validators[field].convert_values(values)
        except ValueError as error:
            parent = "" if position is None else f"{self._list_name}[{position}]."
            parent += f"{field}." if self._list_name == "tokens" else ""  # A chat log has them as ordinary fields.
            raise UserError(f"{self._source_name}: {parent}{error}") from None

    def _pack_embedding(self, token: Token) -> bytes:
        """Return the token's embedding as float64 bytes, or raise ValueError."""
        embed = token.embed
        if embed is None and token.text is not None:
            return b""
        try:
            # simdjson builds no Python floats, but would flatten nested lists.
            if type(embed) is msgspec.Raw and (embed := bytes(embed)).startswith(b"[") and embed.find(b"[", 1) < 0:
                packed = bytes(self._parser.parse(embed).as_buffer(of_type="d"))  # type: ignore[union-attr]
                if len(packed) == 8 * self._width > 0:
                    return packed
            elif type(embed) in (tuple, list) and self._width:
                return self._pack(*embed)
        except (struct.error, OverflowError, TypeError, ValueError, RuntimeError):
            pass
        if type(token.embed) is msgspec.Raw:
            embed = parse_json(embed, "the list")
        embed = embed.tolist() if hasattr(embed, "tolist") else embed
        try:
            if isinstance(embed, list | tuple):
                embed = [item.item() if getattr(item, "ndim", None) == 0 else item for item in embed]
            numbers = msgspec.convert(embed, list[float | bool] | None, strict=False)
        except msgspec.ValidationError as error:
            index = str(error).partition("`$[")[2].rstrip("]`")
            detail = f", but item {index} is {embed[int(index)]!r:.40}" if index.isdigit() else ""
            raise ValueError(f"expected a flat list of numbers{detail}") from None
        if not numbers:
            if token.text is None and not isinstance(token.inputs, dict):
                raise ValueError("missing; a token needs `embed`, `text` or `inputs`")
            return b""
        if len(numbers) > MAX_WIDTH:
            raise ValueError(f"{len(numbers):,} numbers, and the limit is {MAX_WIDTH:,}")
        if self._width not in (0, len(numbers)):
            raise ValueError(f"its width is {len(numbers)}, but the embeddings before it have width {self._width}")
        self._width, self._pack = len(numbers), struct.Struct(f"{len(numbers)}d").pack
        return self._pack(*numbers)

    def _build_embeddings(self) -> pa.Array:
        embeddings = [token.embed for token in self._tokens]
        is_present = np.array(list(map(bool, embeddings)))
        exact, offsets = np.frombuffer(b"".join(embeddings)), _compute_offsets(is_present * self._width)
        with np.errstate(over="ignore"):
            values = exact.astype(np.float32)
        for index in np.flatnonzero(~np.isfinite(values))[:1]:
            row = offsets.searchsorted(index, side="right") - 1
            reason = f"item {index - offsets[row]} is {exact[index]}, which is not a finite 32-bit number"
            raise self._build_error(row, f"embed: {reason}")
        return pa.ListArray.from_arrays(offsets, values, mask=pa.array(~is_present))

    def _build_edges(self) -> pa.Array:
        offsets = _compute_offsets([len(token.edges or ()) for token in self._tokens])
        edges = [edge for token in self._tokens for edge in token.edges or ()]
        weights = np.array([1.0 if edge.weight is None else edge.weight for edge in edges], np.float64)
        for index in np.flatnonzero(~(abs(weights) <= FLOAT32_MAX))[:1]:
            row = offsets.searchsorted(index, side="right") - 1
            reason = f"weight: {weights[index]} is not a finite 32-bit number"
            raise self._build_error(row, f"edges[{index - offsets[row]}]: {reason}")
        types = _build_names([edge.edge_type if edge.type is None else edge.type for edge in edges])
        fields = [pa.array(self._edge_ends, pa.int32()), types.fill_null(UNTYPED), weights.astype(np.float32)]
        return pa.ListArray.from_arrays(offsets, pa.StructArray.from_arrays(fields, fields=list(EDGE)))

    def _build_targets(self) -> pa.Array:
        rows, targets = list(self._targets_by_row), list(self._targets_by_row.values())
        actions = _build_names([target.next_action for target in targets])
        fields = [*self._build_labels(targets, rows, "target"), actions]
        indices = np.full(len(self._tokens), -1)
        indices[rows] = range(len(rows))
        return pa.StructArray.from_arrays(fields, fields=list(TARGET)).take(pa.array(indices, mask=indices < 0))

    def _build_labels(self, parents: list[Any], rows: list[int] | range, field: str) -> Iterable[pa.Array]:
        for name, (minimum, maximum) in _RANGES.items():
            labels = [getattr(parent, name) for parent in parents]
            values = np.array(labels, np.float64)  # None becomes NaN.
            is_invalid = ~((values >= minimum) & (values <= maximum))
            if is_invalid.sum() > labels.count(None):
                index = next(index for index in np.flatnonzero(is_invalid) if labels[index] is not None)
                expected = "between 0 and 1" if name == "quality" else "a finite 32-bit number"
                reason = f"{field}.{name}: {values[index]} is not {expected} (a missing label is null, or left out)"
                raise self._build_error(rows[index], reason, in_token=field != "target")
            yield pa.array(values.astype(np.float32), mask=is_invalid)

    def _build_error(self, row: int | np.integer, reason: str, in_token: bool = True) -> UserError:
        prefix = f"tokens[{self._positions[row]}]." if in_token else ""
        return UserError(f"{self._source_names[self._segment_by_row[row]]}: {prefix}{reason}")

    def _clear(self) -> None:
        # One for each call to `add_tokens`: token count, record number, id, group and source name.
        self._segments: list[tuple[int, int, str | None, str | None, str]] = []
        self._tokens: list[Token] = []
        self._positions: list[int] = []
        self._targets_by_row: dict[int, Target] = {}
        self._features_by_row: dict[int, list[Entry]] = {}
        self._edge_ends: list[int] = []


def _compute_offsets(lengths: ArrayLike) -> np.ndarray:
    return np.concatenate([[0], np.cumsum(lengths)], dtype=np.int32)


def _normalize_key(value: Key) -> str | None:
    return None if value is None else normalize("NFC", str(value)).strip() or None


def _build_names(names: list[Key]) -> pa.Array:
    normalized = {name: None if name is None else normalize_name(str(name)) or None for name in set(names)}
    return _build_strings(list(map(normalized.get, names)))


def _build_strings(values: Iterable[str | None]) -> pa.Array:
    try:
        return pa.array(values, pa.string())
    except UnicodeEncodeError:  # A lone surrogate, from a logger that truncated the text inside an emoji.
        repaired = [value and value.encode("utf-16", "surrogatepass").decode("utf-16", "replace") for value in values]
        return pa.array(repaired, pa.string())
