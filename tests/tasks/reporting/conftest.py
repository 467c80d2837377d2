"""Real results at tiny sizes, including edge cases of user data."""

import json
import shutil
from contextlib import chdir
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

from srcg.tasks.sweeps.study import run_study

MARKUP = r"<script>alert(1)</script> $\x{$"
TINY = {"num_nodes": 8, "node_dim": 4, "reasoning_steps": 2, "samples_per_epoch": 32, "batch_size": 16, "baselines": []}
ROWS = {"inputs": 4, "train_rows": 64, "validation_rows": 8, "test_rows": 32}
CURRICULUM = TINY | {"progressive": True, "epochs": 5}
REFNET = {"epochs": 1, "d_model": 8, "heads": 2, "layers": 1, "feedforward": 8}
PARAMS = {
    "datasets": {
        "levels": ROWS | {"source": "hierarchical"},
        "wiring": ROWS | {"source": "wiring"},
        "rewiring": ROWS | {"source": "rewiring"},
    },
    "srcg": {
        "stable": CURRICULUM | {"dataset": "levels"},
        "bare": TINY | {"dataset": "wiring", "epochs": 1, "graph": "none", "enable_sivf": False},
        "rewiring": TINY | {"dataset": "rewiring", "epochs": 3},
    },
    "synthetic_thoughts": {"sequences": 60, "max_tokens": 5, "width": 8},
    "refnet": {"small": REFNET},
    "tables": {"mix": {"file": "mix.csv", "target": ["y", "<b>z"], "epochs": 6, "node_dim": 4, "baselines": []}},
    "thoughts": {"logs": REFNET | {"file": "logs.jsonl", "actions": ["<i>ask", r"$\x{$"]}},
}
STUDY = {
    "seeds": 2,
    "draws": 1,
    "controlled": ["wiring"],
    "arms": {
        "paper": CURRICULUM | ROWS | {"preset": "paper"},
        "stable": CURRICULUM | ROWS,
        "wiring": TINY | ROWS | {"dataset": "wiring", "epochs": 1, "rule": "hebbian", "initial_density": 0.3},
        "rewiring": TINY | ROWS | {"dataset": "rewiring", "epochs": 3},
    },
}


def run_stage(name, *arguments):
    import_module(f"srcg.tasks.stages.{name}").run(*arguments)


def write_user_data():
    """A table with a product in it, and thoughts whose only label is the action."""
    a, b = np.random.default_rng(0).standard_normal((2, 600))
    pd.DataFrame({MARKUP: a, "b": b, "y": a * b, "<b>z": a * b + a / 10}).to_csv("mix.csv", index=False)
    actions = PARAMS["thoughts"]["logs"]["actions"]
    records = ({"tokens": [{"embed": [x, 1]}], "target": {"next_action": actions[int(x > 0)]}} for x in a[:80])
    Path("logs.jsonl").write_text("\n".join(map(json.dumps, records)))


@pytest.fixture(scope="session")
def completed_project(tmp_path_factory):
    """A project in which every stage before the report has run."""
    root = tmp_path_factory.mktemp("reporting")
    with chdir(root):
        Path("study").mkdir()
        Path("study/params.yaml").write_text(yaml.safe_dump(STUDY, sort_keys=False))
        Path("params.yaml").write_text(yaml.safe_dump(PARAMS, sort_keys=False))
        write_user_data()
        for name in PARAMS["datasets"]:
            run_stage("generate", name)
        for step in (
            "generate_thoughts",
            "convert_thoughts",
            "prepare_table mix",
            "prepare_thoughts logs",
            "embed logs",
        ):
            run_stage(*step.split())
        for run in ("srcg stable", "srcg bare", "srcg rewiring", "tables mix"):
            run_stage("train_srcg", *run.split())
            run_stage("sivf", *run.split())
        run_stage("train_refnet", "refnet", "small")
        run_stage("train_refnet", "thoughts", "logs")
        run_stage("evaluate")
        run_study()
        run_stage("figures")
    return root


@pytest.fixture
def results(completed_project, tmp_path, monkeypatch):
    """A copy of `completed_project`, as the working directory."""
    root = shutil.copytree(completed_project, tmp_path / "project")
    monkeypatch.chdir(root)
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(tmp_path))
    return root
