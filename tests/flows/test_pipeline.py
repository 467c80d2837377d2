import os
import signal

import psutil
import pytest
import yaml

from srcg.core.files import read_json
from tests.projects import TABLE, is_alive, query_prefect, wait_until

pytestmark = pytest.mark.xdist_group("services")


def find_flow_run(api, project):
    runs = query_prefect(api, "flow_runs", sort="START_TIME_DESC")
    return next(run for run in runs if run["parameters"].get("project") == str(project.root))


def get_task_runs(api, run):
    return {task["name"]: task for task in query_prefect(api, "task_runs", flow_runs={"id": {"any_": [run["id"]]}})}


def test_prefect_shows_each_stage_with_its_log_and_the_verdicts(built, prefect_api):
    run, stages = find_flow_run(prefect_api, built), yaml.safe_load((built / "dvc.lock").read_text())["stages"]
    wait_until(lambda: get_task_runs(prefect_api, run).get("publish", {}).get("state_type") == "COMPLETED")
    tasks = get_task_runs(prefect_api, run)
    assert run["state_type"] == "COMPLETED" and set(stages) <= set(tasks)
    assert tasks["prepare_table@mix"]["id"] in {
        upstream["id"] for upstream in tasks["train_table@mix"]["task_inputs"]["wait_for"]
    }
    logs = query_prefect(prefect_api, "logs", logs={"task_run_id": {"any_": [tasks["publish"]["id"]]}})
    assert any("tables-mix: version 1 promoted" in log["message"] for log in logs)
    [verdicts] = query_prefect(prefect_api, "artifacts", artifacts={"flow_run_id": {"any_": [run["id"]]}})
    assert "plasticity helped" in verdicts["data"]


def test_the_run_ends_with_scores_and_dvc_shows_them(built):
    summary = (built / ".git/summary").read_text()
    assert "tables-mix" in summary and "reports/metrics.json" in summary
    assert not (built / "run").exists()  # the table's name was not taken for a command
    assert (built / f"{TABLE}.dvc").is_file()
    assert "quality_auc" in read_json(built / "reports/metrics.json")["refnet"]["stable"]["best_possible"]
    metrics = built.run("dvc", "metrics", "show").stdout
    assert "tables-mix" in metrics and "manifest" not in metrics
    assert "validation_loss" in built.run("dvc", "plots", "show", "--json").stdout
    assert "train_table@mix" in built.run("dvc", "dag", "--mermaid").stdout
    assert "up to date" in built.run("dvc", "status").stdout


def test_the_flow_and_dvc_repro_write_the_same_lock_file(project):
    expected = yaml.safe_load((project / "dvc.lock").read_text())["stages"]
    (project / "dvc.lock").unlink()
    project.run("dvc", "repro", "evaluate")
    stages = yaml.safe_load((project / "dvc.lock").read_text())["stages"]
    assert "train_table@mix" in stages and stages == {name: expected[name] for name in stages}


def test_a_bad_file_fails_the_flow_with_its_cause_and_loses_nothing(project, prefect_api):
    with (project / "data/raw/logs/first.jsonl").open("a") as file:
        file.write('{"tokens": [')
    failed = project.run("srcg", "run", ok=False)
    assert "first.jsonl: record 61" in failed.stderr.splitlines()[-1] and "Traceback" not in failed.stderr
    run = find_flow_run(prefect_api, project)
    assert run["state_type"] == "FAILED" and "record 61" in run["state"]["message"]
    assert (project / "outputs/thoughts/logs/model.json").is_file()
    assert (project / "data/thoughts/logs/train.parquet").is_file()


def test_a_misspelt_key_stops_dvc_before_training(project):
    with project.params() as params:
        params["srcg"]["synthetic"]["epocs"] = 6
    assert "did you mean 'epochs'" in project.run("dvc", "repro", "train_srcg", ok=False).stderr
    assert (project / "outputs/srcg/synthetic/model.json").is_file()


