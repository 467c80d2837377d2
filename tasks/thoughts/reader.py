"""Reading thought tokens and chat logs from any file, directory or Python objects, as batches under one schema."""

import gzip
import zlib
from codecs import BOM_UTF8
from collections.abc import Callable, Iterable, Iterator
from io import BufferedReader, FileIO
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

import pyarrow as pa

from srcg.core.errors import UserError
from srcg.tasks.thoughts.collector import RecordCollector
from srcg.tasks.thoughts.edges import TokenIndex
from srcg.tasks.thoughts.json_stream import CHUNK_BYTES, MAX_VALUE_BYTES, JsonStream, ValueTooLargeError
from srcg.tasks.thoughts.parquet import MAGIC, read_parquet, resolve_chat_settings
from srcg.tasks.thoughts.records import convert_record, decode_record, match_key, parse_json, to_builtin
from srcg.tasks.thoughts.settings import ChatSettings

MAX_TOKENS = 10_000_000
MAX_CHAT_BYTES = 64 << 20
BATCH_BYTES = 4 << 20
SUFFIXES = (".json", ".jsonl", ".ndjson")

Progress = Callable[[int], object]


def read_batches(
    path: Path,
    progress: Progress = lambda byte_count: None,
    chat: ChatSettings | None = None,
    for_prediction: bool = False,
) -> Iterator[pa.RecordBatch]:
    """Yield the tokens in order. A record may span batches. `progress` receives the number of bytes read so far.

    Each field that `chat` names must occur in some record, unless `for_prediction` is True.
    """
    collector = RecordCollector(chat or ChatSettings(), for_prediction)
    buffered_bytes = completed_bytes = 0
    for file in list_source_files(path):
        with BufferedReader(FileIO(str(file)), 1 << 18) as raw:
            if file == path and raw.peek(len(MAGIC)).startswith(MAGIC):
                if chat and not for_prediction:
                    resolve_chat_settings(path, chat)
                yield from read_parquet(path)
                return
            for size in _read_json(raw, str(file), collector):
                buffered_bytes += size
                if buffered_bytes >= BATCH_BYTES and (batch := collector.flush()).num_rows:
                    buffered_bytes = 0
                    yield batch
                    progress(completed_bytes + raw.tell() if raw.seekable() else completed_bytes)
        completed_bytes += file.stat().st_size
    last = collector.flush()
    collector.require_named_fields(str(path))
    if not for_prediction:
        collector.builder.reject_quoted_numbers(str(path))
    if last.num_rows:
        yield last


def records_to_table(
    records: Iterable[Any], source_name: str, chat: ChatSettings | None = None, for_prediction: bool = False
) -> pa.Table:
    """Apply the same conversion to Python objects: a list of records, or one bare list of messages."""
    collector = RecordCollector(chat or ChatSettings(), for_prediction)
    collector.begin_file(source_name)
    for index, record in enumerate(records):
        collector.add_value(to_builtin(record), is_first_item=not index)
    collector.end_array()
    if not (batch := collector.flush()).num_rows:
        raise UserError(f"{source_name}: there are no records")
    collector.require_named_fields(source_name)
    return pa.Table.from_batches([batch])


def list_source_files(path: Path) -> list[Path]:
    """Return `path` itself, or a directory's non-hidden JSON files at any depth, sorted by path."""
    if not path.is_dir():
        return [path]
    files = sorted(
        file
        for file in path.rglob("*")
        if file.name.lower().removesuffix(".gz").endswith(SUFFIXES)
        and not any(part.startswith(".") for part in file.relative_to(path).parts)
        and not file.is_dir()
    )
    if not files:
        raise UserError(f"{path}: the directory holds no {', '.join(SUFFIXES)} files, plain or gzipped")
    return files


