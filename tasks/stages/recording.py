"""Bringing MLflow up to date with the pipeline's results on disk, however they were produced."""

from collections.abc import Iterator
from pathlib import Path

from mlflow import MlflowClient

from srcg.core.files import hash_file, hash_value, read_json
from srcg.core.paths import ALL_METRICS, PARAMS, get_model_directory, get_sivf_path, get_training_data_path, list_runs
from srcg.core.validation import read_yaml
from srcg.tasks.reporting.overview import list_verdicts
from srcg.tasks.tracking import results, runs
from srcg.tasks.tracking.origin import get_origin_tags
from srcg.tasks.tracking.pending import complete_pending_runs
from srcg.tasks.tracking.run_spec import KIND_TAG, RunSpec
from srcg.tasks.tracking.store import get_lock
from srcg.tasks.training.model_directory import read_description

FIGURES, REPORT = Path("reports/figures"), Path("reports/index.html")
ATTACHMENTS_TAG = "srcg.attachments_hash"


def record_runs(client: MlflowClient) -> Iterator[tuple[str, str, str]]:
    """Yield the section, name and run id of each result on disk, after recording it."""
    complete_pending_runs(client)
    params = read_yaml(PARAMS)
    for section, name in list_runs():
        if (directory := get_model_directory(section, name)).is_dir():
            spec = results.read_run_spec(directory, f"{section}-{name}")
            data_path = params[section][name].get("file") or get_training_data_path(section, name)
            run_id = results.record_model_directory(client, directory, spec, str(data_path))
            _attach_evaluation(client, run_id, spec, directory, get_sivf_path(section, name))
            yield section, name, run_id


def record_report(client: MlflowClient) -> None:
    """Give each new report a run. Its parameters, and so its name, identify the runs that it covers."""
    paths = [path for path in (ALL_METRICS, REPORT, *sorted(FIGURES.glob("*"))) if path.is_file()]
    key = hash_value([[str(path), hash_file(path)] for path in paths])
    covered = {f"{section}-{name}": client.get_run(run_id) for section, name, run_id in record_runs(client)}
    params = {name: f"#{run.data.tags.get(runs.NUMBER_TAG, 1)}" for name, run in covered.items()}
    with get_lock("run", key):
        run = runs.open_run(client, RunSpec("report", key, params, get_origin_tags() | {KIND_TAG: "report"}))
        if run.info.status == "FINISHED":
            return
        run_id, rows = run.info.run_id, list_verdicts()
        for path in paths:
            client.log_artifact(run_id, str(path), "figures" if path.parent == FIGURES else None)
        heading = runs.escape_markdown(f"Report on {'; '.join(other.info.run_name for other in covered.values())}.")
        runs.log_verdicts(client, run_id, heading, [row | {"claim": f"{row['run']} {row['claim']}"} for row in rows])
        if rows:
            client.log_table(run_id, {column: [row[column] for row in rows] for column in rows[0]}, "verdicts.json")
        client.set_terminated(run_id)


def _attach_evaluation(client: MlflowClient, run_id: str, spec: RunSpec, directory: Path, sivf_path: Path) -> None:
    """Log the SIVF file and the figures that later stages derived from this result, and not from an earlier one."""
    sources = read_json(FIGURES / "sources.json") if (FIGURES / "sources.json").is_file() else {}
    figure_paths = [
        FIGURES / f"{stem}.png"
        for stem, entries in sources.items()
        if len(entries) == 1 and entries[0].startswith(f"{spec.name}: ") and spec.key in entries[0]
    ]
    figure_paths = list(filter(Path.is_file, figure_paths))
    sivf = read_json(sivf_path) if sivf_path.is_file() else {}
    attachments_hash = hash_value([sivf, [hash_file(path) for path in figure_paths]])
    if client.get_run(run_id).data.tags.get(ATTACHMENTS_TAG) == attachments_hash:
        return
    if sivf.get("key") == spec.key:
        runs.log_verdicts(client, run_id, results.describe_model(read_description(directory)), sivf["verdicts"])
        runs.log_scores(client, run_id, {"graph": sivf["graph"]})
        client.log_artifact(run_id, str(sivf_path), "sivf")
    for path in figure_paths:
        client.log_artifact(run_id, str(path), "figures")
    client.set_tag(run_id, ATTACHMENTS_TAG, attachments_hash)
