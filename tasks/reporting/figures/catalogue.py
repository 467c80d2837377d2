"""Which figures a model directory, a sweep or the study gets, and the numbers in each."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet as pq

from srcg.core.errors import UserError
from srcg.core.files import hash_file, read_json
from srcg.tasks.graph.snapshots import GRAPHS, read_graphs
from srcg.tasks.refnet.scores import PREDICTIONS
from srcg.tasks.reporting import results
from srcg.tasks.reporting.figures import comparisons, curves, graphs, monitor, refnet
from srcg.tasks.reporting.figures.curves import Series
from srcg.tasks.reporting.figures.export import NamedFigure
from srcg.tasks.reporting.figures.series import build_arm_series, build_run_series
from srcg.tasks.training.model_directory import HISTORY, METRICS, read_description

CURVES = {
    "trends": ("SIVF trends", curves.draw_trends, curves.TRENDS),
    "phases": ("Training phases", curves.draw_phases, curves.PHASES),
    "recovery": ("Recovery of the hidden pairs", curves.draw_recovery, curves.RECOVERY),
    "learning": ("Learning curves", curves.draw_learning, curves.LEARNING),
}


class SavedModel:
    """A model directory of either kind, with the files that the figures read checked against their hashes."""

    def __init__(self, directory: Path, label: str) -> None:
        self.directory, self.label, self.description = directory, label, read_description(directory)
        self.source = results.format_run_source(label, self.description)
        history, self.metrics = (read_json(self.get_verified_path(name)) for name in (HISTORY, METRICS))
        self.series = build_run_series(label, history, self.description, self.metrics)

    def get_verified_path(self, name: str) -> Path:
        path = self.directory / name
        if not path.is_file() or hash_file(path) != self.description["files"].get(name):
            raise UserError(f"{path}: damaged: missing, or not the file that model.json describes")
        return path


def list_curve_figures(series_by_source: Mapping[str, Series], is_complete: bool = True) -> Iterator[NamedFigure]:
    """Overlay all series that have a figure's measures. `is_complete` adds the phases, and recovery for fixed pairs."""
    srcg = {source: one for source, one in series_by_source.items() if "train_loss" not in one.frame}
    epoch_counts = {len(one.frame) for one in srcg.values()}
    selections = {
        "trends": srcg,
        "phases": srcg if is_complete and len(epoch_counts) == 1 and min(epoch_counts) >= 4 else {},
        "recovery": {
            source: one
            for source, one in srcg.items()
            if "recall" in one.frame and (is_complete or len(one.levels) > 1)
        },
        "learning": {source: one for source, one in series_by_source.items() if source not in srcg},
    }
    for name, (title, draw, panels) in CURVES.items():
        if series := list(selections[name].values()):
            labels, numbers = [one.label for one in series], curves.tabulate_curves(series, panels)
            title = f"{title}: {', '.join(labels)}"
            yield NamedFigure(
                name, title, list(selections[name]), partial(draw, series), numbers, labels * (len(labels) > 1)
            )


def list_model_figures(model: SavedModel) -> Iterator[NamedFigure]:
    """Yield the figures that cannot be overlaid with another model's."""
    if model.description["kind"] == "srcg":
        yield from _list_graph_figures(model)
        return
    if (model.directory / PREDICTIONS).exists():  # git and the model registry leave this file out
        yield from _list_prediction_figures(model)
    if "monitor" in model.metrics or model.description.get("hashed_text"):
        yield from _list_monitor_figures(model)


def list_arm_figures(arms: results.ArmSummaries) -> Iterator[NamedFigure]:
    """Yield the comparison of the arms, and that of each arm with its controls."""
    sources = {name: results.format_arm_source(name, arm) for name, arm in arms.items()}
    scores = {
        title: by_arm
        for key, title in results.ARM_SCORES.items()
        if (by_arm := {name: arm["scores"][key]["values"] for name, arm in arms.items() if key in arm["scores"]})
    }
    numbers, draw = (
        comparisons.tabulate_scores(scores, ("score", "arm", "value")),
        partial(comparisons.draw_arms, scores),
    )
    if scores:
        yield NamedFigure("arms", "Scores by arm and seed", list(sources.values()), draw, numbers, list(arms))
    if tasks := list(results.list_controlled_tasks(arms)):
        skills = {
            label: {model: of[f"{prefix}skill"]["values"] for model, of in models.items() if model != "constant"}
            for _, label, prefix, models in tasks
        }
        numbers, draw = (
            comparisons.tabulate_scores(skills, ("task", "model", "skill")),
            partial(comparisons.draw_controls, skills),
        )
        task_sources = list(dict.fromkeys(sources[task.arm] for task in tasks))
        yield NamedFigure("controls", "Test skill of SRCG and its controls", task_sources, draw, numbers, list(arms))


def build_arm_curves(arms: results.ArmSummaries) -> dict[str, Series]:
    return {results.format_arm_source(name, arm): build_arm_series(name, arm) for name, arm in arms.items()}


