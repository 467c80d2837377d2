import io
import json
from pathlib import Path

import pandas as pd
import pytest
import torch
from typer.testing import CliRunner

from srcg import load
from srcg.cli.app import app
from srcg.core.errors import UserError
from srcg.core.files import read_json
from srcg.core.validation import parse_overrides


@pytest.fixture(scope="module")
def model(train_tiny, write_records, generate_stream):
    return train_tiny(write_records([generate_stream(200)]), max_len=6, derive_smd=True)


def assert_agree(actual, expected):
    assert len(actual) == len(expected)
    for first, second in zip(actual, expected, strict=True):
        for key in second.keys() - {"id"}:
            assert first[key] == pytest.approx(second[key], abs=1e-4), key


def run_command(*arguments, stdin=None):
    result = CliRunner().invoke(app, list(map(str, arguments)), input=stdin, catch_exceptions=False)
    assert result.exit_code == 0
    return result.stdout


def list_prefixes(tokens):
    return [
        {"tokens": [token | {"edges": [e for e in token["edges"] if e["to"] < end]} for token in tokens[:end]]}
        for end in range(1, len(tokens) + 1)
    ]


def test_every_interface_gives_the_same_predictions(model, write_records, generate_stream):
    tokens = generate_stream(15, seed=1)["tokens"]
    records, predictor = list_prefixes(tokens), load(model)
    expected, scorer = predictor.predict(records), predictor.stream()
    assert_agree([predictor.predict(record)[0] for record in records], expected)
    assert_agree(predictor.predict(pd.DataFrame(records)), expected)
    assert_agree([scorer.push(token) for token in tokens], expected)
    for source, lines in [(write_records(records), []), ("-", tokens), ("-", records)]:
        printed = run_command("predict", model, source, stdin="\ufeff" + "\r\n\r\n".join(map(json.dumps, lines)))
        assert_agree(list(map(json.loads, printed.splitlines())), expected)


def test_a_stream_follows_edges_by_token_id(model, generate_stream):
    tokens = generate_stream(10, seed=2)["tokens"]
    scorer = load(model).stream()
    for index, token in enumerate(tokens):
        edges = [
            {"source_id": f"t{index}", "target_id": f"t{e['to']}", "edge_type": "SUPPORTS"} for e in token["edges"]
        ]
        actual = scorer.push(token | {"id": f"t{index}", "edges": edges})
    assert_agree([actual], load(model).predict({"tokens": tokens}))


def test_a_refused_token_leaves_the_stream_as_it_was(model):
    scorer, token = load(model).stream(), {"embed": [1, 2, 3, 4]}
    scorer.push(token)
    with pytest.raises(UserError, match=r"^token 1: embed: its width is 1"):
        scorer.push({"embed": [1]})
    assert_agree([scorer.push(token)], load(model).predict({"tokens": [token, token]}))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"embed": [1, 2', "the JSON is truncated"),
        ("[1]", "expected one token or one record"),
        ('{"embed": [1, 2, 3, NaN]}', "embed: item 3 is nan"),
        ('{"embed": [1, 2, 3, 4], "edges": [{"to": 7}]}', r"edges\[0\]: an edge to nowhere"),
    ],
)
def test_bad_lines_are_named(model, monkeypatch, line, message):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b'{"embed": [1, 2, 3, 4]}\n' + line.encode())))
    with pytest.raises(UserError, match=f"stdin: line 2: {message}"):
        load(model).write_predictions(Path("-"), io.StringIO())


def test_the_example_is_valid_and_its_prediction_is_json(model):
    predictor = load(model)
    (actual,) = json.loads(json.dumps(predictor.predict(predictor.example()), allow_nan=False))
    assert actual["valence_interval"][0] < actual["valence"] < actual["valence_interval"][1]
    assert sum(actual["action_probabilities"].values()) == pytest.approx(1)


def test_attention_figure_keeps_text_as_text(model, write_records, generate_stream, tmp_path):
    record = generate_stream(9, id=r"$\nosuch$")
    record["tokens"][-1]["text"] = r"costs $5 or \frac$"
    data = write_records([generate_stream(3), record])
    run_command("refnet", "attention", model, data, "--record", 2, "--output", tmp_path / "maps.png")
    assert (tmp_path / "maps.png").read_bytes().startswith(b"\x89PNG")
    with pytest.raises(UserError, match="has no record 3"):
        run_command("refnet", "attention", model, data, "--record", 3, "--output", tmp_path / "other.png")


def test_train_and_fine_tune_from_the_command_line(write_records, generate_stream, tmp_path):
    data, first, second = write_records([generate_stream(40)]), tmp_path / "first", tmp_path / "second"
    arguments = "refnet", "train", data, "--output-dir", first, "--epochs", 1, "--actions", "Recall, reflect"
    assert "linear_probe" in run_command(*arguments)
    with pytest.raises(UserError, match="--overwrite"):
        run_command(*arguments)
    assert "before_fine_tuning" in run_command(
        "refnet", "fine-tune", first, data, "--output-dir", second, "--epochs", 1
    )
    assert list(load(second).predict(data)[0]["action_probabilities"]) == ["recall", "reflect"]


@pytest.mark.parametrize("format_version", [1, 2])
@pytest.mark.parametrize("field", ["embed", "valence"])
def test_extreme_inputs_give_bounded_flagged_predictions(model, format_version, field):
    predictor = load(model if format_version == 2 else Path(__file__).parents[2] / "stored/v1/refnet")
    (record,) = predictor.example()
    token = record["tokens"][0]
    assert predictor.predict(record)[0]["warning"] is None
    change = {"embed": [1000] * len(token["embed"])} if field == "embed" else {"metrics": {"valence": 1000}}
    (prediction,) = predictor.predict({"tokens": [token | change]})
    assert prediction["warning"] == f"{field} is far outside the training range"
    assert abs(prediction["valence"]) < 2
    assert prediction["valence_interval"] is None
    assert predictor.stream().push(token | change) == prediction


def test_unknown_names_and_edge_types_are_flagged_while_in_the_window(model):
    token = {"embed": [0, 0, 0, 1], "token_name": "recall"}
    tokens = [token | {"token_name": "sing"}, token | {"edges": [{"to": 0, "type": "echoes"}]}, *[token] * 5]
    stream = load(model).stream()
    warnings = [stream.push(token)["warning"] for token in tokens]
    assert warnings == [
        "unknown token name 'sing'",
        *["unknown token name 'sing'; unknown edge type 'echoes'"] * 5,
        None,
    ]
    assert [
        prediction["warning"] for prediction in load(model).predict(list_prefixes([{"edges": []} | t for t in tokens]))
    ] == warnings


@pytest.mark.parametrize(("settings", "rule"), [({}, "most probable"), ({"class_balance": 1}, "class-balanced")])
def test_class_balancing_is_opt_in_and_reported(train_tiny, write_records, generate_stream, settings, rule):
    records = [generate_stream(2, i, target={"next_action": "no" if i % 4 else "yes"}) for i in range(80)]
    directory = train_tiny(write_records(records), **parse_overrides(["actions=[yes,no]"]), **settings)
    predictor = load(directory)
    with torch.no_grad():  # Every record gets the probabilities 0.4 for the rare action and 0.6 for the common one.
        for parameter in predictor.network.parameters():
            parameter.zero_()
        predictor.network.heads.bias[3:] = torch.tensor([0.4, 0.6]).log()
    assert predictor.predict(records[0])[0]["next_action"] == ("no" if rule == "most probable" else "yes")
    assert f"action_macro_f1 score the {rule} action" in " ".join(
        read_json(directory / "metrics.json")["data"]["notes"]
    )
