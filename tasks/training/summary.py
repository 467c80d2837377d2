"""The summary printed after training: how the data was read, the test scores, and the output directory."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from srcg.core.files import read_json
from srcg.models.sivf.verdicts import judge_learning_from_metrics
from srcg.tasks.training.model_directory import DESCRIPTION, METRICS


def format_table(rows: Sequence[Sequence[Any]]) -> str:
    cells = [
        ["-" if cell is None else f"{cell:.4g}" if isinstance(cell, float) else str(cell) for cell in row]
        for row in rows
    ]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def format_verdicts(verdicts: Sequence[Mapping[str, str]]) -> str:
    return format_table([[verdict["claim"], verdict["verdict"], verdict["evidence"]] for verdict in verdicts])


def format_training_summary(directory: Path) -> str:
    metrics, description = read_json(directory / METRICS), read_json(directory / DESCRIPTION)
    model = {"srcg": "SRCG", "refnet": "RefNet"}[description["kind"]]
    score_rows = {f"{model}, level {level}": scores for level, scores in metrics.get("levels", {}).items()}
    score_rows = (score_rows or {model: metrics["test"]}) | metrics.get("baselines", {})
    score_rows |= {f"{model}, {target}": scores for target, scores in metrics.get("targets", {}).items()}
    names = [name for name, value in metrics["test"].items() if isinstance(value, int | float | None)]
    rows = [
        [label, *("undefined" if scores.get(name, 0) is None else scores.get(name) for name in names)]
        for label, scores in score_rows.items()
    ]
    sections = [
        "\n".join(metrics.get("data", {}).get("notes", [])),
        format_table([["Test scores", *names], *rows]),
        format_verdicts(judge_learning_from_metrics(metrics)),
    ]
    if "wiring" in metrics:
        sections.append(
            format_table([["Hidden pairs", *(cell for item in metrics["wiring"].items() for cell in item)]])
        )
    elif description.get("interactions"):
        pairs = (" x ".join(pair["columns"]) for pair in description["interactions"][:5])
        sections.append(f"Strongest interactions: {'; '.join(pairs)}")
    return "\n\n".join([*filter(None, sections), f"Results: {directory}"])
