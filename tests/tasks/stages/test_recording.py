"""Every result on disk has exactly one MLflow run, however it was produced."""

import signal

import httpx
import pytest

from srcg import load
from srcg.tasks.stages import publish
from tests.projects import Project, find_free_port, is_healthy, wait_until

pytestmark = pytest.mark.xdist_group("services")
NAMES = "srcg-synthetic", "refnet-stable", "tables-mix", "thoughts-logs", "report"


def test_report_has_a_run_and_each_run_has_its_figures(built):
    [run] = built.runs("report")
    assert {"index.html", "figures", "verdicts.json"} <= {
        file.path for file in built.mlflow().list_artifacts(run.info.run_id)
    }
    assert run.data.tags["verdict.tables_mix_it_learned"] == "learned"
    for name in NAMES[:-1]:
        [run] = built.runs(name)
        paths = [artifact.path for artifact in built.mlflow().list_artifacts(run.info.run_id, "figures")]
        assert paths and all(path.startswith(f"figures/{name}-") for path in paths)


def test_a_clone_pulls_the_results_and_records_them_without_training(project, tmp_path):
    clone = Project(tmp_path / "clone")
    project.run("git", "clone", ".", str(clone.root))
    for repository, command in ((project, "push"), (clone, "pull")):
        repository.run("dvc", "remote", "add", "--local", "--default", "store", str(tmp_path / "remote"))
        repository.run("dvc", command)
    commands = [line for line in clone.run("dvc", "repro").stdout.splitlines() if line.startswith(">")]
    assert commands == ["> python -m srcg stage environment", "> python -m srcg stage publish"]
    assert [len(clone.runs(name)) for name in NAMES] == [1] * len(NAMES)
    assert clone.run("git", "status", "--porcelain").stdout == ""


def test_experiment_in_a_copy_is_recorded_in_the_project_and_not_judged(project):
    project.drop_figures()
    project.run("dvc", "exp", "run", "--temp", "--name", "longer", "-S", "tables.mix.epochs=13")
    [run, _] = project.runs("tables-mix")
    assert (run.info.status, run.data.params["epochs"], run.data.tags["dvc.experiment"]) == ("FINISHED", "13", "longer")
    assert "metrics.json" in {file.path for file in project.mlflow().list_artifacts(run.info.run_id)}
    assert load("models:/tables-mix/2").description["settings"]["epochs"] == 13
    assert load("models:/tables-mix@champion").description["settings"]["epochs"] == 12
    assert "promotion" not in project.mlflow().get_model_version("tables-mix", 2).tags


def test_a_moved_project_keeps_its_artifacts_and_shows_them_in_the_ui(project, tmp_path):
    publish.run()  # a copy still links to the project that it was copied from
    moved = Project(project.root.rename(tmp_path / "moved"))
    assert "stage publish" in moved.run("dvc", "repro").stdout
    [run], port = moved.runs("tables-mix"), find_free_port()
    assert run.info.artifact_uri.startswith(str(moved.root))
    with moved.started("srcg", "ui", "--port", str(port)) as ui:
        wait_until(lambda: is_healthy(port))
        response = httpx.get(f"http://127.0.0.1:{port}/get-artifact?run_id={run.info.run_id}&path=metrics.json")
        assert response.content == (moved / "outputs/tables/mix/metrics.json").read_bytes()
        ui.send_signal(signal.SIGINT)
        assert ui.wait(60) == 0
    wait_until(lambda: not is_healthy(port))
