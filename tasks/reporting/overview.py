"""A summary of the pipeline's results: the text that `srcg run` prints, and the verdicts for Prefect and MLflow."""

from pathlib import Path
from typing import Any

from srcg.core.paths import ALL_METRICS
from srcg.tasks.reporting.results import FIGURES, REPORT, read_all_metrics, read_study_summary
from srcg.tasks.training.summary import format_table

HEADLINES = "r2", "rmse", "accuracy", "reward", "edges", "action_macro_f1", "quality_auc", "valence_mae", "smd_mae"
OUTPUT_PATHS = {"Report": str(REPORT), "Figures": f"{FIGURES}/", "Scores": str(ALL_METRICS), "Models": "outputs/"}


def select_headline_scores(metrics: dict[str, Any]) -> dict[str, float]:
    scores = metrics["test"] | metrics.get("sivf", {})
    return {name: scores[name] for name in HEADLINES if scores.get(name) is not None}


def list_verdicts() -> list[dict[str, str]]:
    """Return each run's verdicts, followed by the study's."""
    verdicts = {label: metrics.get("verdicts", []) for label, metrics in _read_metrics_by_label().items()}
    for name, arm in read_study_summary().get("arms", {}).items():
        verdicts[f"study {name}{' (stale)' if arm['stale'] else ''}"] = arm["verdicts"] + arm["claims"]
    fields = "claim", "verdict", "evidence"
    return [{"run": run, **{key: row[key] for key in fields}} for run, rows in verdicts.items() for row in rows]


def format_overview() -> str:
    rows = [["Run", "Test scores"]]
    for label, metrics in _read_metrics_by_label().items():
        rows.append([label, "  ".join(f"{key} {value:.4g}" for key, value in select_headline_scores(metrics).items())])
    paths = [[label, path] for label, path in OUTPUT_PATHS.items() if Path(path).exists()]
    return f"{format_table(rows)}\n\n{format_table([*paths, ['Records', 'srcg ui, srcg ui --prefect']])}"


def _read_metrics_by_label() -> dict[str, dict[str, Any]]:
    return {f"{section}-{name}": run for section, runs in read_all_metrics().items() for name, run in runs.items()}
