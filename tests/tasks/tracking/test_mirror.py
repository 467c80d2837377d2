import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from srcg.core.errors import UserError
from srcg.core.files import read_json
from srcg.tasks.stages import publish
from srcg.tasks.tracking import mirror
from srcg.tasks.tracking.mirror import create_tracked_output, record_finished_run
from srcg.tasks.tracking.sweeps import log_sweep_summary, open_sweep_run
from srcg.tasks.training.identity import RunIdentity
from tests.projects import find_free_port, wait_until
from tests.tasks.graph.tiny import GENERATED, train_tiny_model

pytestmark = pytest.mark.xdist_group("tracking")

IDENTITY = RunIdentity("srcg", {"seed": 1}, "data", "code")
KILLED_TRAINING = """
import os, pathlib, sys
from srcg.tasks.tracking.mirror import RunIdentity, create_tracked_output
callback = create_tracked_output(pathlib.Path("live"), False).callback
callback.started(RunIdentity("srcg", {"seed": 1}, "data", "code"), [])
callback.epoch_ended({"epoch": 1, "loss": 0.5})
print("mlflow" in sys.modules, flush=True)
os.killpg(0, 9)
"""


def write_figure(model_directory, output_directory):
    (output_directory / "trends.png").write_text(model_directory.name)
    return [output_directory / "trends.png"]


def list_figures(client, run_id):
    return [artifact.path for artifact in client.list_artifacts(run_id, "figures")]


def test_no_callback_outside_a_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert create_tracked_output(tmp_path / "model", overwrite=False).callback is None


def test_short_stage_is_recorded_by_publish_with_the_saved_models_scores(table_project):
    table_project.train(epochs=40, patience=3, shuffle_labels=True, average=0.0, learning_rate=0.03)
    assert not table_project.find_runs()
    publish.run()
    [run], directory = table_project.find_runs(), Path("outputs/tables/mix")
    description, history, metrics = (read_json(directory / f"{name}.json") for name in ("model", "history", "metrics"))
    saved_loss = metrics.get("validation_loss", history[description["kept_epoch"] - 1]["validation_loss"])
    assert run.data.metrics["validation_loss"] == saved_loss != history[-1]["validation_loss"]
    assert run.data.metrics["test/r2"] == metrics["test"]["r2"] and "level" not in run.data.metrics
    assert len(table_project.client.get_metric_history(run.info.run_id, "validation_loss")) == len(history) + 1
    assert run.data.params["patience"] == "3" and run.data.tags["srcg.key"] == description["key"]
    assert f"it learned: **{run.data.tags['verdict.it_learned']}**" in run.data.tags["mlflow.note.content"]
    [dataset_input] = run.inputs.dataset_inputs
    assert (dataset_input.dataset.name, dataset_input.dataset.digest) == ("table.csv", description["data_hash"])


def test_epochs_are_logged_live_and_a_resumed_training_keeps_its_run(table_project, monkeypatch):
    monkeypatch.setattr(mirror, "LIVE_DELAY", 0)
    history = []
    for epoch in (1, 2):
        callback = create_tracked_output(Path("live"), overwrite=False).callback
        callback.started(IDENTITY, history)
        history.append({"epoch": epoch, "loss": 1 / epoch})
        callback.epoch_ended(history[-1])
        [run] = wait_until(
            lambda: [run for run in table_project.find_runs("live") if run.data.metrics.get("loss") == 1 / len(history)]
        )
        assert run.info.status == "RUNNING"
        callback.failed(UserError("training diverged"))
    [run] = table_project.find_runs("live")
    assert (run.info.status, run.data.tags["srcg.error"]) == ("FAILED", "training diverged")
    assert sorted(point.step for point in table_project.client.get_metric_history(run.info.run_id, "loss")) == [1, 2]


def test_killed_training_ends_as_killed_although_it_never_imported_mlflow(table_project):
    command = [sys.executable, "-c", KILLED_TRAINING]
    process = subprocess.run(command, start_new_session=True, capture_output=True, text=True)
    assert (process.returncode, process.stdout) == (-signal.SIGKILL, "False\n"), process.stderr
    wait_until(
        lambda: time.sleep(0.5) or [run.info.status for run in table_project.find_runs("live")] == ["KILLED"], 60
    )


def test_unreachable_server_gives_a_warning_and_the_next_run_completes_the_record(table_project, monkeypatch, capfd):
    with monkeypatch.context() as patch:
        patch.setenv("MLFLOW_TRACKING_URI", f"http://me:secret@127.0.0.1:{find_free_port()}")
        patch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
        patch.setattr(mirror, "LIVE_DELAY", 0)
        table_project.train()
        with pytest.raises(UserError, match=r"does not answer.*the next run completes the record") as raised:
            publish.run()
    stderr = capfd.readouterr().err
    assert "does not answer" in stderr and "secret" not in stderr + str(raised.value)
    publish.run()
    assert [run.info.status for run in table_project.find_runs()] == ["FINISHED"]


def test_standalone_training_has_a_model_and_figures_even_if_recorded_later(table_project, monkeypatch):
    callback = create_tracked_output(Path("first"), False, draw_figures=write_figure).callback
    with monkeypatch.context() as patch:
        patch.setattr("mlflow.MlflowClient.create_run", lambda *_: Path("missing").read_bytes())
        train_tiny_model(Path("lost"), GENERATED, create_tracked_output(Path("lost"), False).callback)
    assert not table_project.find_runs("lost")
    train_tiny_model(Path("first"), GENERATED | {"seed": 1}, callback)
    [first], [lost] = table_project.find_runs("first"), table_project.find_runs("lost")
    assert lost.info.status == "FINISHED" and lost.outputs.model_outputs and first.outputs.model_outputs
    assert list_figures(table_project.client, first.info.run_id) == ["figures/trends.png"]


def test_sweep_children_have_their_own_experiment_and_the_best_have_figures(table_project, monkeypatch):
    monkeypatch.setattr("srcg.tasks.tracking.sweeps.ILLUSTRATED_RUN_COUNT", 1)
    for seed in range(2):
        train_tiny_model(Path(f"seed{seed}"), GENERATED | {"seed": seed})
    Path("summary.json").write_text('{"best": [{"arm": "<b>*"}]}')
    Path("summary.csv").touch()
    for _ in range(2):
        with open_sweep_run("grid", {"seeds": 2}) as parent_id:
            run_ids = [record_finished_run(Path(f"seed{seed}"), parent_id, "child") for seed in range(2)]
            log_sweep_summary(parent_id, Path(), [], write_figure(Path(), Path()), write_figure)
    client, [parent] = table_project.client, table_project.find_runs("grid")
    children = table_project.find_runs("child", "-sweep-runs")
    assert sorted(run.info.run_id for run in children) == sorted(run_ids) and not table_project.find_runs("child")
    assert {run.data.tags["mlflow.parentRunId"] for run in children} == {parent_id}
    assert parent.info.status == "FINISHED" and r"&lt;b&gt;\*" in parent.data.tags["mlflow.note.content"]
    children.sort(key=lambda run: run.data.metrics["validation_loss"])
    assert [len(list_figures(client, run.info.run_id)) for run in (parent, *children)] == [1, 1, 0]


@pytest.mark.parametrize(("mode", "expected"), [(0o600, 0), (0o644, 0o044)])
def test_store_is_no_more_readable_than_the_raw_data(table_project, mode, expected):
    Path("table.csv").chmod(mode)
    table_project.publish()
    assert [Path(name).stat().st_mode & 0o044 for name in ("mlflow.db", "mlruns")] == [expected, expected]
