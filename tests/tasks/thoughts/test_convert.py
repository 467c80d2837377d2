import json
from unittest.mock import patch

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from srcg.core.errors import UserError
from srcg.tasks.thoughts import json_stream, reader
from srcg.tasks.thoughts.convert import convert_thoughts
from srcg.tasks.thoughts.reader import read_batches
from srcg.tasks.thoughts.schema import SCHEMA, VERSION_KEY

NUMBER = st.floats(width=32, allow_nan=False, allow_infinity=False)
LABELS = {"valence": st.none() | NUMBER, "smd": st.none() | NUMBER, "quality": st.sampled_from([None, 0, 0.5, 1])}
NAME = st.sampled_from([None, "recall", "évaluer"])
TOKEN = st.fixed_dictionaries(
    {
        "token_name": NAME,
        "text": st.text('{}[]",:\\ \né😀', max_size=8) | st.just('"tokens":[{"embed":['),
        "embed": st.none() | st.lists(NUMBER, min_size=3, max_size=3),
        "metrics": st.fixed_dictionaries(LABELS),
        "edges": st.lists(
            st.fixed_dictionaries({"to": st.just(0), "type": st.just("causes"), "weight": NUMBER}), max_size=2
        ),
    }
)
RECORD = st.fixed_dictionaries(
    {
        "id": NAME,
        "group": NAME,
        "tokens": st.lists(TOKEN, min_size=1, max_size=8),
        "target": st.none() | st.fixed_dictionaries(LABELS | {"next_action": NAME}),
    }
)


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(st.lists(RECORD, min_size=1, max_size=3), st.booleans(), st.booleans(), st.integers(1, 700))
def test_records_survive_the_round_trip_for_any_chunk_size(tmp_path_factory, records, array, is_ascii, size):
    directory = tmp_path_factory.mktemp("trip")
    values = [records] if array else records
    text = "\n".join(json.dumps(value, ensure_ascii=is_ascii, sort_keys=is_ascii) for value in values)
    (directory / "in.json").write_text(text, "utf-8")
    with patch.object(json_stream, "CHUNK_BYTES", size), patch.multiple(reader, CHUNK_BYTES=size, BATCH_BYTES=size):
        count = convert_thoughts(directory / "in.json", directory / "out.parquet")

    table = pa.Table.from_batches(read_batches(directory / "out.parquet"))
    rebuilt = {}
    for row in table.to_pylist():
        record = rebuilt.setdefault(row["record"], {"id": row["id"], "group": row["group"], "tokens": []})
        assert row["position"] == len(record["tokens"]) and record.get("target") is None
        token = {key: row[key] for key in ("token_name", "text", "embed", "edges")}
        record["tokens"].append(token | {"metrics": {key: row[key] for key in LABELS}})
        record["target"] = row["target"]
    assert rebuilt == dict(enumerate(records))
    assert table.schema.equals(SCHEMA) and count == len(table)


@pytest.fixture
def converted(tmp_path):
    (tmp_path / "in.json").write_text(json.dumps({"tokens": [{"embed": [0.25, 0.75]}]}))
    convert_thoughts(tmp_path / "in.json", tmp_path / "out.parquet")
    return tmp_path / "out.parquet"


def test_a_failure_leaves_the_earlier_file_and_no_partial_file(converted):
    before, source = converted.read_bytes(), converted.with_name("in.json")
    source.write_text('{"tokens": [{"text": "fine"}]}\n{"tokens": [')
    with pytest.raises(UserError, match="record 2"), patch.object(reader, "BATCH_BYTES", 1):
        convert_thoughts(source, converted)
    assert converted.read_bytes() == before
    assert sorted(converted.parent.iterdir()) == [source, converted]


def test_converting_again_gives_the_same_bytes(converted):
    convert_thoughts(converted, converted.with_name("again.parquet"))
    assert converted.with_name("again.parquet").read_bytes() == converted.read_bytes()


@pytest.mark.parametrize(("metadata", "message"), [({VERSION_KEY: "3"}, "newer srcg"), ({}, "not a parquet file of")])
def test_other_parquet_files_are_refused(converted, metadata, message):
    pq.write_table(pq.read_table(converted).replace_schema_metadata(metadata), converted)
    with pytest.raises(UserError, match=f"out.parquet: .*{message}"):
        list(read_batches(converted))


@pytest.mark.parametrize("damage", [lambda data: data[:-20], lambda data: data.replace(b"\0\0\x80>", b"\0\0\x81>")])
def test_a_damaged_parquet_file_is_refused(converted, damage):
    converted.write_bytes(damage(converted.read_bytes()))
    with pytest.raises(UserError, match="truncated or damaged"):
        list(read_batches(converted))
