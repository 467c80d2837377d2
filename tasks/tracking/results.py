"""Recording a finished model directory in its MLflow run: scores, verdicts, data set and figures."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from mlflow import MlflowClient
from mlflow.entities import Dataset, DatasetInput, InputTag

from srcg.core.files import read_json
from srcg.models.sivf.verdicts import judge_learning_from_metrics
from srcg.tasks.tracking import runs
from srcg.tasks.tracking.run_spec import PARENT_TAG, RunSpec
from srcg.tasks.tracking.store import get_lock, restrict_store
from srcg.tasks.training.identity import RunIdentity
from srcg.tasks.training.model_directory import DESCRIPTION, HISTORY, METRICS, WEIGHTS, read_description

DIRECTORY_TAG = "srcg.directory"
# Inserting metric rows is most of a run's cost, and a sweep has hundreds of runs. history.json has every curve.
SWEEP_CURVES = "epoch", "validation_loss", "reward"
COLUMN_TYPES = {"number": "double", "date": "datetime"}  # any other is a string


def read_run_spec(directory: Path, name: str) -> RunSpec:
    description = read_description(directory)
    identity = RunIdentity(*(description[key] for key in ("kind", "settings", "data_hash", "code_hash")))
    return replace(RunSpec.from_identity(name, identity), key=description["key"])


def record_model_directory(client: MlflowClient, directory: Path, spec: RunSpec, data_path: str | None = None) -> str:
    """Return the id of the finished run of `directory`, and create or complete that run if necessary."""
    description = read_description(directory)
    restrict_store([directory / DESCRIPTION, *([Path(data_path)] if data_path else [])])
    tags = {runs.WEIGHTS_TAG: description["files"][WEIGHTS], DIRECTORY_TAG: str(directory.resolve())}
    with get_lock("run", spec.key):
        run = runs.open_run(client, replace(spec, tags=spec.tags | tags))
        run_id = run.info.run_id
        if run.info.status == "FINISHED":
            return run_id
        history, metrics = read_json(directory / HISTORY), read_json(directory / METRICS)
        curves = history
        if PARENT_TAG in spec.tags:
            curves = [{key: row[key] for key in SWEEP_CURVES if key in row} for row in history]
        runs.log_epochs(client, run, curves)
        _log_summary_metrics(client, run_id, history, _get_saved_epoch(description), metrics, curves[-1])
        verdicts = (
            judge_learning_from_metrics(metrics) if description["kind"] == "srcg" else metrics.get("verdicts", [])
        )
        runs.log_verdicts(client, run_id, describe_model(description), verdicts)
        client.log_inputs(run_id, [_describe_dataset(description, data_path, spec.name)])
        for file_name in (DESCRIPTION, HISTORY, METRICS):
            client.log_artifact(run_id, str(directory / file_name))
        client.set_terminated(run_id, end_time=spec.end_time)
        return run_id


def describe_model(description: Mapping[str, Any]) -> str:
    """Return the first line of a run's description."""
    model_name = "RefNet" if description["kind"] == "refnet" else "SRCG"
    saved_epoch = _get_saved_epoch(description)
    saved = f", saved at epoch {saved_epoch}" if saved_epoch else ""
    return f"{model_name}, preset {description['settings'].get('preset')}{saved}."


def attach_figures(
    client: MlflowClient, run_id: str, directory: Path, draw_figures: Callable[[Path, Path], Sequence[Path]]
) -> None:
    """Draw the figures of the model in `directory` into its run, unless the run has figures."""
    if not client.list_artifacts(run_id, "figures"):
        with TemporaryDirectory() as output_directory:
            for path in draw_figures(directory, Path(output_directory)):
                client.log_artifact(run_id, str(path), "figures")


def _get_saved_epoch(description: Mapping[str, Any]) -> int | None:
    return description.get("kept_epoch", description.get("best_epoch"))


def _log_summary_metrics(
    client: MlflowClient,
    run_id: str,
    history: Sequence[Mapping[str, Any]],
    saved_epoch: int | None,
    metrics: Mapping[str, Any],
    last_logged_row: Mapping[str, Any],
) -> None:
    """MLflow shows and sorts by the value at the highest step, so the saved model's values follow the last epoch."""
    saved_row = next((row for row in history if row["epoch"] == saved_epoch), history[-1])
    scores = {**saved_row, **metrics}
    changed = {key: scores[key] for key, value in last_logged_row.items() if scores.get(key, value) != value}
    runs.log_scores(client, run_id, changed, step=history[-1]["epoch"] + 1)
    # At step 0, MLflow compares runs with a bar chart instead of a line of one point.
    runs.log_scores(client, run_id, {key: value for key, value in scores.items() if key not in last_logged_row})


def _describe_dataset(description: Mapping[str, Any], data_path: str | None, run_name: str) -> DatasetInput:
    """Return the data set's name, hash, path and columns. No row is logged."""
    name = Path(data_path).name if data_path else description.get("source", f"{run_name} data")
    columns = [
        {"name": column["name"], "type": COLUMN_TYPES.get(column["type"], "string")}
        for column in description.get("columns", [])
        if "type" in column  # not in format 1
    ]
    schema = json.dumps({"mlflow_colspec": columns}) if columns else None
    dataset = Dataset(name, description["data_hash"], "local", json.dumps({"uri": data_path or name}), schema)
    return DatasetInput(dataset, [InputTag("mlflow.data.context", "training")])
