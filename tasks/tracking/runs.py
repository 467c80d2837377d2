"""Creating MLflow runs, one for each key, and logging to them in batches."""

import html
import re
import time
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import Any

from mlflow import MlflowClient
from mlflow.entities import Metric, Param, Run, RunTag
from slugify import slugify

from srcg.tasks.tracking.origin import PROCESS_TAG, has_process_exited
from srcg.tasks.tracking.run_spec import CODE_TAG, DATA_TAG, PARENT_TAG, RunSpec
from srcg.tasks.tracking.store import get_experiment_id, get_lock
from srcg.tasks.training.output import EpochRecord

KEY_TAG, NAME_TAG, NUMBER_TAG = "srcg.key", "srcg.name", "srcg.number"
EPOCHS_TAG, WEIGHTS_TAG = "srcg.epochs_logged", "srcg.weights_hash"
SWEEP_RUNS_SUFFIX = "-sweep-runs"  # a sweep's children have their own experiment
MAX_VALUE_LENGTH = 5000  # of a parameter or tag
MAX_NAMED_CHANGES = 3
BOOKKEEPING_KEYS = {"epoch", "level", "phase", "learning_rate"}  # in history.json, but not results


def open_run(client: MlflowClient, spec: RunSpec) -> Run:
    """Return the finished run of `spec.key`. If there is none, reopen its unfinished run or create one."""
    experiment_id = get_experiment_id(client, SWEEP_RUNS_SUFFIX if PARENT_TAG in spec.tags else "")
    with get_lock("run", spec.key):
        runs = client.search_runs([experiment_id], f"tags.`{KEY_TAG}` = '{spec.key}'")
        for run in sorted(runs, key=lambda run: run.info.status != "FINISHED"):
            if run.info.status != "FINISHED":
                set_tags(client, run.info.run_id, spec.tags)
                client.update_run(run.info.run_id, "RUNNING")
                log_params(client, run.info.run_id, spec.params)
                return client.get_run(run.info.run_id)
            if spec.tags.get(WEIGHTS_TAG) in (None, run.data.tags.get(WEIGHTS_TAG)):  # weights vary by processor
                return run
        name = re.sub(r'["\\]', "_", spec.name)  # it is quoted in a query
        if parent_run_id := spec.tags.get(PARENT_TAG):
            number, run_name = 1, f"{name} ({client.get_run(parent_run_id).info.run_name})"
        else:
            number, run_name = _name_run(client, experiment_id, name, spec)
        tags = {**spec.tags, KEY_TAG: spec.key, NAME_TAG: name, NUMBER_TAG: str(number)}
        run = client.create_run(experiment_id, spec.start_time, tags, run_name)
        log_params(client, run.info.run_id, spec.params)
        return run


def close_dead_runs(client: MlflowClient) -> None:
    """Mark each RUNNING run as KILLED if its process on this host has exited."""
    for run in client.search_runs([get_experiment_id(client)], "attributes.status = 'RUNNING'"):
        if has_process_exited(run.data.tags.get(PROCESS_TAG, "")):
            client.set_terminated(run.info.run_id, "KILLED")


def log_params(client: MlflowClient, run_id: str, params: Mapping[str, Any]) -> None:
    client.log_batch(run_id, params=[Param(name, str(value)[:MAX_VALUE_LENGTH]) for name, value in params.items()])


def set_tags(client: MlflowClient, run_id: str, tags: Mapping[str, str]) -> None:
    client.log_batch(run_id, tags=[RunTag(name, value[:MAX_VALUE_LENGTH]) for name, value in tags.items()])


def log_epochs(client: MlflowClient, run: Run, history: Sequence[EpochRecord]) -> None:
    """Log the rows of `history` that `run` does not have yet."""
    logged_count = int(run.data.tags.get(EPOCHS_TAG, 0))
    if rows := [row for row in history if row["epoch"] > logged_count]:
        client.log_batch(run.info.run_id, [metric for row in rows for metric in _flatten_metrics(row, row["epoch"])])
        client.set_tag(run.info.run_id, EPOCHS_TAG, rows[-1]["epoch"])


def log_scores(client: MlflowClient, run_id: str, scores: Mapping[str, Any], step: int = 0) -> None:
    """Log the numbers in `scores`, with nested keys joined by `/`."""
    client.log_batch(run_id, list(_flatten_metrics(scores, step)))


def log_verdicts(client: MlflowClient, run_id: str, heading: str, verdicts: Sequence[Mapping[str, Any]]) -> None:
    """Write `heading` (Markdown) and `verdicts` as the description, and each verdict as tags for filtering."""
    tags: dict[str, str] = {}
    lines = [heading, ""]
    for entry in verdicts:
        slug = _slugify_key(entry["claim"])
        tags |= {f"verdict.{slug}": entry["verdict"], f"evidence.{slug}": entry["evidence"]}
        claim, verdict, evidence = (escape_markdown(entry[key]) for key in ("claim", "verdict", "evidence"))
        lines.append(f"- {claim}: **{verdict}** ({evidence})")
    set_tags(client, run_id, tags | {"mlflow.note.content": "\n".join(lines)})


def escape_markdown(text: str) -> str:
    return re.sub(r"[\\`*_\[\]~|]", r"\\\g<0>", html.escape(text, quote=False))


def _name_run(client: MlflowClient, experiment_id: str, name: str, spec: RunSpec) -> tuple[int, str]:
    """Return a new run's number and display name, which lists its differences from the first run called `name`."""
    query = f'tags.`{NAME_TAG}` = "{name}"'
    runs = [
        run
        for order in ("ASC", "DESC")
        for run in client.search_runs([experiment_id], query, max_results=1, order_by=[f"start_time {order}"])
    ]
    if not runs:
        return 1, name
    first, number = runs[0].data, max(int(run.data.tags.get(NUMBER_TAG, 1)) for run in runs) + 1
    changes = [
        f"{key}={str(value)[:30]}"
        for key, value in spec.params.items()
        if first.params.get(key) != str(value)[:MAX_VALUE_LENGTH]
    ]
    if first.tags.get(DATA_TAG) != spec.tags.get(DATA_TAG):
        changes.append(f"data {spec.tags.get(DATA_TAG, '')[:6]}")
    if not changes and first.tags.get(CODE_TAG) != spec.tags.get(CODE_TAG):
        changes.append(f"code {spec.tags.get(CODE_TAG, '')[:6]}")
    if len(changes) > MAX_NAMED_CHANGES:
        changes[MAX_NAMED_CHANGES:] = ["..."]
    return number, f"{name} #{number}" + (f" ({', '.join(changes)})" if changes else "")


def _flatten_metrics(values: Mapping[str, Any], step: int, prefix: str = "") -> Iterator[Metric]:
    for key, value in values.items():
        if isinstance(value, Mapping):
            yield from _flatten_metrics(value, step, f"{prefix}{_slugify_key(key)}/")
        elif isinstance(value, int | float) and prefix + key not in BOOKKEEPING_KEYS:
            yield Metric(prefix + _slugify_key(key), float(value), int(time.time() * 1000), step)


@cache
def _slugify_key(key: str) -> str:
    """MLflow refuses most punctuation in a key, and a score may be named after a user's column."""
    return slugify(key, separator="_", max_length=120, allow_unicode=True) or "_"