def test_a_training_setting_embeds_nothing_again(project):
    with project.params() as params:
        params["thoughts"]["logs"]["learning_rate"] = 0.01
    output = project.run("dvc", "repro", "embed").stdout
    assert "Running stage 'prepare_thoughts@logs'" in output and "'embed@logs' didn't change" in output


def test_runs_never_overlap_and_a_killed_one_leaves_no_process(project):
    stages = {"slow": {"cmd": "touch started; sleep 600", "outs": ["never"]}}
    (project / "dvc.yaml").write_text("# -m srcg stage\n" + yaml.safe_dump({"stages": stages}))
    with project.started("dvc", "repro") as first:
        wait_until((project / "started").exists)
        (project / "started").unlink()
        with project.started("srcg", "run") as second:
            wait_until(lambda: f"held by process {first.pid}" in project.output())
            assert not (project / "started").exists()
            os.killpg(first.pid, signal.SIGKILL)
            first.wait()
            wait_until((project / "started").exists)
            assert "another DVC process" in project.run("dvc", "repro", ok=False).stderr
            children = psutil.Process(second.pid).children(recursive=True)
            second.kill()
            wait_until(lambda: not any(map(is_alive, children)))


def test_a_run_with_nothing_new_uses_no_prefect_server_and_refills_mlflow(project):
    project.run("dvc", "repro")  # The copy's links and MLflow paths are those of the original.
    (project / "mlflow.db").unlink()
    result = project.run("srcg", "run")
    assert "Nothing new." in result.stdout and "Prefect" not in result.stderr
    assert len(project.runs("tables-mix")) == 1


def test_a_retrain_keeps_users_files_and_ctrl_c_keeps_the_last_model(project):
    project.drop_figures()
    model_directory = project / "outputs/srcg/synthetic"
    weights = (model_directory / "weights.safetensors").read_bytes()
    (model_directory / "notes.txt").write_text("notes")
    (project / "data/raw/other.csv.dvc").write_text(f"outs:\n- md5: {'a' * 32}\n  hash: md5\n  path: other.csv\n")
    with project.params() as params:
        params["srcg"]["synthetic"]["epochs"] = 100_000
    with project.started("srcg", "run") as run:
        wait_until((project / "outputs/srcg/.synthetic.resume").exists)
        run.send_signal(signal.SIGINT)
        assert run.wait(120) == 130, project.output()
    assert (model_directory / "weights.safetensors").read_bytes() == weights
    assert (model_directory / "notes.txt").exists() and (project / "data/raw/other.csv.dvc").exists()


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        (["epoch 1/2", "error: a.csv: row 3", "nanobind: leaked 2 types"], "a.csv: row 3"),
        (["Traceback (most recent call last):", '  File "a.py"', "KeyError: 'x'", "at exit"], "KeyError: 'x'"),
        (["first", "last"], "last"),
        ([], ""),
    ],
)
def test_a_failed_stage_reports_its_own_error(lines, expected):
    from srcg.flows.pipeline import find_error_message

    assert find_error_message(lines) == expected


def test_stages_run_in_parallel_and_are_retried_when_killed_or_outdated(project):
    def wait_for_peer(name, peer):
        return {"cmd": f"touch {name}; for _ in $(seq 1200); do test -f {peer} && exit; sleep 0.1; done; exit 1"}

    (project / "input").write_text("old\n")
    stages = {
        "left": wait_for_peer("left", "right"),
        "right": wait_for_peer("right", "left"),
        "killed": {"cmd": "test -f tried || { touch tried; kill -9 $$; }"},
        "outdated": {"cmd": "cp input copy; echo newer > input", "deps": ["input"], "outs": ["copy"]},
    }
    (project / "dvc.yaml").write_text("# -m srcg stage\n" + yaml.safe_dump({"stages": stages}, sort_keys=False))
    output = project.run("srcg", "run", "--jobs", "2").stderr
    assert "killed by signal 9" in output and "changed while it ran" in output
    assert (project / "copy").read_text() == "newer\n"
