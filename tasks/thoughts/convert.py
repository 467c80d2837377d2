"""Writing thought tokens to parquet, a few megabytes at a time."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from srcg.core.errors import UserError
from srcg.core.files import write_atomically
from srcg.tasks.thoughts.reader import Progress, read_batches
from srcg.tasks.thoughts.schema import CHAT_KEY, SCHEMA
from srcg.tasks.thoughts.settings import ChatSettings

ROW_GROUP_BYTES = 4 << 20


def convert_thoughts(
    source: Path, out: Path, progress: Progress = lambda byte_count: None, chat: ChatSettings | None = None
) -> int:
    """Write `source` to `out` atomically, and return the number of tokens."""
    if out.exists() and out.samefile(source):
        raise UserError(f"{out}: that is the input; name another file to write")
    return write_batches(read_batches(source, progress, chat), out, [source])


def write_batches(batches: Iterable[pa.RecordBatch], out: Path, sources: Iterable[Path] = ()) -> int:
    """Write `batches` atomically, no more readable than `sources`, and return the number of tokens."""
    token_count = 0
    with (
        write_atomically(out, sources) as partial,
        partial.open("wb") as file,
        # Embeddings neither repeat nor compress, and trying takes longer than all the rest of the writing.
        pq.ParquetWriter(
            file,
            SCHEMA,
            use_dictionary=["id", "group", "token_name", "role", "edges.list.element.type"],
            compression=dict.fromkeys(["text", "inputs.list.element.text", "features.list.element.text"], "zstd"),
            write_statistics=["record"],
            write_page_checksum=True,
        ) as writer,
        ThreadPoolExecutor(1) as executor,
    ):
        pending_write = executor.submit(int)
        for group in _build_row_groups(batches):
            pending_write.result()
            if not token_count and CHAT_KEY in (group.schema.metadata or {}):
                writer.add_key_value_metadata({CHAT_KEY: group.schema.metadata[CHAT_KEY]})
            pending_write = executor.submit(writer.write_table, group.cast(SCHEMA))
            token_count += group.num_rows
        pending_write.result()
    return token_count


def _build_row_groups(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
    buffered: list[pa.RecordBatch] = []
    size = 0
    for batch in batches:
        buffered.append(batch)
        size += batch.nbytes
        if size >= ROW_GROUP_BYTES:
            yield pa.Table.from_batches(buffered)
            buffered, size = [], 0
    if buffered:
        yield pa.Table.from_batches(buffered)
