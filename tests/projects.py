"""A tiny real project, and functions that drive it as a user would."""

import os
import shutil
import signal
import socket
import subprocess
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx
import numpy as np
import pandas as pd
import psutil
import yaml

from srcg.cli.scaffold import create_project
from srcg.tasks.thoughts.settings import SyntheticThoughts
from srcg.tasks.thoughts.synthetic import generate_thoughts

TABLE = "data/raw/it's $(touch run) a table.csv"


@dataclass(frozen=True)
class Project:
    root: Path

    def __truediv__(self, name):
        return self.root / name

    def run(self, *command, ok=True, **env):
        result = subprocess.run(command, cwd=self.root, env=os.environ | env, capture_output=True, text=True)
        assert (result.returncode == 0) == ok, result.stdout + result.stderr
        return result

    @contextmanager
    def started(self, *command, **env):
        with (self / ".git/output").open("w") as log:
            options = {"stdout": log, "stderr": log, "start_new_session": True}
            # A shell starts a background job with SIGINT ignored, and children inherit that.
            options["preexec_fn"] = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
            with subprocess.Popen(command, cwd=self.root, env=os.environ | env, **options) as process:
                try:
                    yield process
                finally:
                    if process.poll() is None:
                        os.killpg(process.pid, 9)

    def output(self):
        return (self / ".git/output").read_text()

    @contextmanager
    def params(self):
        params = yaml.safe_load((self / "params.yaml").read_text())
        yield params
        (self / "params.yaml").write_text(yaml.safe_dump(params, sort_keys=False))

    def commit(self, message):
        self.run("git", "add", "--all")
        self.run("git", "-c", "user.name=test", "-c", "user.email=test@localhost", "commit", "--message", message)

    def drop_figures(self):
        """Remove the `figures` and `report` stages, which take longer than all the tiny training runs."""
        graph = yaml.safe_load((self / "dvc.yaml").read_text())
        del graph["stages"]["figures"], graph["stages"]["report"]
        deps = graph["stages"]["publish"]["deps"]
        deps[:] = [dep for dep in deps if dep not in ("reports/figures", "reports/index.html")]
        (self / "dvc.yaml").write_text(yaml.safe_dump(graph, sort_keys=False))

    def copy(self, root):
        return Project(shutil.copytree(self.root, root, symlinks=True))

    def mlflow(self):
        from mlflow import MlflowClient

        return MlflowClient(f"sqlite:///{self / 'mlflow.db'}", f"sqlite:///{self / 'mlflow.db'}")

    def runs(self, name):
        client = self.mlflow()
        experiment = client.get_experiment_by_name("srcg").experiment_id
        return client.search_runs([experiment], f"tags.`srcg.name` = '{name}'")


def create_tiny_project(root):
    """Create a project with one run of each kind."""
    create_project(root, quick=True)
    project = Project(root)
    write_table(project / TABLE, rows=200)
    generate_thoughts(SyntheticThoughts(sequences=60, max_tokens=6, width=8), project / "data/raw/logs/first.jsonl")
    with project.params() as params:
        params["datasets"] = {"synthetic": params["datasets"]["synthetic"]}
        params["srcg"] = {"synthetic": params["srcg"]["synthetic"]}
        params["refnet"] = {"stable": params["refnet"]["stable"]}
        params["tables"] = {"mix": {"file": TABLE, "target": "y", "epochs": 12, "node_dim": 8, "baselines": []}}
        params["thoughts"] = {"logs": {"file": "data/raw/logs", **params["refnet"]["stable"]}}
    return project


def write_table(path, rows):
    """Write a table whose first rows do not depend on `rows`."""
    a, b, c = np.random.default_rng(0).random((rows, 3)).T
    table = {"a": a.round(4), "count": (b * 50).astype(int), "kind": np.where(c > 0.5, "red", "blue")}
    pd.DataFrame(table | {"y": (3 * a + b + (c > 0.5)).round(4)}).to_csv(path, index=False)


def wait_until(condition, timeout=180):
    """Poll `condition` until it returns a true value, and return that value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"the condition is still false after {timeout} s"
        time.sleep(0.05)
    return value


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def is_healthy(port):
    try:
        return httpx.get(f"http://127.0.0.1:{port}/health", timeout=60).is_success
    except httpx.TransportError:
        time.sleep(0.5)
        return False


def query_prefect(api, route, credential=None, **body):
    """Query Prefect's REST API."""
    time.sleep(0.3)  # callers poll, and the server needs the CPU more than they do
    auth = tuple((credential or os.environ["PREFECT_API_AUTH_STRING"]).split(":"))
    return httpx.post(f"{api}/{route}/filter", json=body, auth=auth, timeout=60).raise_for_status().json()


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
