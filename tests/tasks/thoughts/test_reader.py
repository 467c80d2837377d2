import copy
import gzip
import json
import re
import tracemalloc

import numpy as np
import pyarrow as pa
import pytest

from srcg.core.errors import UserError
from srcg.tasks.thoughts import json_stream, reader
from srcg.tasks.thoughts.reader import read_batches, records_to_table
from srcg.tasks.thoughts.schema import SCHEMA

RECORDS = [
    {
        "id": "first",
        "group": "zoë",
        "tokens": [
            {"id": "a", "token_name": "reflect", "embed": [1.0, 0.5], "metrics": {"valence": 0.0, "smd": 0.25}},
            {"id": "b", "text": 'a "}]" \\', "edges": [{"to": 0, "type": "refers_to", "weight": 0.5}]},
        ],
        "target": {"valence": 0.5, "quality": 1.0, "next_action": "evaluate_alignment"},
    },
    {"tokens": [{"embed": [0.0, -2.0], "metrics": {"quality": 0.0}, "edges": []}]},
]
LINES = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in RECORDS)


def read_rows(path):
    return pa.Table.from_batches(read_batches(path)).to_pylist()


@pytest.fixture
def read(tmp_path):
    def write_and_read(content):
        path = tmp_path / "in.json"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_rows(path)

    return write_and_read


@pytest.fixture(params=["whole", "spooled"])
def any_length(request, monkeypatch):
    """Shrinks the limits so that a small record is treated as a very long one."""
    if request.param == "spooled":
        monkeypatch.setattr(json_stream, "CHUNK_BYTES", 7)
        monkeypatch.setattr(reader, "CHUNK_BYTES", 7)
        monkeypatch.setattr(reader, "BATCH_BYTES", 1)


def replace_field(path, value):
    records = copy.deepcopy(RECORDS)
    *parents, last = [int(key) if key.isdigit() else key for key in path.split(".")]
    parent = records[0]
    for key in parents:
        parent = parent[key]
    parent[last] = value
    return records


def test_each_token_is_a_row_and_a_missing_label_is_not_zero(read, any_length):
    blank = dict.fromkeys(SCHEMA.names) | {"edges": []}
    first = blank | {"record": 0, "id": "first", "group": "zoë"}
    assert read(LINES) == [
        first | {"position": 0, "token_name": "reflect", "embed": [1, 0.5], "valence": 0, "smd": 0.25},
        first
        | {
            "position": 1,
            "text": 'a "}]" \\',
            "edges": [{"to": 0, "type": "refers_to", "weight": 0.5}],
            "target": {"valence": 0.5, "smd": None, "quality": 1, "next_action": "evaluate_alignment"},
        },
        blank | {"record": 1, "position": 0, "embed": [0, -2], "quality": 0},
    ]


@pytest.mark.parametrize(
    "content",
    [
        json.dumps(RECORDS),
        json.dumps(RECORDS, indent="\t", sort_keys=True),
        json.dumps(RECORDS[:1]) + json.dumps(RECORDS[1], indent=1),
        "\ufeff" + LINES.replace("\n", "\r\n\r\n\ufeff"),
        LINES.rstrip(),
        gzip.compress(LINES.encode(), mtime=0),
    ],
    ids=["array", "indented", "joined", "windows", "no last newline", "gzip"],
)
def test_layout_changes_nothing(read, any_length, content):
    assert read(content) == read(LINES)


@pytest.mark.parametrize(
    ("path", "value"),
    [
        ("tokens.0.embed", [1, 0.5]),
        ("tokens.0.embed", [True, "0.5"]),
        ("tokens.0.token_name", " Reflect "),
        ("tokens.0.edges", None),
        ("tokens.0.metrics.valence", 0),
        ("tokens.0.unknown", {"deep": [float("nan"), 10**30]}),
        ("tokens.1.unknown", {"embed": [7, 8]}),
        ("tokens.1.embed", None),
        ("tokens.1.embed", []),
        ("tokens.1.metrics", None),
        ("tokens.1.edges.0.to", "a"),
        ("tokens.1.edges.0.to", 0.0),
        ("tokens.1.edges.0.to", "0"),
        ("tokens.1.edges.0.type", "Refers To"),
        ("tokens.1.edges.0", {"source_id": "b", "target_id": "a", "edge_type": "REFERS_TO", "weight": 0.5}),
        ("tokens.1.edges.0", {"source_id": "a", "target_id": "b", "edge_type": "REFERS_TO", "weight": 0.5}),
        ("target.quality", True),
        ("target.valence", "0.5"),
        ("target.smd", None),
        ("target.next_action", "Evaluate-Alignment"),
        ("tokens.0.metrics.std", 3),
        ("tokens.0.token_type", "word"),
        ("tokens.0.valence", None),
        ("tokens.1.next", 2),
        ("tokens.1.edges.0.id", "e1"),
        ("tokens.1.edges.0", {"TO": 0, "edgeType": "refers_to", " Weight": 0.5}),
        ("n_tokens", 2),
        ("type", "chat"),
        ("group", "zoe\u0308 "),
    ],
)
def test_spelling_changes_nothing(read, any_length, path, value):
    records = replace_field(path, value)
    assert read(json.dumps(records)) == records_to_table(records, "rows").to_pylist() == read(LINES)