def list_study_figures(arms: results.ArmSummaries) -> Iterator[NamedFigure]:
    """The study's arms are on different tasks, so only those of one task are overlaid."""
    published = {name: arms[name] for name in ("stable", "paper") if name in arms}
    rewiring = {name: arm for name, arm in arms.items() if arm["data"].get("source") == "rewiring"}
    yield from list_curve_figures(build_arm_curves(published))
    yield from (figure for figure in list_curve_figures(build_arm_curves(rewiring)) if figure.name == "recovery")
    yield from (figure for figure in list_arm_figures(arms) if figure.name == "controls")


def build_evolution_figure(
    snapshots: Mapping[int, np.ndarray], label: str, sources: Sequence[str], names: Sequence[str] = ()
) -> NamedFigure:
    """Show the graph at each fifth of the run, as the published figure does."""
    epochs = [epoch for epoch in snapshots if epoch] or list(snapshots)
    fifths = {
        epoch: snapshots[epoch] for epoch in (epochs[max(1, len(epochs) * part // 5) - 1] for part in range(1, 6))
    }
    draw, numbers = partial(graphs.draw_evolution, fifths, names), graphs.tabulate_edges(fifths, names)
    return NamedFigure("evolution", f"Graph evolution: {label}", sources, draw, numbers, names)


def _list_graph_figures(model: SavedModel) -> Iterator[NamedFigure]:
    model.get_verified_path(GRAPHS)
    description, snapshots, sources = model.description, read_graphs(model.directory), [model.source]
    names = _get_node_names(description)
    yield build_evolution_figure(snapshots, model.label, sources, names)
    epoch = description["kept_epoch"] if description["kept_epoch"] in snapshots else max(snapshots)
    A, subject = snapshots[epoch], f"at epoch {epoch}: {model.label}"
    if "wiring" in model.metrics:
        draw, numbers = (
            partial(graphs.draw_wiring, A, description["pairs"]),
            graphs.tabulate_wiring(A, description["pairs"]),
        )
        yield NamedFigure("wiring", f"Wiring {subject}", sources, draw, numbers)
    if names:
        draw, numbers = partial(graphs.draw_graph, A, names), graphs.tabulate_edges({epoch: A}, names)
        yield NamedFigure("graph", f"Edge weights {subject}", sources, draw, numbers, names)


def _get_node_names(description: Mapping[str, Any]) -> list[str]:
    """The local encoder assigns column i to node i modulo the node count. Further nodes are hubs."""
    if description["source"] != "table" or description["settings"]["encoder"] != "local":
        return []
    names, node_count = [column["name"] for column in description["columns"]], description["nodes"]
    return [" + ".join(names[node::node_count]) or f"(hub {node - len(names) + 1})" for node in range(node_count)]


def _list_prediction_figures(model: SavedModel) -> Iterator[NamedFigure]:
    path, sources = model.get_verified_path(PREDICTIONS), [model.source]
    table = pq.ParquetFile(path).read()
    if labelled := table.select(["true_next_action", "predicted_next_action"]).drop_null():
        true, predicted = (column.to_pylist() for column in labelled.columns)
        counts, actions = refnet.count_confusions(true, predicted, model.description["actions"])
        draw, numbers = partial(refnet.draw_confusion, counts, actions), refnet.tabulate_confusions(counts, actions)
        yield NamedFigure("confusion", f"Next action on test examples: {model.label}", sources, draw, numbers, actions)
    heads = {
        head: (table[f"true_{head}"].to_numpy(), table[f"predicted_{head}"].to_numpy())
        for head in ("valence", "smd", "quality")
    }
    if len(numbers := refnet.tabulate_predictions(heads)):
        title, draw = f"Predicted against true values: {model.label}", partial(refnet.draw_predictions, heads)
        yield NamedFigure("predicted", title, sources, draw, numbers, private_paths=[path])


def _list_monitor_figures(model: SavedModel) -> Iterator[NamedFigure]:
    """Draw the pooled out-of-fold scores if there are any, and otherwise those of the test split."""
    metrics, sources = model.metrics.get("cross_validation", model.metrics), [model.source]
    subject = f"{'out of fold' if 'folds' in metrics else 'on the test split'}: {model.label}"
    if scores := metrics.get("monitor"):
        if len(table := monitor.tabulate_auc(scores)):
            yield NamedFigure("steps", f"AUC at each step, {subject}", sources, partial(monitor.draw_auc, table), table)
        if len(table := monitor.tabulate_alarms(scores)):
            draw = partial(monitor.draw_bars, table, scores["false_alarm_setting"])
            yield NamedFigure("alarm", f"Alarm {subject}", sources, draw, table)
    if scores := metrics.get("actions"):
        for name, title, table in (
            ("actions", "Next-action probabilities", monitor.tabulate_action_models(scores)),
            ("tools", "Scores for each action", monitor.tabulate_actions(scores)),
        ):
            draw = partial(monitor.draw_bars, table)
            yield NamedFigure(name, f"{title}, {subject}", sources, draw, table, list(table["label"].unique()))


def add_prefix(prefix: str, figures: Iterable[NamedFigure]) -> list[NamedFigure]:
    return [figure._replace(name=f"{prefix}-{figure.name}") for figure in figures]
