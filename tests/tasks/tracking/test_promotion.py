import shutil
from pathlib import Path

import mlflow.pyfunc
import pandas as pd
import pytest
from click.testing import CliRunner
from mlflow.cli import gc

from srcg import load
from srcg.core.errors import UserError
from srcg.models.refnet.config import ACTIONS
from srcg.tasks.graph.dataset import read_dataset, write_dataset
from srcg.tasks.refnet.settings import RefNetSettings
from srcg.tasks.refnet.train import train_model as train_refnet
from srcg.tasks.stages import publish
from srcg.tasks.thoughts.settings import SyntheticThoughts
from srcg.tasks.thoughts.synthetic import generate_thoughts
from srcg.tasks.tracking.comparison import Challenger
from srcg.tasks.tracking.promotion import register_model
from srcg.tasks.tracking.results import read_run_spec, record_model_directory
from srcg.tasks.tracking.store import get_experiment_id, get_tracking_uri
from srcg.tasks.training.output import OutputConfig

pytestmark = pytest.mark.xdist_group("tracking")

CHAMPION_URI = "models:/tables-mix@champion"


def collect_garbage():
    result = CliRunner().invoke(gc, ["--backend-store-uri", get_tracking_uri(), "--tracking-uri", get_tracking_uri()])
    mlflow.set_tracking_uri(None)
    assert result.exit_code == 0, result.output


def test_only_a_model_that_is_no_worse_becomes_champion(table_project):
    assert table_project.publish() == 1
    assert table_project.publish(shuffle_labels=True) == 1
    assert table_project.get_decision(2).startswith("not promoted: validation loss")
    assert table_project.publish(epochs=60) == 3
    assert load(CHAMPION_URI).description["settings"]["epochs"] == 60
    publish.run()
    assert len(table_project.client.search_model_versions("name = 'tables-mix'")) == 3
    names = [run.info.run_name for run in table_project.find_runs()]
    assert names == ["tables-mix #3 (epochs=60)", "tables-mix #2 (shuffle_labels=True)", "tables-mix"]


def test_earlier_result_is_judged_again_when_it_returns(table_project):
    table = pd.read_csv("table.csv")
    champions = []
    for scale in (1, 1000, 1):
        table.assign(y=table.y * scale).to_csv("table.csv", index=False)
        champions.append(table_project.publish())
    assert champions == [1, 2, 1]
    assert load(CHAMPION_URI).predict(table).prediction.mean() == pytest.approx(table.y.mean(), rel=0.5)


def test_dvc_experiment_never_moves_the_alias(table_project, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("DVC_EXP_BASELINE_REV", "abc")
        assert table_project.publish() is None
    assert table_project.publish() == 1
    with monkeypatch.context() as patch:
        patch.setenv("DVC_EXP_BASELINE_REV", "abc")
        assert table_project.publish(epochs=60) == 1
    publish.run()
    assert table_project.get_champion() == 2


def test_manual_alias_holds_until_the_result_changes(table_project, capsys):
    table_project.publish(shuffle_labels=True)
    assert table_project.publish() == 2
    table_project.client.set_registered_model_alias("tables-mix", "champion", 1)
    publish.run()
    assert table_project.get_champion() == 1 and "champion stays at version 1" in capsys.readouterr().out
    assert table_project.publish(seed=1) == 3


def test_champion_for_another_target_or_a_removed_column_is_replaced(table_project):
    table_project.publish()
    pd.read_csv("table.csv").drop(columns="kind").to_csv("table.csv", index=False)
    assert table_project.publish() == 2 and "kind" in table_project.get_decision(2)
    assert table_project.publish(target="a") == 3 and "version 2 cannot be compared" in table_project.get_decision(3)


def test_rows_that_the_champion_trained_on_are_excluded(table_project):
    table_project.publish()
    old, _ = read_dataset(Path("data/tables/mix.parquet"))
    table_project.publish(validation_share=0.4)
    new, layout = read_dataset(Path("data/tables/mix.parquet"))
    is_seen = new.a.isin(old.a[old.split == "train"])
    assert (is_seen & (new.split == "validation")).any()
    write_dataset(new[~is_seen], layout, Path("unseen.parquet"))
    expected = load("models:/tables-mix/1").held_out_loss(Path("unseen.parquet"))
    assert f"against {expected:.4g} " in table_project.get_decision(2)


@pytest.mark.parametrize("deleted", ["experiment", "run", "logged model", "artifacts"])
def test_publish_recovers_from_a_deletion(table_project, deleted):
    table_project.publish()
    client, [run] = table_project.client, table_project.find_runs()
    if deleted == "experiment":
        client.delete_experiment(get_experiment_id(client))
    elif deleted == "run":
        client.delete_run(run.info.run_id)
    elif deleted == "logged model":
        client.delete_logged_model(run.outputs.model_outputs[0].model_id)
    else:
        shutil.rmtree("mlruns")
    collect_garbage()
    publish.run()
    assert [run.info.status for run in table_project.find_runs()] == ["FINISHED"]
    champion = table_project.get_champion()
    assert load(CHAMPION_URI).description["key"] == run.data.tags["srcg.key"]
    assert table_project.publish(shuffle_labels=True) == champion


def test_deleted_version_does_not_return_as_champion(table_project, capsys):
    table_project.publish()
    client, [run] = table_project.client, table_project.find_runs()
    client.delete_model_version("tables-mix", 1)
    client.delete_run(run.info.run_id)
    publish.run()
    assert table_project.get_champion() is None and "version was deleted" in capsys.readouterr().out
    client.delete_registered_model("tables-mix")
    publish.run()
    assert table_project.get_champion() == 1


def test_invalid_model_uri_is_explained(table_project):
    table_project.publish()
    for model_uri, message in {
        "models:/mix@champion": "did you mean 'tables-mix'",
        "models:/it's@champion": "no model named",
        "models:/tables-mix@best": "no alias best",
        "models:/tables-mix/9": "no version 9",
        "models:/tables-mix": "expected models:/NAME@champion",
    }.items():
        with pytest.raises(UserError, match=message):
            load(model_uri)


def test_refnet_is_compared_with_its_champion_unless_the_actions_changed(table_project):
    data_path = Path("thoughts.jsonl")
    generate_thoughts(SyntheticThoughts(sequences=60, max_tokens=6, width=8), data_path)
    messages = []
    for index, overrides in enumerate([{}, {"seed": 1}, {"actions": [*ACTIONS, "wait"]}]):
        settings = RefNetSettings(d_model=16, heads=2, layers=1, feedforward=16, epochs=1, **overrides)
        directory, client = Path(f"model{index}"), table_project.client
        train_refnet(settings, data_path, OutputConfig(directory, quiet=True))
        run_id = record_model_directory(client, directory, read_run_spec(directory, "logs"))
        messages.append(register_model(client, "logs", Challenger(run_id, directory, data_path)))
    assert "validation loss" in messages[1] and "for version 1" in messages[1]
    assert messages[2].startswith("version 3 promoted") and "predicts something else" in messages[2]
