import os
import subprocess
import sys
import time
from contextlib import ExitStack

import pandas as pd
import pytest
from mlflow import MlflowClient

from srcg.core.files import read_json

pytestmark = pytest.mark.xdist_group("sweeps")

TINY = "--dataset wiring --epochs 2 --seeds 2 --set inputs=4 --set node_dim=4 --set train_rows=64"
TINY += " --set samples_per_epoch=64 --set baselines=[] --set rule=rule.py:rule --controls --draws 1"
# With weight 9 the rule kills its process. If the file `kill-once` exists, it does so once with any weight.
RULE = """
import os, pathlib
def rule(A, signals, weight):
    if weight == 9 or pathlib.Path("kill-once").exists():
        pathlib.Path("kill-once").unlink(missing_ok=True)
        os.kill(os.getpid(), 9)
    return A.fill_(weight).triu()
"""
ARM = "rule_settings.weight=0.3"


def run_command(directory, options, **environment):
    (directory / "rule.py").write_text(RULE)
    command = [sys.executable, "-m", "srcg", "sweep", *TINY.split(), *options.split()]
    return subprocess.run(
        command, cwd=directory, env=os.environ | environment, capture_output=True, text=True, timeout=400
    )


@pytest.fixture(scope="module")
def local_sweep(prefect_api, tmp_path_factory):
    directory = tmp_path_factory.mktemp("sweep")
    uri = f"sqlite:///{directory}/mlflow.db"
    return directory, uri, run_command(directory, "--vary rule_settings.weight=9,0.3", MLFLOW_TRACKING_URI=uri)


def test_a_killed_run_loses_no_other_and_the_rest_are_summarized_and_nested(local_sweep):
    directory, uri, process = local_sweep
    assert process.returncode == 1 and "Traceback" not in process.stderr, process.stderr
    assert "weight=9, seed 1: its process was killed" in process.stderr
    assert "plasticity helped  undecided" in process.stdout

    table = pd.read_csv(directory / "sweeps/summary.csv").query("score == 'test/rmse'")
    assert set(table["model"]) == {"SRCG", "frozen", "permuted", "shuffled", "none", "complete", "true", "constant"}
    assert (table["count"] == 2).all() and (table["low"] <= table["mean"]).all()

    client = MlflowClient(uri)
    runs = client.search_runs([experiment.experiment_id for experiment in client.search_experiments()])
    [parent] = [run for run in runs if "mlflow.parentRunId" not in run.data.tags]
    assert [run.data.tags.get("mlflow.parentRunId") for run in runs].count(parent.info.run_id) == 14
    assert parent.data.tags["verdict.rule_settings_weight_0_3_it_learned"] == "undecided"


def test_a_sweep_with_nothing_new_trains_nothing_and_starts_no_server(local_sweep, tmp_path):
    process = run_command(local_sweep[0], f"--vary {ARM}", PREFECT_API_URL="", XDG_CACHE_HOME=str(tmp_path))
    assert process.returncode == 0, process.stderr
    assert (process.stderr.count(": cached"), process.stderr.count(": completed")) == (14, 0)
    assert not (tmp_path / "srcg/prefect").exists()


def test_a_dask_sweep_survives_a_lost_worker_and_matches_the_local_one(local_sweep, tmp_path):
    scheduler_file = tmp_path / "scheduler.json"

    def start_dask(stack, name, *arguments):
        (tmp_path / name).mkdir()
        command = [sys.executable, "-m", "dask", *arguments, "--scheduler-file", str(scheduler_file)]
        options = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        process = stack.enter_context(
            subprocess.Popen(command + options, cwd=tmp_path / name, stderr=subprocess.DEVNULL)
        )
        stack.callback(process.kill)
        return process

    with ExitStack() as stack:
        start_dask(stack, "scheduler", "scheduler", "--port", "0")
        workers = [start_dask(stack, name, "worker", "--nthreads", "1", "--no-nanny") for name in ("first", "second")]
        (tmp_path / "first/kill-once").touch()
        for _ in range(600):
            if scheduler_file.exists() and scheduler_file.stat().st_size:
                break
            time.sleep(0.1)
        process = run_command(tmp_path, f"--vary {ARM} --scheduler {read_json(scheduler_file)['address']}")
        assert process.returncode == 0, process.stderr
        assert [worker.poll() for worker in workers] == [-9, None]
    remote, local = (read_json(root / "sweeps/summary.json")["arms"][ARM] for root in (tmp_path, local_sweep[0]))
    assert remote["runs"] == local["runs"]
    assert remote["scores"]["skill"]["values"] == pytest.approx(local["scores"]["skill"]["values"], abs=1e-3)
