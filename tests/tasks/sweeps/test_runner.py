import json
import stat
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from srcg.core.errors import UserError
from srcg.core.files import read_json
from srcg.tasks.sweeps import runner, study
from srcg.tasks.sweeps.arms import SweepConfig, build_grid
from srcg.tasks.sweeps.executors import Executor, WorkerKilledError
from srcg.tasks.sweeps.formatting import format_summary
from srcg.tasks.sweeps.runner import run_sweep
from srcg.tasks.sweeps.verification import format_verification

MODEL = {"node_dim": 4, "head_dim": 8, "reasoning_steps": 2, "bins": 0, "epochs": 4, "batch_size": 32}
TINY = MODEL | {"dataset": "hierarchical", "inputs": 4, "num_nodes": 4, "train_rows": 128, "samples_per_epoch": 128}
TINY |= {"test_rows": 50, "learning_rate": 0.05}


def run_grid(directory, varied=None, seed_count=1, fixed=TINY, executor=None, controls=False, **options):
    arms = build_grid(fixed, varied or {}, controls)
    return run_sweep(SweepConfig(arms, seed_count, directory, **options), executor)


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def test_arms_are_compared_and_the_best_is_named_by_validation_loss(tmp_path):
    summary = run_grid(tmp_path, {"learning_rate": [1e-6, 0.05]}, 5).summary
    assert [best["arm"] for best in summary["best"]] == ["learning_rate=0.05"]
    verdicts = {(row["arm"], row["against"]): row["verdict"] for row in summary["comparisons"]}
    assert verdicts["learning_rate=0.05", "learning_rate=1e-06"] == "better"
    assert verdicts["learning_rate=0.05", "constant"] == "better" != verdicts["learning_rate=1e-06", "constant"]
    band = summary["arms"]["learning_rate=0.05"]["bands"]["reward"]
    assert band["min"][3] < band["mean"][3] < band["max"][3]
    assert "Best by validation loss: learning_rate=0.05" in format_verification(tmp_path)


def test_arms_with_different_targets_have_no_common_best(tmp_path):
    assert "No best arm" in format_summary(run_grid(tmp_path, {"level": [1, 4]}).summary)


def test_refnet_sweep_compares_each_head(tmp_path):
    thoughts = Path(__file__).parents[2] / "stored/v1/thoughts.parquet"
    fixed = {"thoughts": str(thoughts), "epochs": 1, "d_model": 8, "heads": 2, "layers": 1}
    result = run_grid(tmp_path, {"valence_weight": [1, 100]}, 2, fixed)
    assert not result.failures
    losses = [arm["scores"]["validation_loss"]["mean"] for arm in result.summary["arms"].values()]
    assert max(losses) < 2 * min(losses)  # an arm's own loss weights do not enter the ranking
    comparisons = {(row["kind"], row["score"]) for row in result.summary["comparisons"]}
    assert {("arm", "test/valence_mae"), ("baseline", "test/valence_mae")} <= comparisons
    assert "RefNet" in format_verification(tmp_path)
    assert "valence_mae" in format_verification(
        tmp_path / "runs" / result.summary["arms"]["valence_weight=1"]["runs"][0]
    )


def test_verify_reports_the_phases_and_claims_of_one_run(tmp_path):
    [key] = run_grid(tmp_path, fixed=TINY | {"progressive": True}).summary["arms"]["SRCG"]["runs"]
    text = format_verification(tmp_path / "runs" / key)
    assert all(part in text for part in ("self-organization  3", "it learned level 4", "starting reward", "range"))
    with pytest.raises(UserError, match="expected a model directory"):
        format_verification(tmp_path / "runs")


def test_a_killed_batch_loses_only_the_fatal_run(tmp_path, monkeypatch):
    class FragileExecutor(Executor):
        def train_batch(self, trials):
            if any(trial.settings.seed == 2 for trial in trials):
                raise WorkerKilledError
            return super().train_batch(trials)

    monkeypatch.setattr(runner, "plan_batches", lambda settings, *_: [list(range(len(settings)))])
    result = run_grid(tmp_path, seed_count=6, executor=FragileExecutor())
    assert result.failures == ["SRCG, seed 2: its process was killed, possibly for lack of memory"]
    arm = result.summary["arms"]["SRCG"]
    assert (arm["seeds"], arm["verdicts"][0]["verdict"]) == ([0, 1, 3, 4, 5], "undecided")