@pytest.mark.parametrize(
    ("path", "value", "message"),
    [
        ("tokens", [], "tokens: the sequence is empty"),
        ("tokens", "none", "tokens: expected array"),
        ("tokens.1.embed", [1, 2, 3], r"tokens\[1\].embed: its width is 3.*width 2"),
        ("tokens.1.embed", [1, float("nan")], r"tokens\[1\].embed: item 1 is nan"),
        ("tokens.1.embed", [1e39, 0], r"tokens\[1\].embed: item 0 is 1e\+39"),
        ("tokens.1.embed", [1, None], r"tokens\[1\].embed: .*item 1 is None"),
        ("tokens.1.embed", [[1], [2]], r"tokens\[1\].embed: expected a flat list"),
        ("tokens.1.embed", "[1, 2]", r"tokens\[1\].embed: expected a flat list"),
        ("tokens.1.embed", 3, r"tokens\[1\].embed: expected a flat list"),
        ("tokens.1.text", None, r"tokens\[1\].embed: missing"),
        ("tokens.1.metrics", {"smd": float("inf")}, r"tokens\[1\].metrics.smd: inf"),
        ("tokens.1.metrics", {"smd": "high"}, r"tokens\[1\].metrics.smd: expected"),
        ("target.valence", float("nan"), "target.valence: nan"),
        ("target.quality", 5, "target.quality: 5.0 is not between 0 and 1"),
        ("tokens.1.edges.0.to", 2, r"tokens\[1\].edges\[0\]: an edge to nowhere"),
        ("tokens.1.edges.0.to", -1, "an edge to nowhere"),
        ("tokens.1.edges.0.to", "c", "an edge to nowhere.*'c'"),
        ("tokens.1.edges.0.to", None, "an edge to nowhere"),
        ("tokens.1.edges.0.weight", float("nan"), r"edges\[0\]: weight: nan"),
        ("tokens.1.edges.0.source_id", "a", "neither end"),
        ("tokens.1.valence", 1, r"tokens\[1\].valence: .*wrong level; it belongs in 'metrics' or 'target'"),
        ("tokens.1.target", {"smd": 1}, r"tokens\[1\].target: .*it belongs in the record"),
        ("next_action", "recall", "next_action: .*it belongs in 'target'"),
        ("tokens.1.metric", {"smd": 1}, r"tokens\[1\].metric: unknown key; did you mean 'metrics'"),
        ("tokens.1.embedding", [1, 2], "did you mean 'embed'"),
        ("target", {"valance": 1}, "target.valance: unknown key; did you mean 'valence'"),
        ("target", {"sdm": 1}, "did you mean 'smd'"),
        ("Target", {"smd": 1}, "Target: 'target' is given twice"),
        ("tokens.1.id", 0, "ambiguous"),
    ],
)
def test_an_error_names_the_file_record_and_field(read, any_length, path, value, message):
    records = replace_field(path, value)[::-1]
    with pytest.raises(UserError, match=f"in.json: record 2.*{message}"):
        read(json.dumps(records))
    with pytest.raises(UserError, match=f"^rows: record 2.*{message}"):
        records_to_table(records, "rows")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        (" [ ] \n", "empty"),
        (LINES[:60] + "\n" + LINES * 9, "record 1: not valid JSON, or truncated"),
        (LINES + "done\n", "record 3: .*found 'done"),
        ('{"id": 1}', "record 1: tokens: missing"),
        ("{'tokens': []}", "record 1: not valid JSON"),
        (LINES.encode("utf-16"), "UTF-8"),
        (LINES.encode("cp1252"), "record 1: not UTF-8"),
        (gzip.compress(LINES.encode(), mtime=0)[:-9], "gzip file is truncated"),
        ('{"tokens": [{"text": "", "x": ' + "[" * 62 + "]" * 62 + "}]}", "record 1: .*nested more than 64"),
    ],
    ids=range(10),
)
def test_a_broken_file_is_refused(read, any_length, content, message):
    with pytest.raises(UserError, match=f"in.json: .*{message}"):
        read(content)


