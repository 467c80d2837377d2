import os
import random
import signal
import time

import pytest

from srcg.tasks.graph.settings import GeneratedRun
from srcg.tasks.graph.train import train_model
from srcg.tasks.training.output import OutputConfig
from tests.projects import wait_until

pytestmark = pytest.mark.xdist_group("services")


def test_killed_training_resumes_to_the_same_bytes_and_the_same_mlflow_run(project):
    with project.params() as params:
        params["srcg"]["synthetic"] |= {"epochs": 300, "baselines": []}
    settings, uninterrupted = GeneratedRun(**params["srcg"]["synthetic"]), project / "uninterrupted"
    train_model(settings, project / "data/datasets/synthetic.parquet", OutputConfig(uninterrupted, quiet=True))

    checkpoint, generator = project / "outputs/srcg/.synthetic.resume", random.Random(0)

    def get_checkpoint_time():
        return checkpoint.stat().st_mtime_ns if checkpoint.exists() else None

    for kill in (os.killpg, os.kill):  # the whole command, then DVC alone
        before = get_checkpoint_time()
        with project.started("dvc", "repro", "train_srcg") as repro:
            wait_until(lambda before=before: get_checkpoint_time() != before)
            time.sleep(generator.uniform(0, 0.05))
            kill(repro.pid, signal.SIGKILL)
        wait_until(lambda: time.sleep(0.5) or "KILLED" in {run.info.status for run in project.runs("srcg-synthetic")})

    assert "resuming after epoch" in project.run("dvc", "repro", "train_srcg").stderr
    for name in ("weights.safetensors", "metrics.json", "history.json"):
        assert (project / "outputs/srcg/synthetic" / name).read_bytes() == (uninterrupted / name).read_bytes()
    project.run("python", "-m", "srcg", "stage", "publish")
    runs = project.runs("srcg-synthetic")
    assert [run.info.status for run in runs] == ["FINISHED", "FINISHED"]  # the first is the project's earlier result
    steps = [point.step for point in project.mlflow().get_metric_history(runs[0].info.run_id, "validation_loss")]
    assert sorted(steps) == list(range(1, 301))
