import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from srcg.core.errors import UserError
from srcg.tasks.thoughts import reader
from srcg.tasks.thoughts.convert import convert_thoughts
from srcg.tasks.thoughts.inputs import extract_inputs
from srcg.tasks.thoughts.reader import read_batches, records_to_table
from srcg.tasks.thoughts.schema import SCHEMA, VERSION_KEY
from srcg.tasks.thoughts.settings import ChatSettings

RECORD = {
    "tokens": [
        {"inputs": {"note": "a", "screen": [1, 0.5], "latency": 0}},
        {"inputs": {"note": None}},
        {"text": "b", "inputs": {"screen": [2, 3], "latency": True}},
    ],
    "features": {"llm": "small", "started": 1_700_000_001},
}


@pytest.fixture(params=[1 << 20, 7], ids=["whole", "spooled"])
def convert_records(request, tmp_path, monkeypatch):
    monkeypatch.setattr(reader, "CHUNK_BYTES", request.param)
    monkeypatch.setattr(reader, "BATCH_BYTES", request.param)

    def convert_and_read(records, **options):
        (tmp_path / "in.json").write_text("\n".join(map(json.dumps, records)))
        convert_thoughts(tmp_path / "in.json", tmp_path / "out.parquet", chat=ChatSettings(**options))
        return pa.concat_batches(list(read_batches(tmp_path / "out.parquet")))

    return convert_and_read


def extract_lists(column):
    return {name: (rows.tolist(), np.array(values).tolist()) for name, (rows, values) in extract_inputs(column).items()}


def test_inputs_and_features_survive_conversion(convert_records):
    batch = convert_records([RECORD, RECORD])
    assert extract_lists(batch.slice(3)["inputs"]) == {
        "latency": ([0, 2], [0, 1]),
        "note": ([0], ["a"]),
        "screen": ([0, 2], [[1, 0.5], [2, 3]]),
    }
    assert extract_lists(batch["features"]) == {
        "llm": ([0, 3], ["small"] * 2),
        "started": ([0, 3], [1_700_000_001] * 2),
    }
    assert batch.to_pylist() == records_to_table([RECORD, RECORD], "rows").to_pylist()


def test_settings_select_names(convert_records):
    batch = convert_records([RECORD, {"tokens": [{"inputs": {"note": 1}}]}], inputs="latency", features="")
    assert list(extract_inputs(batch["inputs"])) == ["latency"] and not extract_inputs(batch["features"])


def test_numpy_values_are_accepted():
    inputs = {"note": np.str_("a"), "screen": np.array([1, 0.5]), "latency": np.float32(0)}
    tables = [records_to_table([{"tokens": [token]}], "rows") for token in ({"inputs": inputs}, RECORD["tokens"][0])]
    assert tables[0].equals(tables[1])


@pytest.mark.parametrize("value", ["text", 3, [1, 2], [{"a": 1}], {"tags": ["a"], "arguments": {"a": 1}}])
def test_unrelated_data_under_these_keys_is_still_ignored(convert_records, value):
    extras = {"inputs": value, "features": value, "input": value, "feature": value}
    record = {"tokens": [{"text": "a"} | extras], "messages": [{"role": "user", "content": "Hi"}]} | extras
    assert convert_records([record]).equals(convert_records([{"tokens": [{"text": "a"}]}]))


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"screen": [1]}, "screen: it is a vector of width 1, but was a vector of width 2"),
        ({"screen": [1, None]}, "screen: expected text, a number or a flat list"),
        ({"screen": [[1], [2]]}, "screen: expected text, a number or a flat list"),
        ({"latency": "1"}, "latency: it is text, but was a number"),
        ({"latency": float("nan")}, "latency: nan is not finite"),
        ({"screen": [0, 1e39]}, "screen: .* is not finite"),
        (dict.fromkeys(range(300), 1), ".*more than the limit of 256"),
    ],
)
def test_invalid_input_is_refused(convert_records, inputs, message):
    with pytest.raises(UserError, match=rf"in.json: record 2: tokens\[0\].inputs.{message}"):
        convert_records([RECORD, {"tokens": [{"inputs": inputs}]}])


def test_format_1_is_migrated_with_all_its_values(tmp_path):
    source = Path(__file__).parents[2] / "stored" / "v1" / "thoughts.parquet"
    original = pq.read_table(source)
    convert_thoughts(source, tmp_path / "out.parquet")
    migrated = pq.read_table(tmp_path / "out.parquet")
    assert (original.schema.metadata[VERSION_KEY], migrated.schema.metadata[VERSION_KEY]) == (b"1", b"2")
    new_columns = dict.fromkeys(["role", "inputs", "features"])
    assert migrated.schema.equals(SCHEMA)
    assert migrated.to_pylist() == [row | new_columns for row in original.to_pylist()]


def test_a_name_with_only_quoted_numbers_is_refused(convert_records):
    records = [{"tokens": [{"inputs": {"latency": value}}]} for value in ("1.5", "2", "slow")]
    assert extract_lists(convert_records(records)["inputs"]) == {"latency": ([0, 1, 2], ["1.5", "2", "slow"])}
    with pytest.raises(UserError, match="inputs: every value of 'latency' is a number in quotes"):
        convert_records(records[:2])
