import copy
import gzip
import json
import random

import pyarrow as pa
import pytest

from srcg.core.errors import UserError
from srcg.core.validation import validate_settings
from srcg.tasks.thoughts import json_stream, reader
from srcg.tasks.thoughts.convert import convert_thoughts, write_batches
from srcg.tasks.thoughts.messages import MessageConverter, is_message
from srcg.tasks.thoughts.parquet import resolve_chat_settings
from srcg.tasks.thoughts.reader import read_batches, records_to_table
from srcg.tasks.thoughts.schema import list_actions
from srcg.tasks.thoughts.settings import ChatSettings


def build_call(call_id, name, arguments):
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}


OPENAI = [
    {"role": "user", "content": [{"type": "text", "text": "Count zoë"}]},
    {
        "role": "assistant",
        "content": "Two steps",
        "tool_calls": [build_call("a", "Run-SQL", '{"q": "x\\ny", "n": 1}'), build_call("b", "user", {})],
    },
    {"role": "tool", "tool_call_id": "b", "content": "6"},
    {"role": "assistant", "content": None, "tool_calls": [build_call("c", "reply", "{broken")]},
    {"role": "tool", "tool_call_id": "a", "content": [{"type": "row", "n": 2}]},
    {"role": "assistant", "content": "Six", "tool_calls": None},
]
ANTHROPIC = [
    {"role": "user", "content": "Count zoë"},
    {
        "role": "assistant",
        "content": [
            {"type": "thinking", "thinking": "Two steps", "signature": "opaque"},
            {"type": "tool_use", "id": "a", "name": "Run-SQL", "input": {"n": 1, "q": "x\ny"}},
            {"type": "tool_use", "id": "b", "name": "user", "input": {}},
        ],
    },
    {
        "role": "user",
        "content": [{"type": "tool_result", "tool_use_id": "b", "content": [{"type": "text", "text": "6"}]}],
    },
    {"role": "assistant", "content": [{"type": "tool_use", "id": "c", "name": "reply", "input": "{broken"}]},
    {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "a", "content": {"n": 2, "type": "row"}}]},
    {"role": "assistant", "content": [{"type": "text", "text": "Six"}]},
]
EXPECTED = [
    ("<user>", "Count zoë", []),
    ("run_sql", "Two steps\nRun-SQL(n=1, q=x\ny)\nuser()", []),
    ("<tool>", "6", [1]),
    ("tool:reply", "reply({broken)", []),
    ("<tool>", '{"n": 2, "type": "row"}', [1]),
    ("reply", "Six", []),
]


def convert_rows(records, for_prediction=False, **options):
    return records_to_table(records, "rows", ChatSettings(**options), for_prediction).to_pylist()


def summarize_tokens(tokens):
    return [(token["token_name"], token["text"], [edge["to"] for edge in token["edges"]]) for token in tokens]


@pytest.mark.parametrize("messages", [OPENAI, ANTHROPIC])
def test_each_message_is_one_token_in_both_styles_and_in_a_live_stream(messages):
    table = records_to_table([{"messages": messages}], "rows")
    assert summarize_tokens(table.to_pylist()) == EXPECTED
    assert list_actions(table) == ["run_sql", "tool:reply", "reply"]
    converter, tokens = MessageConverter(), []
    for message in messages:
        with pytest.raises(UserError, match=r"^line: tool_calls\[1\]"):
            converter.convert_message({"role": "assistant", "tool_calls": [build_call("a", "f", ""), {}]}, "line")
        converter.convert_message(message, "line", commit=False)
        tokens.append(converter.convert_message(message, "line"))
    assert summarize_tokens(convert_rows([{"tokens": tokens}])) == EXPECTED


def test_a_token_does_not_depend_on_later_messages():
    generator = random.Random(0)
    for _ in range(30):
        messages, length = generator.choices(OPENAI + ANTHROPIC, k=12), generator.randint(1, 12)
        assert convert_rows(messages)[:length] == convert_rows(messages[:length])


