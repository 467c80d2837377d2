"""Collect every run's scores.

reports/metrics.json is `{section: {name: entry}}`. An entry is the run's own metrics.json with its `key` and
`data_hash`, with SIVF's `verdicts` for SRCG, and with `best_possible` for RefNet on the synthetic thoughts.
reports/scores/ and reports/curves/ hold a small file for each run, which is the shape that DVC shows well.
"""

from pathlib import Path
from typing import Any

from srcg.core.files import read_json, write_json
from srcg.core.paths import ALL_METRICS, SRCG_SECTIONS, get_model_directory, get_sivf_path, list_runs, read_entry
from srcg.tasks.reporting.overview import select_headline_scores
from srcg.tasks.thoughts.settings import SyntheticThoughts
from srcg.tasks.training.model_directory import HISTORY, METRICS, read_description


def run() -> None:
    all_metrics: dict[str, dict[str, Any]] = {}
    for section, name in list_runs():
        entry = all_metrics.setdefault(section, {})[name] = _build_entry(section, name)
        write_json(Path("reports/scores", f"{section}-{name}.json"), select_headline_scores(entry))
        history = read_json(get_model_directory(section, name) / HISTORY)
        curve = [{field: row[field] for field in ("epoch", "validation_loss")} for row in history]
        write_json(Path("reports/curves", f"{section}-{name}.json"), curve)
    write_json(ALL_METRICS, all_metrics)


def _build_entry(section: str, name: str) -> dict[str, Any]:
    directory = get_model_directory(section, name)
    description = read_description(directory)
    entry = {"key": description["key"], "data_hash": description["data_hash"], **read_json(directory / METRICS)}
    if section in SRCG_SECTIONS:
        entry["verdicts"] = read_json(get_sivf_path(section, name))["verdicts"]
    if section == "refnet":
        from srcg.tasks.refnet.ceiling import compute_best_possible_scores

        entry["best_possible"] = compute_best_possible_scores(
            directory, read_entry(SyntheticThoughts, "synthetic_thoughts")
        )
    return entry