def test_a_sweep_can_be_repeated_and_extended_but_not_replaced(tmp_path, capsys):
    (tmp_path / "log.txt").write_text("a redirected log")
    for seed_count in (1, 1, 2):
        run_grid(tmp_path, seed_count=seed_count)
    run_grid(tmp_path, {"epochs": [4, 5]}, 2)
    assert capsys.readouterr().err.count(": completed") == 4
    files = read_files(tmp_path)
    for varied, seed_count in [({"epochs": [4]}, 2), ({"epochs": [4, 5]}, 1), ({"epochs": [4, 5], "noise": [1]}, 2)]:
        with pytest.raises(UserError, match=r"different sweep.*--overwrite"):
            run_grid(tmp_path, varied, seed_count)
    assert read_files(tmp_path) == files
    run_grid(tmp_path, {"epochs": [5]}, overwrite=True)
    assert set(pd.read_csv(tmp_path / "summary.csv")["settings"]) == {"epochs=5"}


def test_a_sweep_of_an_earlier_version_can_be_extended(tmp_path):
    run_grid(tmp_path)
    for path in [*tmp_path.rglob(".srcg-manifest.json"), *tmp_path.rglob(".gitignore")]:
        path.unlink()
    assert run_grid(tmp_path, seed_count=2).summary["arms"]["SRCG"]["seeds"] == [0, 1]


@pytest.mark.parametrize("name", ["runs/events.out", "data/rows.csv", "summary.csv", "summary.json"])
def test_another_tools_files_are_refused_even_with_overwrite(name, tmp_path):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text('{"arms": {"a": {}}}')
    files = read_files(tmp_path)
    with pytest.raises(UserError, match=name.partition("/")[0]):
        run_grid(tmp_path, overwrite=True)
    assert read_files(tmp_path) == files


def test_copies_of_a_users_rows_are_private_unstaged_and_removed(tmp_path):
    repository, table = tmp_path / "repository", tmp_path / "table.csv"
    pd.DataFrame(np.random.default_rng(0).random((100, 3)), columns=["a", "b", "y"]).to_csv(table, index=False)
    table.chmod(0o600)
    subprocess.run(["git", "init", "-q", repository], check=True)

    class InspectingExecutor(Executor):
        def train_batch(self, trials):
            assert stat.S_IMODE(trials[0].data_path.stat().st_mode) == 0o600
            errors = super().train_batch(trials)
            assert subprocess.check_output(["git", "add", "--all", "--dry-run"], cwd=repository) == b""
            return errors

    fixed = MODEL | {"file": str(table), "target": ["y"]}
    assert run_grid(repository / "exp", fixed=fixed, executor=InspectingExecutor()).failures == []
    assert not list((repository / "exp/data").glob("*.parquet"))


@pytest.mark.parametrize("varied", [{"epochs": []}, {"epochs": [2, 2]}, {"seed": [1]}, {"epocs": [1]}])
def test_a_bad_grid_is_refused_before_anything_is_written(varied, tmp_path):
    with pytest.raises(UserError, match=next(iter(varied))):
        run_grid(tmp_path / "sweep", varied)
    assert not (tmp_path / "sweep").exists()


def test_the_study_is_stale_after_a_change_of_code_or_settings_but_not_of_libraries(tmp_path, monkeypatch):
    def write_params(values):
        study.PARAMS.write_text(json.dumps({"seeds": 1, "controlled": [], "arms": {"tiny": values}}))

    monkeypatch.chdir(tmp_path)
    study.STUDY.mkdir()
    write_params(TINY)
    study.run_study()
    assert "cores of" in read_json(study.SUMMARY)["hardware"]
    monkeypatch.setattr(study, "get_library_versions", lambda module: {"torch": "99"})
    summary = study.read_summary()
    assert summary["arms"]["tiny"]["stale"] == [] and summary["changed_libraries"][0].endswith("-> 99")
    write_params(TINY | {"epochs": 5})
    monkeypatch.setattr(study, "hash_source", lambda module: "edited")
    assert study.read_summary()["arms"]["tiny"]["stale"] == ["epochs", "code"]


def test_the_study_needs_no_service_library():
    services = "{'prefect', 'mlflow', 'dvc', 'distributed', 'torch'}"
    script = f"import sys, srcg.tasks.sweeps.study; print({services} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
