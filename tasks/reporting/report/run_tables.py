"""The tables of the pipeline's runs, from their entries in reports/metrics.json."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from srcg.tasks.reporting.report import cells
from srcg.tasks.reporting.report.cells import Cell, Row, Table
from srcg.tasks.reporting.results import MODEL_LABELS, Run

MetricsByRun = Mapping[str, Mapping[str, Any]]
REFNET_SCORES: dict[str, tuple[str, cells.Formatter]] = {
    "action_accuracy": ("Action accuracy ↑", cells.format_percent),
    "action_macro_f1": ("Action macro-F1 ↑", cells.format_score),
    "quality_auc": ("Quality AUC ↑", cells.format_score),
    "valence_mae": ("Valence MAE ↓", cells.format_number),
    "smd_mae": ("SMD MAE ↓", cells.format_number),
}


def replace_model_keys(verdict: str) -> str:
    """Replace the baseline keys in a RefNet verdict with their labels."""
    return re.sub(r"\w+_\w+", lambda match: MODEL_LABELS.get(match[0], match[0]), verdict)


def build_pipeline_tables(runs: Sequence[Run]) -> dict[str, Table]:
    """Return each table by the stem of its file. Each run on the user's data has tables of its own."""
    graph_metrics = {run.label: run.metrics for run in runs if run.is_srcg}
    tables = {"run-verdicts": build_verdict_table(graph_metrics), "baselines": build_baseline_table(graph_metrics)}
    for name, group in group_refnet_runs(runs).items():
        metrics = {run.name: run.metrics for run in group}
        tables |= {name: build_refnet_table(metrics), f"{name}-verdicts": build_verdict_table(metrics)}
    for run in runs:
        if run.section == "tables":
            tables[f"{run.label}-interactions"] = build_interaction_table(run.description["interactions"])
    return tables


def group_refnet_runs(runs: Sequence[Run]) -> dict[str, list[Run]]:
    """Group the runs by their data: the synthetic thoughts, or one of the user's files."""
    groups = defaultdict(list)
    for run in runs:
        if not run.is_srcg:
            groups["refnet" if run.section == "refnet" else run.label].append(run)
    return groups


def build_verdict_table(runs: MetricsByRun) -> Table:
    rows = [
        ["" if index else name, row["claim"], Cell(verdict=replace_model_keys(row["verdict"])), row["evidence"]]
        for name, metrics in runs.items()
        for index, row in enumerate(metrics["verdicts"])
    ]
    return Table(["Run", "Question", "Verdict", "Evidence"], rows)


def build_baseline_table(runs: MetricsByRun) -> Table:
    """Compare SRCG runs with their baselines, with one row for each level."""
    tasks = {}
    for name, metrics in runs.items():
        for level, scores in metrics.get("levels", {"": metrics["test"]}).items():
            baselines = metrics["level_baselines"][level] if level else metrics["baselines"]
            tasks[f"{name}, level {level}" if level else name] = {"SRCG": scores, **baselines}
    models, rows = ["SRCG", *(key for key in MODEL_LABELS if any(key in task for task in tasks.values()))], []
    for task, scores in tasks.items():
        key, label, formatter = cells.select_primary_score("accuracy" in scores["SRCG"])
        rows.append([task, label, *(formatter(scores.get(model, {}).get(key)) for model in models)])
    return Table(["Run", "Score", *(MODEL_LABELS.get(model, model) for model in models)], rows)


def build_refnet_table(runs: MetricsByRun) -> Table:
    """List runs, baselines and the best possible scores. A baseline that is equal in all runs gets one row."""
    rows: list[Row] = []
    baselines: dict[str, dict[str, list[Cell]]] = defaultdict(dict)
    for name, metrics in runs.items():
        rows.append([f"RefNet {name}", *_format_refnet_scores(metrics["test"], metrics["intervals"]["refnet"])])
        for key, scores in metrics["baselines"].items():
            baselines[MODEL_LABELS.get(key, key)][name] = _format_refnet_scores(scores, metrics["intervals"][key])
        if "best_possible" in metrics:
            baselines["best possible"][name] = _format_refnet_scores(metrics["best_possible"], {})
    for label, cells_by_run in baselines.items():
        first, *others = cells_by_run.values()
        if all(row == first for row in others):
            rows.append([label, *first])
        else:
            rows += [[f"{label}, as for {name}", *row] for name, row in cells_by_run.items()]
    return Table(["Model", *(label for label, _ in REFNET_SCORES.values())], rows)


def build_interaction_table(interactions: Sequence[Mapping[str, Any]]) -> Table:
    rows = [[*pair["columns"], cells.format_number(pair["z"])] for pair in interactions]
    return Table(["Column", "With", "Evidence (z)"], rows)


def _format_refnet_scores(scores: Mapping[str, Any], intervals: Mapping[str, Any]) -> list[Cell]:
    return [
        Cell(formatter(scores[key]), cells.format_interval(intervals.get(key), formatter))
        for key, (_, formatter) in REFNET_SCORES.items()
    ]