def test_a_file_cut_anywhere_is_called_truncated(read, any_length):
    content = json.dumps(RECORDS, ensure_ascii=False).encode()
    for end in range(1, len(content)):
        with pytest.raises(UserError, match="truncated"):
            read(content[:end])


def test_an_edge_to_a_later_token_is_kept(read, any_length):
    edges = read(json.dumps(replace_field("tokens.0.edges", [{"to": "b"}])))[0]["edges"]
    assert edges == [{"to": 1, "type": "untyped", "weight": 1}]


def test_a_repeated_id_matters_only_to_an_edge_that_uses_it():
    tokens = [{"id": "a", "text": ""}, {"id": "a", "text": ""}]
    assert len(records_to_table([{"tokens": tokens}], "rows")) == 2
    with pytest.raises(UserError, match="several tokens"):
        records_to_table([{"tokens": [*tokens, {"text": "", "edges": [{"to": "a"}]}]}], "rows")


def test_numpy_values_are_taken_as_numbers():
    token = {"embed": np.array([1, 2], np.float32), "metrics": {"smd": np.float32(0.5)}}
    row = records_to_table([{"id": np.int64(7), "tokens": [token]}], "rows").to_pylist()[0]
    assert (row["id"], row["embed"], row["smd"]) == ("7", [1, 2], 0.5)


def test_lone_surrogate_is_replaced(read):
    assert read('{"tokens": [{"text": "cut \\ud83d"}]}')[0]["text"] == "cut \ufffd"


def test_a_directory_is_its_json_files_in_order(tmp_path, read):
    directory = tmp_path / "logs"
    (directory / "later").mkdir(parents=True)
    (directory / "a.JSON").write_text(json.dumps(RECORDS[0]))
    (directory / "later" / "b.jsonl.gz").write_bytes(gzip.compress(json.dumps(RECORDS[1]).encode()))
    (directory / "._a.json").write_bytes(b"\0\5")
    (directory / "README.txt").write_text("notes")
    assert read_rows(directory) == read(LINES)
    (directory / "z.json").write_text('{"tokens": [{"embed": [1]}]}')
    with pytest.raises(UserError, match=r"z.json: record 1: tokens\[0\].embed: its width is 1"):
        read_rows(directory)


def test_an_oversized_token_is_refused_before_it_is_held(tmp_path):
    path = tmp_path / "in.json.gz"
    path.write_bytes(gzip.compress(b'{"tokens": [{"text": "') + gzip.compress(b"x" * 2**20) * 1000)
    tracemalloc.start()
    try:
        with pytest.raises(UserError, match=r"record 1: tokens\[0\] is larger than the limit of 8 MB"):
            read_rows(path)
        assert tracemalloc.get_traced_memory()[1] < 50e6
    finally:
        tracemalloc.stop()


def test_a_long_stream_comes_in_bounded_batches(tmp_path):
    path = tmp_path / "in.json"
    token = json.dumps({"embed": [0.123456] * 256, "edges": [{"to": 4999}]})
    path.write_text(f'{{"tokens": [{",".join([token] * 5000)}], "id": "named last"}}')
    batches = list(read_batches(path))
    table = pa.Table.from_batches(batches)
    assert max(map(len, batches)) < 2500
    assert table["position"].to_pylist() == list(range(5000))
    assert table["id"].unique().to_pylist() == ["named last"]


def test_a_bad_number_far_into_a_record_is_reported_with_its_index():
    tokens = [{"embed": [0.5]}] * 900 + [{"embed": [float("inf")]}]
    with pytest.raises(UserError, match=r"tokens\[900\].embed: item 0 is inf"):
        records_to_table([{"tokens": tokens}], "rows")


def test_keys_ignore_case_and_a_misspelt_target_is_an_error(read, any_length):
    assert read(re.sub(r'"\w+":', lambda match: match[0].upper(), LINES)) == read(LINES)
    with pytest.raises(UserError, match="record 1: Targets: unknown key; did you mean 'target'"):
        read(LINES.replace('"target"', '"Targets"'))


def test_a_repeated_unrelated_key_changes_nothing(read):
    records = replace_field("tokens.0.note", {"a": 1}) * 2
    assert read("\n".join(map(json.dumps, records))) == read(LINES * 2)


def test_very_deep_nesting_is_rejected(read):
    with pytest.raises(UserError, match=r"record 1: .*nested more than 64"):
        read('{"tokens": [{"text": "", "x": ' + "[" * 10**5 + "]" * 10**5 + "}]}")