def _read_json(raw: "BufferedReader[FileIO]", file_name: str, collector: RecordCollector) -> Iterator[int]:
    """Add a file's records to `collector`, yielding the number of JSON bytes after each addition."""
    file = gzip.GzipFile(fileobj=raw) if raw.peek(2).startswith(b"\x1f\x8b") else raw
    collector.begin_file(file_name)
    try:
        # The fast path reads JSON Lines, up to the first line that is not one complete object.
        while line := file.readline(CHUNK_BYTES):
            if text := line.removeprefix(BOM_UTF8).strip():
                if not (text.startswith(b"{") and text.endswith(b"}")):
                    break
                try:
                    value = collector.decode_value(text)
                except UserError:
                    break
                collector.add_value(value)
                yield len(line)
        stream = JsonStream(line, file, file_name)
        while character := stream.peek():
            for index in stream.iterate_items("[", "]") if character == "[" else [None]:
                yield from _read_item(stream, collector, is_first_item=index == 0)
            collector.end_array()
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise UserError(f"{file_name}: the gzip file is truncated or damaged: {error}") from None
    if not collector.record_count:
        raise UserError(f"{file_name}: the file is empty: it holds no records")


def _read_item(stream: JsonStream, collector: RecordCollector, is_first_item: bool) -> Iterator[int]:
    stream.source_name = collector.source_name
    if stream.peek() == "[":
        text = stream.read_value("the list of messages", MAX_CHAT_BYTES)
    else:
        stream.expect("{", 'a record such as {"tokens": [...]} or {"messages": [...]}', consume=False)
        try:
            text = stream.read_value("the record", CHUNK_BYTES)
        except ValueTooLargeError:
            yield from _read_long_record(stream, collector, is_first_item)
            return
    collector.add_value(collector.decode_value(text), is_first_item)
    yield len(text)


def _read_long_record(stream: JsonStream, collector: RecordCollector, is_first_item: bool) -> Iterator[int]:
    """Spool the tokens to disk, because the record's id, group and token ids may follow the tokens that need them."""
    source_name, token_index = stream.source_name, TokenIndex()
    fields: dict[str, bytes] = {}
    byte_count = 0
    with TemporaryFile() as spool:
        for _ in stream.iterate_items("{", "}"):
            stream.expect('"', "a key in double quotes", consume=False)
            key = parse_json(stream.read_value("a key", MAX_VALUE_BYTES), source_name)
            stream.expect(":", "a colon")
            if match_key(key, "record") != ("tokens", "") or not stream.is_object_array():
                text = stream.read_value(f"{key:.80}", MAX_CHAT_BYTES)
                byte_count += len(key) + len(text)
                # Past the limit this is no chat record, so values that a thought record ignores are dropped.
                if byte_count <= MAX_CHAT_BYTES or match_key(key, "record") != (None, ""):
                    fields[key] = text
                continue
            if key in fields:
                raise UserError(f"{source_name}: {key}: this key is given twice")
            fields[key] = b"[]"
            for position in stream.iterate_items("[", "]"):
                if position == MAX_TOKENS:
                    raise UserError(f"{source_name}: tokens: more than the limit of {MAX_TOKENS:,}; split the record")
                line = b'{"tokens":[%b]}' % stream.read_value(f"tokens[{position}]", MAX_VALUE_BYTES)
                token_index.extend(decode_record(line, source_name, position).tokens)
                spool.write(line.replace(b"\n", b" ") + b"\n")
        if not token_index.length:
            if byte_count > MAX_CHAT_BYTES:
                raise UserError(f"{source_name}: the record is larger than the limit of {MAX_CHAT_BYTES >> 20} MB")
            collector.add_value({key: parse_json(text, source_name) for key, text in fields.items()}, is_first_item)
            yield byte_count
            return
        header = {key: parse_json(text, source_name) for key, text in fields.items()}
        collector.builder.begin_record(convert_record(header, source_name), token_index, source_name)
        spool.seek(0)
        for position, line in enumerate(spool):
            collector.builder.add_tokens(decode_record(line, source_name, position).tokens)
            yield len(line)
    collector.record_count += 1