@pytest.mark.parametrize("chunk_bytes", [1 << 20, 7])
@pytest.mark.parametrize(
    ("content", "record_count"),
    [
        (json.dumps(OPENAI, indent=1), 1),
        (json.dumps([OPENAI, ANTHROPIC]), 2),
        (f"{json.dumps(OPENAI)}\r\n{json.dumps(ANTHROPIC)}\r\n", 2),
        ("\ufeff" + json.dumps({"traj": OPENAI, "x": float("nan")}) + "\n" + json.dumps({"messages": OPENAI}), 2),
        (json.dumps([{"tokens": [1, 2], "role": "solver", "messages": OPENAI}, {"tokens": 9, "traj": OPENAI}]), 2),
        (json.dumps({"history": ANTHROPIC, "info": {"gold": OPENAI[:1]}}), 1),
    ],
    ids=range(6),
)
def test_layout_changes_nothing(tmp_path, monkeypatch, chunk_bytes, content, record_count):
    monkeypatch.setattr(json_stream, "CHUNK_BYTES", chunk_bytes)
    monkeypatch.setattr(reader, "CHUNK_BYTES", chunk_bytes)
    monkeypatch.setattr(reader, "BATCH_BYTES", chunk_bytes)
    (tmp_path / "log.json.gz").write_bytes(gzip.compress(content.encode()))
    assert pa.Table.from_batches(read_batches(tmp_path)).to_pylist() == convert_rows([OPENAI] * record_count)


def test_results_find_their_calls_without_ids_and_with_reused_ids():
    messages = [
        {"role": "tool", "tool_call_id": "absent", "content": None},
        {"role": "assistant", "function_call": {"name": "f", "arguments": "{}"}},
        {"role": "assistant", "toolCalls": [build_call(0, "g", None)]},
        {"role": "function", "name": "f", "content": 1},
        {"role": "assistant", "tool_calls": [build_call(0, "g", None)]},
        {"role": "tool", "tool_call_id": "0", "content": ""},
        {"role": "tool", "content": ""},
    ]
    assert [ends for *_, ends in summarize_tokens(convert_rows(messages))] == [[], [], [], [1], [], [4], [4]]


def test_system_prompt_joins_the_first_message_and_media_are_placeholders():
    image = {"type": "image", "source": {"data": "AAAA"}}
    result = {"type": "tool_result", "tool_use_id": "a", "is_error": True, "content": [image]}
    messages = [{"role": "user", "content": [image]}, {"role": "user", "content": [result]}]
    record = {"request": {"system": [{"type": "text", "text": "Be brief"}], "messages": messages}}
    rows = convert_rows([record], messages="request.messages")
    assert [row["text"] for row in rows] == ["Be brief\n[image]", "[error]\n[image]"]


def test_only_named_fields_are_inputs():
    extras = {"inputs": {"answer": 1}, "metrics": {"valence": 1}, "usage": {"latency": 2}}
    record = {"messages": [message | extras for message in OPENAI], "features": {"answer": 1}, "info": {"llm": "m"}}
    record |= {"target": {"quality": 1}, "reward": 1, "group": "a"}
    assert convert_rows([record]) == convert_rows([OPENAI])
    rows = convert_rows([record], features="info.llm", inputs="usage.latency")
    assert rows[0]["features"] == [{"name": "info.llm", "text": "m", "vector": None, "number": None}]
    assert rows[5]["inputs"] == [{"name": "usage.latency", "text": None, "vector": None, "number": 2}]


def test_outcome_labels_every_token_and_is_not_read_for_prediction():
    outcomes = [True, False, 1, 0, 0.25, "1", None]
    records = [{"messages": OPENAI[:2], "run": {"ok": outcome}, "task": 3.0} for outcome in outcomes]
    rows = convert_rows([*records, OPENAI[:2]], outcome="run.ok", group="task")
    assert [row["quality"] for row in rows] == [q for q in (1, 0, 1, 0, 0.25, 1, None, None) for _ in range(2)]
    assert [row["group"] for row in rows[-3:]] == ["3", None, None]
    options = {"messages": "traj", "outcome": "ok", "group": "task", "features": "llm"}
    assert convert_rows([{"messages": OPENAI, "ok": "running"}], True, **options) == convert_rows([OPENAI])


@pytest.mark.parametrize("outcome", [2, -1, "passed", float("nan"), [1], {"score": 1}])
def test_invalid_outcome_is_refused(outcome):
    with pytest.raises(UserError, match="record 1: ok: the outcome must be true, false or a number from 0 to 1"):
        convert_rows([{"messages": OPENAI, "ok": outcome}], outcome="ok")


