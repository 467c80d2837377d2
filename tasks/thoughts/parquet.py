"""Reading thought parquet files of any format version, and the chat settings stored in them."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa

from srcg.core.errors import UserError
from srcg.tasks.thoughts.schema import CHAT_KEY, FORMAT_2_FIELDS, FORMAT_VERSION, SCHEMA, VERSION_KEY
from srcg.tasks.thoughts.settings import ChatSettings

MAGIC = b"PAR1"
_SCHEMA_BY_VERSION = {1: pa.schema([field for field in SCHEMA if field not in FORMAT_2_FIELDS]), 2: SCHEMA}


def read_parquet(path: Path) -> Iterator[pa.RecordBatch]:
    """Yield batches in the current format, with the stored chat settings in their schema metadata."""
    with _open_parquet(path) as file:
        schema = build_schema(_read_stored_settings(file))
        for group in range(file.num_row_groups):
            table = file.read_row_group(group, use_threads=False)
            for field in FORMAT_2_FIELDS:
                if field.name not in table.column_names:
                    table = table.append_column(field, pa.nulls(len(table), field.type))
            yield from table.cast(schema).to_batches()


def build_schema(chat: ChatSettings) -> pa.Schema:
    """Return SCHEMA with the chat settings that are set in its metadata."""
    options = chat.model_dump_json(include=set(ChatSettings.model_fields), exclude_none=True)
    return SCHEMA if options == "{}" else SCHEMA.with_metadata(SCHEMA.metadata | {CHAT_KEY: options})


def resolve_chat_settings(path: Path, requested: ChatSettings) -> ChatSettings:
    """Return the settings with which the parquet file `path` was converted, or `requested` for any other source."""
    if not path.is_file():
        return requested
    with path.open("rb") as source:
        if source.read(len(MAGIC)) != MAGIC:
            return requested
    with _open_parquet(path) as file:
        stored = _read_stored_settings(file)
    for name in ChatSettings.model_fields:
        actual, expected = getattr(stored, name), getattr(requested, name)
        if expected is not None and (actual or None) != (expected or None):
            raise UserError(
                f"{path}: it was converted with {name}={actual!r}, not {expected!r}; "
                f"leave out --{name}, or pass it to `srcg convert` with the original file"
            )
    return stored


def _read_stored_settings(file: Any) -> ChatSettings:
    return ChatSettings.model_validate_json(file.metadata.metadata.get(CHAT_KEY, b"{}"))


@contextmanager
def _open_parquet(path: Path) -> Iterator[Any]:
    import pyarrow.parquet as pq

    try:
        with pq.ParquetFile(path, pre_buffer=False, page_checksum_verification=True) as file:
            text = (file.schema_arrow.metadata or {}).get(VERSION_KEY, b"")
            if (version := int(text) if text.isdigit() else 0) > FORMAT_VERSION:
                raise UserError(
                    f"{path}: written by a newer srcg, in format {version} "
                    f"(this one reads up to {FORMAT_VERSION}); upgrade srcg"
                )
            if not version or not file.schema_arrow.equals(_SCHEMA_BY_VERSION[version]):
                raise UserError(f"{path}: not a parquet file of thought tokens; `srcg convert` makes one from JSON")
            if not file.metadata.num_rows:
                raise UserError(f"{path}: the file is empty: it holds no records")
            yield file
    except (pa.ArrowException, OSError) as error:
        raise UserError(f"{path}: the parquet file is truncated or damaged: {' '.join(str(error).split())}") from None
