"""A project with one tiny table, whose stages run in this process against a real MLflow database."""

import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest
import yaml

from srcg.core.files import write_json
from srcg.tasks.stages import prepare_table, publish, train_srcg
from srcg.tasks.tracking.store import connect_mlflow, get_experiment_id
from tests.projects import write_table

SETTINGS = {"file": "table.csv", "target": "y", "epochs": 12, "node_dim": 8, "baselines": []}


@dataclass(frozen=True)
class TableProject:
    root: Path

    @property
    def client(self):
        with connect_mlflow() as client:
            return client

    def train(self, **overrides):
        (self.root / "params.yaml").write_text(yaml.safe_dump({"tables": {"mix": SETTINGS | overrides}}))
        prepare_table.run("mix")
        train_srcg.run("tables", "mix")
        write_json(self.root / "reports/metrics.json", {})

    def publish(self, **overrides):
        """Train with `overrides`, publish, and return the champion's version number."""
        self.train(**overrides)
        publish.run()
        return self.get_champion()

    def get_champion(self):
        number = self.client.get_registered_model("tables-mix").aliases.get("champion")
        return number and int(number)

    def get_decision(self, number):
        return self.client.get_model_version("tables-mix", number).tags["promotion"]

    def find_runs(self, name="tables-mix", suffix=""):
        """Return the runs called `name`, newest first."""
        return self.client.search_runs([get_experiment_id(self.client, suffix)], f"tags.`srcg.name` = '{name}'")


@pytest.fixture(scope="session")
def empty_database(tmp_path_factory):
    """Creating the schema takes seconds, so each project starts from a copy."""
    root = tmp_path_factory.mktemp("empty%20?")
    (root / "dvc.yaml").write_text("# python -m srcg stage\n")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(root)
        with connect_mlflow():
            return root


@pytest.fixture
def table_project(empty_database, tmp_path, monkeypatch):
    """Its path has each character that is special in a URI."""
    root = shutil.copytree(empty_database, tmp_path / "a%20b?c #é")
    write_table(root / "table.csv", 200)
    monkeypatch.chdir(root)
    monkeypatch.setattr("srcg.tasks.tracking.mirror.LIVE_DELAY", float("inf"))
    return TableProject(root)
