"""RefNet on chat logs: one command from a log to an alarm, and the monitor's scores."""

import gzip
import json

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit, ndtr
from sklearn.metrics import log_loss, roc_auc_score
from typer.testing import CliRunner

from srcg import load
from srcg.cli.app import app
from srcg.core.errors import UserError
from srcg.core.files import read_json
from srcg.core.paths import get_model_directory, get_training_data_path
from srcg.tasks.refnet.alarm import calibrate_threshold
from srcg.tasks.refnet.dataset import Corpus
from srcg.tasks.refnet.explain import explain_steps
from srcg.tasks.refnet.finetune import BaseModelDirectory
from srcg.tasks.refnet.hashing import count_terms
from srcg.tasks.refnet.monitor_scores import compute_monitor_scores
from srcg.tasks.refnet.settings import RefNetSettings
from srcg.tasks.refnet.train import train_model
from srcg.tasks.refnet.training_data import build_training_data
from srcg.tasks.stages import embed, prepare_thoughts, train_refnet
from srcg.tasks.thoughts.reader import records_to_table
from srcg.tasks.training.output import OutputConfig


def generate_runs(count, seed=0):
    """Two runs per task. A run mostly fails if its first result is an error. The tool after an error is `retry`."""
    generator, runs = np.random.default_rng(seed), []
    for index in range(count):
        has_error = bool(generator.integers(2))
        success = has_error == (generator.random() < 0.03)
        messages, tool = [{"role": "user", "content": f"Task {seed}-{index // 2}"}], "search"
        for turn in range(generator.integers(1, 3) if success else 3):
            call = {"id": f"c{turn}", "function": {"name": tool, "arguments": json.dumps({"page": index})}}
            result = "Error: denied" if has_error and not turn else f"Found {generator.integers(9)} rows"
            messages += [
                {"role": "assistant", "content": None, "tool_calls": [call]},
                {"role": "tool", "tool_call_id": f"c{turn}", "content": result, "seconds": generator.random()},
            ]
            tool = "retry" if has_error and not turn else "read"
        runs.append({"task": index // 2, "ok": success, "llm": "ab"[index % 2], "grade": success, "messages": messages})
    return runs


def run_command(*arguments, stdin=None):
    result = CliRunner().invoke(app, list(map(str, arguments)), input=stdin, catch_exceptions=False)
    assert result.exit_code == 0
    return result.stdout


def parse_lines(text):
    return [json.loads(line) for line in text.splitlines()]


def build_data(runs, **options):
    settings = RefNetSettings(outcome="ok", **options)
    return build_training_data(settings, Corpus(records_to_table(runs, "log", settings).to_batches(), "log"), None)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """The model directory, and what training printed."""
    directory = tmp_path_factory.mktemp("monitor")
    (directory / "log.json.gz").write_bytes(gzip.compress(json.dumps(generate_runs(300)).encode()))
    options = "--outcome ok --group task --features llm --inputs seconds --folds 2 --epochs 1 --set d_model=16"
    return directory / "model", run_command(
        "refnet", "train", directory / "log.json.gz", "--output-dir", directory / "model", *options.split()
    )


def test_a_chat_log_trains_with_one_command_and_is_scored_as_a_monitor(trained):
    directory, printed = trained
    metrics, description = read_json(directory / "metrics.json"), read_json(directory / "model.json")
    assert description["actions"] == ["read", "retry", "search"]
    assert [key[:2] for key in description["inputs"]] == [["features", "llm"], ["inputs", "seconds"]]
    pooled = metrics["cross_validation"]
    first, _, third = pooled["monitor"]["auc_by_step"][:3]
    assert (first["runs"], third["step"], third["runs"]) == (300, 3, 300)  # Runs that end at step 3 count there.
    assert first["refnet"]["value"] < 0.6 < 0.8 < third["refnet"]["interval"][0]
    assert third["tfidf_logistic"]["value"] > 0.8
    assert pooled["monitor"]["pooled_auc"]["step_number"]["value"] > 0.6 > third["step_number"]["value"]
    assert pooled["actions"]["log_loss"]["refnet"]["value"] < 0.1
    assert all(heading in printed for heading in ("AUC at step", "Alarm set for 0.1", "Pooled over 2 folds", "top_1"))


def test_scores_equal_scikit_learns_on_the_saved_predictions(trained):
    metrics, rows = read_json(trained[0] / "metrics.json"), pd.read_parquet(trained[0] / "test_predictions.parquet")
    for entry in metrics["monitor"]["auc_by_step"]:
        step = rows[rows.position == entry["step"]]
        assert entry["refnet"]["value"] == pytest.approx(
            roc_auc_score(step.true_quality, step.predicted_quality), abs=0.01
        )
    rows = rows.dropna(subset="true_next_action")
    expected = log_loss(rows.true_next_action, np.stack(rows.action_probabilities))
    assert metrics["actions"]["log_loss"]["refnet"]["value"] == pytest.approx(expected, abs=1e-4)
    assert {row["action"]: row["count"] for row in metrics["actions"]["by_action"]} == dict(
        rows.true_next_action.value_counts()
    )


def test_batch_stream_and_served_answers_agree(trained, write_records, tmp_path):
    import mlflow.pyfunc

    from srcg.tasks.tracking.pyfunc import save_model

    directory, runs = trained[0], generate_runs(6, seed=1)
    expected = parse_lines(run_command("predict", directory, write_records(runs), "--each-step"))
    prefixes = [run | {"messages": run["messages"][: end + 1]} for run in runs for end in range(len(run["messages"]))]
    assert [row["step"] for row in expected] == [len(prefix["messages"]) for prefix in prefixes]
    assert {row["alarm"] for row in expected} == {True, False}
    lines = [line for run in runs for line in ({"llm": run["llm"], "messages": []}, *run["messages"])]
    predictor, streams = load(directory), [load(directory).stream(run) for run in runs]
    routes = [
        predictor.predict([prefix | {"ok": None, "grade": not prefix["grade"]} for prefix in prefixes]),
        [stream.push(message) for stream, run in zip(streams, runs, strict=True) for message in run["messages"]],
        parse_lines(run_command("predict", directory, "-", stdin="\n".join(map(json.dumps, lines)))),
        parse_lines(run_command("predict", directory, "-", "--each-step", stdin="\n".join(map(json.dumps, runs)))),
        mlflow.pyfunc.load_model(str(save_model(directory, tmp_path))).predict(pd.DataFrame(prefixes)),
    ]
    for actual in routes:
        for row, expected_row in zip(actual, expected, strict=True):
            for key in ("quality", "alarm", "smd", "action_probabilities", "warning"):
                assert row[key] == pytest.approx(expected_row[key], abs=1e-4)


def test_the_monitor_figures_show_the_pooled_scores(trained, tmp_path):
    run_command("plot", trained[0], "--output-dir", tmp_path, "--format", "svg")
    assert {"steps", "alarm", "actions", "tools"} <= {path.stem for path in tmp_path.glob("*.svg")}
    expected = read_json(trained[0] / "metrics.json")["cross_validation"]["monitor"]["auc_by_step"]
    table = pd.read_csv(tmp_path / "steps.csv").query("label == 'RefNet'")
    assert table["value"].tolist() == pytest.approx([row["refnet"]["value"] for row in expected], abs=1e-4)


def test_the_false_alarm_rate_holds_on_new_runs(trained):
    runs = generate_runs(600, seed=2)
    has_alarm = pd.DataFrame(load(trained[0]).predict(runs, each_step=True)).groupby("record")["alarm"].any().to_numpy()
    assert has_alarm[[run["ok"] for run in runs]].mean() <= 0.13


@pytest.mark.parametrize(("count", "expected"), [(8, None), (16, 1), (300, 26)])
def test_the_threshold_is_an_order_statistic_of_successful_runs(count, expected):
    minima = np.arange(1.0, count + 1)
    steps = pd.DataFrame({"record": [*range(count), *range(count), -1], "refnet": [*minima, *minima + 500, 0]})
    threshold = calibrate_threshold(steps.assign(success=steps.record >= 0, unit=steps.record), "refnet", 0.1)
    assert threshold == pytest.approx(expected, abs=0.01)


def test_the_false_alarm_rate_holds_with_few_tasks_of_similar_runs():
    generator, units, rates = np.random.default_rng(0), np.arange(15) // 3, []
    for _ in range(100):
        log_odds = generator.normal(size=5)[units] * 0.96 + generator.normal(size=15) * 0.28  # standard normal
        steps = pd.DataFrame({"record": range(15), "unit": units, "success": True, "refnet": expit(log_odds)})
        rates.append(ndtr(logit(calibrate_threshold(steps, "refnet", 0.1))))
    assert np.mean(rates) < 0.1


def test_alarm_scores_count_runs_and_remaining_steps():
    forecasts = [(True, [0.9, 0.1]), (True, [0.9, 0.9]), (False, [0.9, 0.1, 0.9, 0.1]), (False, [0.9, 0.1])]
    steps = pd.DataFrame(
        {"record": index, "unit": index, "step": step, "success": success, "refnet": value, "step_number": 0.5}
        for index, (success, values) in enumerate(forecasts)
        for step, value in enumerate(values, 1)
    ).assign(is_held_out=True, refnet_threshold=0.5, step_number_threshold=np.nan)
    alarms = compute_monitor_scores(steps, ["refnet", "step_number"], 0.1)["alarm"]
    assert [score["value"] for score in alarms["refnet"].values()] == pytest.approx([0.5, 0.5, 1, 1 / 3])
    assert alarms["step_number"] is None


def test_explain_finds_the_error_and_equals_removing_it(trained, write_records):
    run = next(run for run in generate_runs(20, seed=3) if len(run["messages"]) == 7 and "Error" in json.dumps(run))
    data, predictor = write_records([run]), load(trained[0])
    (explanation,) = explain_steps(trained[0], data, step=3)
    whole, without = predictor.predict([run | {"messages": run["messages"][:end]} for end in (3, 2)])
    effect = min(explanation["effects"], key=lambda effect: effect["quality"])
    assert (effect["first_step"], effect["quality"]) == (
        3,
        pytest.approx(whole["quality"] - without["quality"], abs=1e-5),
    )
    assert "<tool> Error: denied" in run_command("explain", trained[0], data)
    assert len(parse_lines(run_command("explain", trained[0], data, "--json"))[0]["effects"]) == 7


def test_a_chat_model_can_be_fine_tuned_and_compared(trained, write_records, tmp_path):
    data, base = write_records(generate_runs(60, seed=4)), BaseModelDirectory(trained[0])
    metrics = train_model(
        base.merge_settings({"epochs": 1}), data, OutputConfig(tmp_path / "tuned", quiet=True), base=base
    )
    assert metrics["test"]["action_accuracy"] == metrics["baselines"]["before_fine_tuning"]["action_accuracy"] == 1
    tuned = load(tmp_path / "tuned")
    assert tuned.held_out_loss(data, tuned.hash_training_examples(data)) < 1


def test_a_hashed_text_model_refuses_embeddings_and_leaves_the_stream_unchanged(trained):
    stream, messages = load(trained[0]).stream(), generate_runs(1)[0]["messages"]
    with pytest.raises(UserError, match=r"^token 0: embed: it is set, but .* hashed text"):
        stream.push({"embed": [0.1] * 256})
    with pytest.raises(UserError, match=r"inputs\.seconds: it is text, but was a number"):
        stream.push(messages[2] | {"seconds": "slow"})
    last = [stream.push(message) for message in messages][-1]
    assert last["quality"] == pytest.approx(load(trained[0]).predict(messages)[0]["quality"], abs=1e-5)


def test_the_end_of_a_long_message_counts():
    first, second = count_terms(["word " * 100_000 + ending for ending in ("passed", "failed")])
    assert (first != second).nnz == 4


def test_runs_of_one_task_share_a_split_without_a_group_and_in_every_fold():
    data = build_data(generate_runs(120), folds=3)
    for part in (data, *data.folds):
        tasks = [set(examples.records // 2) for examples in (part.train, part.validation, part.test)]
        assert sum(map(len, tasks)) == len(set.union(*tasks)) == 60
    assert sorted(record for fold in data.folds for record in set(fold.test.records)) == list(range(120))


def test_a_few_runs_are_never_cut_across_splits():
    data = build_data(generate_runs(12)[::2])
    assert sum(len(set(examples.records)) for examples in (data.train, data.validation, data.test)) == 6


def test_a_tool_that_only_the_test_split_has_is_no_action():
    runs = generate_runs(60)
    runs[build_data(runs, group="task").test.records[0]]["messages"][1]["tool_calls"][0]["function"]["name"] = "new"
    data = build_data(runs, group="task")
    assert data.schema.actions == ("read", "retry", "search")
    assert "1 test action(s) are tools that training never saw" in data.split.notes[-1]


def test_label_weights_do_not_depend_on_how_a_run_ends():
    train = build_data(generate_runs(60)).train
    weights = pd.DataFrame(train.compute_label_weights()).groupby(train.count_steps())
    assert (weights.nunique() == 1).all(axis=None)


def test_a_model_trained_by_the_pipeline_stages_reads_raw_logs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runs, options = generate_runs(24), {"outcome": "ok", "group": "task", "features": ["llm"], "epochs": 1}
    (tmp_path / "log.json").write_text(json.dumps([{"log": {"turns": run.pop("messages")}} | run for run in runs]))
    entry = {"file": "log.json", "messages": "log.turns", "linear_path": False, **options}
    (tmp_path / "params.yaml").write_text(json.dumps({"thoughts": {"agent": entry}}))
    prepare_thoughts.run("agent")
    embed.run("agent")
    train_refnet.run("thoughts", "agent")
    predictor = load(get_model_directory("thoughts", "agent"))
    expected = predictor.predict(get_training_data_path("thoughts", "agent"))
    assert predictor.predict(tmp_path / "log.json") == expected
    assert all(0 < row["quality"] < 1 for row in expected)
