"""The model directories and sweeps that `srcg plot` is given, and their figures and tables."""

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from srcg.core.errors import UserError
from srcg.core.files import read_json
from srcg.core.ownership import MODEL_INDEX
from srcg.tasks.reporting.figures import catalogue
from srcg.tasks.reporting.figures.curves import Series
from srcg.tasks.reporting.figures.export import NamedFigure
from srcg.tasks.reporting.report import run_tables, study_tables
from srcg.tasks.reporting.report.cells import Table

SWEEP_SUMMARY = "summary.json"


@dataclass
class PlotInputs:
    models: list[catalogue.SavedModel] = field(default_factory=list)
    arms: dict[str, Any] = field(default_factory=dict)
    comparisons: list[dict[str, Any]] = field(default_factory=list)
    series: dict[str, Series] = field(default_factory=dict)  # by source

    def list_figures(self) -> list[NamedFigure]:
        """With several models, the name of a figure that shows only one starts with that model's label."""
        figures = [*catalogue.list_curve_figures(self.series), *catalogue.list_arm_figures(self.arms)]
        for model in self.models:
            model_figures = catalogue.list_model_figures(model)
            figures += (
                catalogue.add_prefix(_to_file_stem(model.label), model_figures) if self.models[1:] else model_figures
            )
        return figures

    def build_tables(self) -> dict[str, Table]:
        srcg, refnet = (
            {model.label: model.metrics for model in self.models if model.description["kind"] == kind}
            for kind in ("srcg", "refnet")
        )
        return study_tables.build_study_tables(self.arms) | {
            "arms": study_tables.build_score_table(self.arms),
            "comparisons": study_tables.build_comparison_table(self.comparisons),
            "baselines": run_tables.build_baseline_table(srcg),
            "refnet": run_tables.build_refnet_table(refnet),
        }


def read_inputs(paths: Sequence[Path]) -> PlotInputs:
    inputs, labels = PlotInputs(), _label_paths(paths)
    for path, label in labels.items():
        if (path / MODEL_INDEX).exists():
            inputs.models.append(model := catalogue.SavedModel(path, label))
            inputs.series[model.source] = model.series
        else:
            sweep = _read_sweep(path, f"{label}: " if len(labels) > 1 else "")
            inputs.arms |= sweep.arms
            inputs.series |= sweep.series
            inputs.comparisons += sweep.comparisons
    return inputs


def _read_sweep(directory: Path, prefix: str) -> PlotInputs:
    """Read a sweep's summary, with `prefix` on the name of each arm."""
    if not (path := directory / SWEEP_SUMMARY).is_file():
        problem = f"has neither {MODEL_INDEX} nor {SWEEP_SUMMARY}" if directory.exists() else "no such directory"
        raise UserError(f"{directory}: {problem}; expected a model directory or a sweep's directory")
    try:
        summary = read_json(path)
        arms = {prefix + name: arm for name, arm in summary["arms"].items()}
        comparisons = [row | {"arm": prefix + row["arm"]} for row in summary.get("comparisons", [])]
        sweep = PlotInputs([], arms, comparisons, catalogue.build_arm_curves(arms))
        sweep.build_tables()  # reads the remaining fields
    except (KeyError, TypeError, AttributeError, ValueError) as error:
        problem = f"it has no field {error}" if isinstance(error, KeyError) else str(error)
        raise UserError(f"{path}: not a sweep's summary: {problem}") from None
    if not arms:
        raise UserError(f"{path}: arms: the sweep has no finished run")
    return sweep


def _label_paths(paths: Iterable[Path]) -> dict[Path, str]:
    """Label each distinct directory with the fewest trailing components that give distinct file names."""
    parts = {path: Path(os.path.normpath(path.absolute())).parts for path in {p.resolve(): p for p in paths}.values()}
    for depth in range(1, max(map(len, parts.values())) + 1):
        labels = {path: "/".join(components[-depth:]) for path, components in parts.items()}
        if len({_to_file_stem(label).casefold() for label in labels.values()}) == len(labels):
            return labels
    return {path: f"{index} {path.name}" for index, path in enumerate(parts, 1)}


def _to_file_stem(label: str) -> str:
    return re.sub(r"[^\w=-]+", "-", label)
