"""A thought file as arrays: a few numbers per token in memory, and the embeddings on disk."""

import hashlib
import weakref
import zlib
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import Any

import numpy as np
import pyarrow as pa

from srcg.core.errors import UserError
from srcg.tasks.refnet.hashing import HASHED_WIDTH, count_terms, embed_terms
from srcg.tasks.refnet.named_inputs import NamedInputs
from srcg.tasks.refnet.text_encoder import SUGGESTED_ENCODER
from srcg.tasks.thoughts.schema import list_actions

MAX_MEMORY_BYTES = 64 << 20  # of embeddings, beyond which they spill to a temporary file
METRICS = ("valence", "smd", "quality")


@dataclass
class Record:
    number: int
    start: int  # the corpus index of its first token
    id: str | None
    group: str | None
    is_chat: bool
    prompt: int | None = None  # the checksum of a chat's first user message


class Corpus:
    """Arrays have one row per token unless noted. A missing number is NaN, and a missing name is -1."""

    def __init__(
        self,
        batches: Iterable[pa.RecordBatch],
        source_name: str,
        temp_directory: Path | None = None,
        embeddings: bool = True,
        hashed_text: bool | None = None,
    ) -> None:
        """Large files spill to `temp_directory`. With `embeddings=False`, embeddings are not read or computed.

        With `hashed_text`, the embeddings are computed from the text. None: if the tokens have no `embed`.
        """
        self.source_name, self.has_text, self.hashed_text = source_name, False, hashed_text
        self.width = HASHED_WIDTH if hashed_text else 0
        self.named_inputs, self.chat_actions = NamedInputs(), set[str]()
        self._texts: list[pa.Array] = []
        self._term_counts: list[Any] = []
        self.records: list[Record] = []
        self.targets: dict[int, dict[str, Any]] = {}  # by index in `records`
        self.name_codes: dict[str, int] = {}
        self.type_codes: dict[str, int] = {}
        self._store = SpooledTemporaryFile(MAX_MEMORY_BYTES, dir=str(temp_directory) if temp_directory else None)  # noqa: SIM115
        weakref.finalize(self, self._store.close)
        self._token_count, self._last_direction = 0, np.zeros((1, 1))
        parts = defaultdict(list)
        for batch in batches:
            self._read_records(batch)
            if embeddings or hashed_text is None:
                self._select_embedding_source(batch)
            else:
                self.width = self.width or _measure_width(batch)
            distances = self._store_embeddings(batch) if embeddings else np.zeros(len(batch), np.float32)
            for name, values in (self._extract_columns(batch) | {"distances": distances}).items():
                parts[name].append(values)
            self._token_count += len(batch)
        arrays: dict[str, np.ndarray] = {name: np.concatenate(parts.pop(name)) for name in list(parts)}
        self.names, self.metrics, self.checksums = arrays["names"], arrays["metrics"], arrays["checksums"]
        self.distances = arrays["distances"]  # the cosine distance from the previous token
        self.edges, self.edge_weights = arrays["edges"], arrays["edge_weights"]  # a row per edge: source, target, type
        self._type_names = [name.encode() for name in self.type_codes]
        self.first_edge = np.searchsorted(self.edges[:, 0], np.arange(self._token_count + 1))
        self.bounds = np.array([*(record.start for record in self.records), self._token_count])  # record offsets
        self.named_inputs.finish(self.bounds)
        self.texts = pa.chunked_array(self._texts)
        later_ends = self.edges[:, :2].max(1)
        self.edges_by_end = later_ends.argsort(kind="stable")  # an edge is known from its later end on
        self.first_edge_by_end = np.searchsorted(later_ends[self.edges_by_end], np.arange(self._token_count + 1))

    @cached_property
    def is_chat(self) -> bool:
        return any(record.is_chat for record in self.records)

    @cached_property
    def term_counts(self) -> Any:
        """The CSR matrix of each token's hashed n-gram counts, with `hashed_text`."""
        from scipy.sparse import vstack

        counts, self._term_counts = self._term_counts, []
        return counts[0] if len(counts) == 1 else vstack(counts, "csr")

    def read_terms(self, tokens: np.ndarray) -> np.ndarray:
        """Return rows (index in `tokens`, hashed n-gram, count)."""
        if not self.hashed_text:
            return np.empty((0, 3), np.int64)
        counts = self.term_counts[tokens]
        rows = np.repeat(np.arange(len(tokens)), np.diff(counts.indptr))
        return np.column_stack([rows, counts.indices, counts.data.astype(np.int64)])

    def read_embeddings(self, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
        """Return the concatenated embeddings of the token ranges `starts` to `ends`."""
        rows = np.concatenate([[0], np.cumsum(ends - starts)])
        values = np.zeros((rows[-1], self.width), np.float32)
        for start, (first, last) in zip(starts.tolist(), pairwise(rows.tolist()), strict=True):
            if self.width:
                self._store.seek(start * 4 * self.width)
                self._store.readinto(values[first:last].data)
        return values

    def hash_record(self, index: int) -> str:
        """Return a hash of the inputs of record `index`."""
        start, end = self.bounds[index : index + 2]
        edges = self.edges[self.first_edge[start] : self.first_edge[end]]
        digest = hashlib.blake2b(self.checksums[start:end].tobytes(), digest_size=12)
        digest.update(self.metrics[start:end, :2].tobytes() + (edges[:, :2] - start).tobytes())
        digest.update(b"".join(self._type_names[kind] for kind in edges[:, 2]))
        return digest.hexdigest()

    def describe_record(self, index: int) -> str:
        """Return the file, number and id of record `index`, for messages."""
        record = self.records[index]
        return f"{self.source_name}: record {record.number + 1}" + (
            "" if record.id is None else f" (id {record.id!r:.80})"
        )

    def require_width(self, width: int, reference_name: str) -> None:
        self.width = self.width or width  # Tokens that have only named inputs get zeros.
        if self.width != width:
            record = self.describe_record(0)
            raise UserError(f"{record}: tokens[0].embed: its width is {self.width}, but {reference_name} has {width}")

    def _read_records(self, batch: pa.RecordBatch) -> None:
        record_count, is_first = len(self.records), batch["position"].to_numpy() == 0
        headers = batch.select(["record", "id", "group", "role"]).filter(is_first).to_pylist()
        for row, header in zip(np.flatnonzero(is_first).tolist(), headers, strict=True):
            start, is_chat = self._token_count + row, header["role"] is not None
            self.records.append(Record(header["record"], start, header["id"], header["group"], is_chat))
        indices = record_count - 1 + is_first.cumsum()
        target_indices = indices[_to_numpy(batch["target"].is_valid())].tolist()
        self.targets.update(zip(target_indices, batch["target"].drop_null().to_pylist(), strict=True))
        self.has_text |= batch["text"].null_count < len(batch)
        self._texts.append(batch["text"])
        if batch["role"].null_count < len(batch):
            self.chat_actions.update(list_actions(batch))
            for row in np.flatnonzero(_to_numpy(batch["role"]) == "user").tolist():
                if self.records[indices[row]].prompt is None:
                    self.records[indices[row]].prompt = zlib.crc32(batch["text"][row].as_py().encode())

    def _select_embedding_source(self, batch: pa.RecordBatch) -> None:
        """Set `hashed_text` and `width` from the first tokens, and refuse a mix of embeddings and bare text."""
        has_embed = _to_numpy(batch["embed"].is_valid())
        is_text_only = _to_numpy(batch["text"].is_valid()) & ~has_embed
        if self.hashed_text is None and (has_embed | is_text_only).any():
            self.hashed_text = not has_embed.any()
        if self.hashed_text and has_embed.any():
            raise UserError(
                f"{describe_token(batch, has_embed, self.source_name)}.embed: it is set, but the other tokens or the "
                "model use hashed text features. Remove it, or train with the --encoder that produced it"
            )
        if not self.hashed_text and is_text_only.any():
            raise UserError(
                f"{describe_token(batch, is_text_only, self.source_name)}.embed: missing, and no encoder is named to "
                f"embed the text. Train with one, such as --encoder {SUGGESTED_ENCODER} (`encoder` in params.yaml)"
            )
        self.width = self.width or (HASHED_WIDTH if self.hashed_text else _measure_width(batch))

    def _store_embeddings(self, batch: pa.RecordBatch) -> np.ndarray:
        if self.hashed_text or (self.hashed_text is None and not self.width):
            self._term_counts.append(count_terms(batch["text"].fill_null("").to_pylist()))
        if not self.width:  # Rows that are never written read as zeros.
            return np.ones(len(batch), np.float32)
        if self.hashed_text:
            values = embed_terms(self._term_counts[-1])
        else:
            values = np.zeros((len(batch), self.width), np.float32)
            values[_to_numpy(batch["embed"].is_valid())] = batch["embed"].flatten().to_numpy().reshape(-1, self.width)
        self._store.seek(self._token_count * 4 * self.width)
        self._store.write(values.data)
        directions = values.astype(np.float64)
        directions /= np.sqrt(np.einsum("ij,ij->i", directions, directions)).clip(1e-30)[:, None]
        first = (directions[:1] * self._last_direction).sum(1)
        self._last_direction = directions[-1:].copy()
        cosines = np.concatenate([first, np.einsum("ij,ij->i", directions[1:], directions[:-1])])
        return (1 - cosines).astype(np.float32)

    def _extract_columns(self, batch: pa.RecordBatch) -> dict[str, np.ndarray]:
        edges = batch["edges"].flatten()
        rows = np.repeat(np.arange(len(batch)), batch["edges"].value_lengths().to_numpy())
        targets = rows - batch["position"].to_numpy()[rows] + edges.field("to").to_numpy()
        types = _encode_names(edges.field("type"), self.type_codes)
        checksums = _compute_checksums(batch)
        self.named_inputs.add_batch(batch, self._token_count, checksums)
        return {
            "names": _encode_names(batch["token_name"], self.name_codes),
            "metrics": np.stack([_to_numpy(batch[name]) for name in METRICS], 1),
            "checksums": checksums,
            "edges": np.stack([self._token_count + rows, self._token_count + targets, types], 1),
            "edge_weights": edges.field("weight").to_numpy(),
        }


def describe_token(batch: pa.RecordBatch, mask: np.ndarray, source_name: str) -> str:
    """Return the file, record and position of the first token in `mask`, for messages."""
    row = int(mask.argmax())
    return f"{source_name}: record {batch['record'][row].as_py() + 1}: tokens[{batch['position'][row]}]"


def _to_numpy(column: pa.Array) -> np.ndarray:
    return column.to_numpy(zero_copy_only=False)


def _measure_width(batch: pa.RecordBatch) -> int:
    return batch["embed"].value_lengths().fill_null(0).to_numpy().max().item()


def _encode_names(column: pa.Array, codes: dict[str, int]) -> np.ndarray:
    names = column.to_pylist()
    return np.array([-1 if name is None else codes.setdefault(name, len(codes)) for name in names], np.int32)


def _compute_checksums(batch: pa.RecordBatch) -> np.ndarray:
    """Hash each token's name and text, or its embedding if it has no text, so that embedding changes no hash."""
    column = batch["embed"]
    values, offsets = column.values.to_numpy(), column.offsets.to_pylist()
    tokens = zip(batch["token_name"].to_pylist(), batch["text"].to_pylist(), pairwise(offsets), strict=True)
    sums = [
        zlib.crc32(values[start:end].data if text is None else text.encode(), zlib.crc32((name or "").encode()))
        for name, text, (start, end) in tokens
    ]
    return np.array(sums, np.uint32)
