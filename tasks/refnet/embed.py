"""Embedding the tokens that have text and no embedding."""

import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
from rich.console import Console

from srcg.core.errors import UserError
from srcg.tasks.refnet.dataset import describe_token
from srcg.tasks.refnet.text_encoder import Encoder
from srcg.tasks.thoughts.convert import write_batches
from srcg.tasks.thoughts.reader import read_batches
from srcg.tasks.thoughts.settings import ChatSettings

LOG_INTERVAL = 10  # seconds
CHUNK_TOKENS = 1024  # Fixed, because the last bits of an embedding depend on the other texts in its batch.


def embed_file(source: Path, output_path: Path, encoder: Encoder | None) -> None:
    """Copy a thought file to parquet, with the embedding by `encoder`, if there is one, of each token's text."""
    write_batches(read_embedded(source, encoder), output_path, [source])


def read_embedded(
    source: Path, encoder: Encoder | None, chat: ChatSettings | None = None, quiet: bool = False
) -> Iterator[pa.RecordBatch]:
    """Yield the embedded batches. Progress goes to stderr: a spinner on a terminal, else a line at intervals."""
    batches = add_embeddings(read_batches(source, chat=chat), encoder.encode_cached if encoder else None, str(source))
    console, token_count, logged_at = Console(stderr=True, quiet=quiet, highlight=False), 0, time.monotonic()
    with console.status("Embedding") as status:
        for batch in batches:
            yield batch
            token_count += batch.num_rows
            status.update(message := f"Embedding: {token_count:,} tokens done")
            if not console.is_terminal and time.monotonic() - logged_at > LOG_INTERVAL:
                console.print(message)
                logged_at = time.monotonic()


def add_embeddings(
    batches: Iterable[pa.RecordBatch], encode: Callable[[list[str]], np.ndarray] | None, source_name: str
) -> Iterator[pa.RecordBatch]:
    """Without `encode`, the batches are unchanged, and `Corpus` computes hashed text features."""
    if encode is None:
        yield from batches
        return
    width = 0
    for batch in _rechunk(batches):
        column = batch["embed"]
        is_stored = column.is_valid().to_numpy(zero_copy_only=False)
        missing = batch["text"].is_valid().to_numpy(zero_copy_only=False) & ~is_stored
        if is_stored.any():
            stored_width = len(column.drop_null()[0])
            if width not in (0, stored_width):
                token = describe_token(batch, is_stored, source_name)
                raise UserError(
                    f"{token}.embed: its width is {stored_width}, but the encoder's embeddings have {width}"
                )
            width = stored_width
        if missing.any():
            vectors = encode(batch["text"].filter(missing).to_pylist())
            width = width or vectors.shape[1]
            if vectors.shape[1] != width:
                raise UserError(
                    f"{describe_token(batch, missing, source_name)}.text: the encoder gives embeddings of width "
                    f"{vectors.shape[1]}, but other tokens have an `embed` of width {width}"
                )
            values = np.zeros((len(missing), width), np.float32)
            values[missing], values[is_stored] = vectors, column.flatten().to_numpy().reshape(-1, width)
            column = pa.ListArray.from_arrays(np.arange(0, values.size + 1, width, dtype=np.int32), values.ravel())
            batch = batch.set_column(batch.schema.get_field_index("embed"), "embed", column)
        yield batch


def _rechunk(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    pending = None
    for batch in batches:
        pending = batch if pending is None else pa.concat_batches([pending, batch])
        while pending.num_rows >= CHUNK_TOKENS:
            yield pending.slice(0, CHUNK_TOKENS)
            pending = pending.slice(CHUNK_TOKENS)
    if pending is not None and pending.num_rows:
        yield pending
