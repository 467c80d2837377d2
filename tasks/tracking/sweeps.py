"""A sweep in MLflow: a parent run with the summary and figures, and a child run for each result."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from srcg.core.files import hash_value, read_json
from srcg.tasks.tracking.mirror import FigureRenderer
from srcg.tasks.tracking.origin import get_origin_tags
from srcg.tasks.tracking.pending import complete_pending_runs
from srcg.tasks.tracking.run_spec import KIND_TAG, PARENT_TAG, RunSpec
from srcg.tasks.tracking.store import connect_mlflow, get_experiment_id, is_tracking_enabled, warn_on_error
from srcg.tasks.tracking.view import get_run_list_route

ILLUSTRATED_RUN_COUNT = 6  # drawing a run's figures can take longer than training it
_CONSEQUENCE = "Results are on disk, and the same command completes the record"


@contextmanager
def open_sweep_run(name: str, params: Mapping[str, Any]) -> Iterator[str | None]:
    """Yield the parent run's id, or None if tracking is off or fails. An identical sweep reuses its parent."""
    run_id, status = None, "KILLED"
    if is_tracking_enabled():
        from srcg.tasks.tracking.runs import open_run

        spec = RunSpec(name, hash_value([name, str(params)]), dict(params), get_origin_tags() | {KIND_TAG: "sweep"})
        with warn_on_error(_CONSEQUENCE), connect_mlflow() as client:
            complete_pending_runs(client)
            run_id = open_run(client, spec).info.run_id
    try:
        yield run_id
        status = "FINISHED"
    except Exception:
        status = "FAILED"
        raise
    finally:
        if run_id:
            with warn_on_error(_CONSEQUENCE), connect_mlflow() as client:
                client.set_terminated(run_id, status)


def log_sweep_summary(
    parent_run_id: str,
    directory: Path,
    verdicts: Sequence[Mapping[str, str]],
    figures: Sequence[Path] = (),
    draw_figures: FigureRenderer | None = None,
) -> None:
    """Log the summary and `figures` to the parent, and draw the figures of the runs with the lowest validation loss."""
    from srcg.tasks.tracking import results, runs

    with warn_on_error(_CONSEQUENCE), connect_mlflow() as client:
        experiment_id = get_experiment_id(client, runs.SWEEP_RUNS_SUFFIX)
        query = f"tags.`{PARENT_TAG}` = '{parent_run_id}'"
        heading = f"[Open this sweep's runs]({get_run_list_route(experiment_id, query)})."
        if best_arms := [entry["arm"] for entry in read_json(directory / "summary.json").get("best", [])]:
            heading += runs.escape_markdown(f" Lowest validation loss: {'; '.join(best_arms)}.")
        runs.log_verdicts(client, parent_run_id, heading, verdicts)
        for file_name in ("summary.csv", "summary.json"):
            client.log_artifact(parent_run_id, str(directory / file_name))
        for path in figures:
            client.log_artifact(parent_run_id, str(path), "figures")
        if not draw_figures:
            return
        query += " AND tags.`srcg.role` = 'main'"
        for run in client.search_runs(
            [experiment_id], query, max_results=ILLUSTRATED_RUN_COUNT, order_by=["metrics.validation_loss"]
        ):
            if (model_directory := Path(run.data.tags[results.DIRECTORY_TAG])).is_dir():
                results.attach_figures(client, run.info.run_id, model_directory, draw_figures)