@pytest.mark.parametrize(
    ("records", "options", "message"),
    [
        ([{"messages": OPENAI, "traj": OPENAI}], {}, "ambiguous; pass --messages messages or --messages traj"),
        ([{"run": {"steps": OPENAI}}], {}, "pass --messages run.steps"),
        ([{"history": OPENAI}, {"gold": OPENAI}], {}, "record 2: the message list is missing"),
        ([{"messages": None, "gold": OPENAI}], {}, "messages: expected a list"),
        ([{"messages": OPENAI}], {"messages": "steps"}, "steps: missing; pass --messages messages"),
        ([{"traj": []}], {}, "traj: the sequence is empty"),
        ([{"messages": OPENAI}, OPENAI[0]], {}, "record 2: a single message"),
        ([[OPENAI[0], "Hi"]], {}, r"messages\[1\]: expected a message"),
        ([[{"content": "Hi"}]], {}, r"messages\[0\]: role: expected"),
        ([[{"role": "user", "parts": ["Hi"]}]], {}, "content: missing, and 'parts'"),
        ([[{"role": "assistant", "content": [{"toolUse": {}}]}]], {}, r"content\[0\].type: missing"),
        ([[{"role": "assistant", "tool_calls": "[]"}]], {}, "tool_calls: expected a list"),
        ([{"messages": OPENAI, "ok": 1}], {"outcome": "OK"}, "--outcome OK: no chat record has"),
        ([{"tokens": [{"text": ""}], "task": 1}], {"group": "task"}, "--group task: no chat record has"),
        ([OPENAI], {"inputs": "latency"}, "--inputs latency: no message"),
        ([{"messages": OPENAI, "task": [1]}], {"group": "task"}, "task: expected a string or a number"),
        ([{"messages": OPENAI, "info": {"a": 1}}], {"features": "info"}, "record 1: info: expected text"),
        ([[OPENAI[0] | {"t": 1}, OPENAI[0] | {"t": "1"}]], {"inputs": "t"}, r"messages\[1\].t: it is text"),
    ],
)
def test_error_names_the_record_and_field(records, options, message):
    original = copy.deepcopy(records)
    with pytest.raises(UserError, match=f"^rows: .*{message}"):
        convert_rows(records, **options)
    assert records == original


@pytest.mark.parametrize("feature", ["ok", "messages.9.content"])
def test_a_feature_cannot_be_the_outcome_or_a_message(feature):
    with pytest.raises(UserError, match=f"features: '{feature}' is"):
        validate_settings(ChatSettings, {"outcome": "ok", "features": feature}, "")


def test_a_thought_token_with_a_role_is_not_a_message():
    assert not is_message({"role": "client", "text": "Hi"}) and not is_message({"role": "client", "embed": [1]})
    assert is_message({"role": "user", "content": "Hi", "tokens": [1, 2]})


def test_a_chat_record_over_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(reader, "CHUNK_BYTES", 7)
    monkeypatch.setattr(reader, "MAX_CHAT_BYTES", 1000)
    (tmp_path / "log.json").write_text(json.dumps({"a": "x" * 900, "messages": OPENAI}))
    with pytest.raises(UserError, match="record 1: the record is larger than the limit"):
        list(read_batches(tmp_path))


def test_parquet_stores_the_actions_and_settings_through_copies(tmp_path):
    source, first, second = tmp_path / "log.json", tmp_path / "first.parquet", tmp_path / "second.parquet"
    record, chat = {"messages": OPENAI, "ok": 1, "llm": "m"}, ChatSettings(outcome="ok", features="llm")
    source.write_text(json.dumps(record))
    convert_thoughts(source, first, chat=chat)
    write_batches(read_batches(first, chat=chat), second)
    table = pa.Table.from_batches(read_batches(second))
    assert table.equals(records_to_table([record], "rows", chat))
    assert list_actions(table) == ["run_sql", "tool:reply", "reply"]
    assert resolve_chat_settings(second, ChatSettings()) == resolve_chat_settings(source, chat) == chat
    with pytest.raises(UserError, match="converted with group=None, not 'task'"):
        list(read_batches(second, chat=ChatSettings(group="task")))


def test_a_tool_call_under_an_unknown_role_is_an_action():
    table = records_to_table([OPENAI[1] | {"role": "planner"}, OPENAI[5] | {"role": "critic"}], "rows")
    assert table["token_name"].to_pylist() == ["run_sql", "<critic>"] and list_actions(table) == ["run_sql"]
