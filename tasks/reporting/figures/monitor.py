"""RefNet as a monitor: the AUC at each step, the alarm, and the scores of the next action."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from srcg.tasks.reporting.figures import layout
from srcg.tasks.reporting.figures.curves import REFERENCE_LINE
from srcg.tasks.reporting.figures.layout import PanelGrid
from srcg.tasks.reporting.figures.style import GREY, LIGHT_GREY, get_series_style
from srcg.tasks.reporting.results import MODEL_LABELS

MAX_ACTIONS = 20
ALARM_TITLES = {
    "false_alarm_rate": "False alarms",
    "failures_caught": "Failures caught",
    "steps_saved_per_failure": "Steps saved",
}
COLUMNS = ["score", "label", "value", "low", "high"]


def tabulate_auc(monitor: Mapping[str, Any]) -> pd.DataFrame:
    rows = [
        (row["step"], row["runs"], row["failures"], *_describe_score(name, row[name]))
        for row in monitor["auc_by_step"]
        for name in monitor["alarm"]
    ]
    return pd.DataFrame(rows, columns=["step", "runs", "failures", *COLUMNS[1:]])


def tabulate_alarms(monitor: Mapping[str, Any]) -> pd.DataFrame:
    rows = [
        (title, *_describe_score(name, scores[key]))
        for key, title in ALARM_TITLES.items()
        for name, scores in monitor["alarm"].items()
        if scores
    ]
    return pd.DataFrame(rows, columns=COLUMNS)


def tabulate_action_models(actions: Mapping[str, Any]) -> pd.DataFrame:
    rows = [("Log loss", *_describe_score(name, score)) for name, score in actions["log_loss"].items()]
    for k in (k for k in ("1", "3") if k in actions["top_k_accuracy"]["refnet"]):
        scores = actions["top_k_accuracy"].items()
        rows += [(f"Top-{k} accuracy", *_describe_score(name, {"value": top[k]})) for name, top in scores]
    return pd.DataFrame(rows, columns=COLUMNS)


def tabulate_actions(actions: Mapping[str, Any]) -> pd.DataFrame:
    """Return the scores of the most frequent actions, each labelled with its number of examples."""
    frequent = sorted((row for row in actions["by_action"] if row["count"]), key=lambda row: -row["count"])
    rows = [
        (title, f"{row['action']} ({row['count']:,})", np.float64(row[key]), np.nan, np.nan)
        for key, title in {"precision": "Precision", "recall": "Recall", "log_loss": "Log loss"}.items()
        for row in frequent[:MAX_ACTIONS]
    ]
    return pd.DataFrame(rows, columns=COLUMNS)


def draw_auc(table: pd.DataFrame) -> Figure:
    grid = PanelGrid(2, layout.count_columns(2, 14))
    legend: list[Any] = []
    auc_axes, count_axes = grid.panels
    for index, (label, rows) in enumerate(table.groupby("label", sort=False)):
        style: dict[str, Any] = get_series_style(index) | {"markevery": 1 + len(rows) // 15}
        auc_axes.fill_between(rows["step"], rows["low"], rows["high"], color=style["color"], alpha=0.18, linewidth=0)
        legend += auc_axes.plot(rows["step"], rows["value"], label=label, **style)
    counts = table.drop_duplicates("step")
    legend += [
        count_axes.bar(counts["step"], counts["failures"], color=GREY, label="runs that fail"),
        count_axes.bar(
            counts["step"],
            counts["runs"] - counts["failures"],
            bottom=counts["failures"],
            color=LIGHT_GREY,
            label="runs that succeed",
        ),
    ]
    auc_axes.set_title("Outcome AUC, with 95% intervals")
    count_axes.set_title("Runs still going")
    for axes in grid.panels:
        layout.set_tick_count(axes.xaxis, 5, integer=True)
        layout.set_tick_count(axes.yaxis, 5, integer=axes is count_axes)
    grid.share_x_axis("Step")
    return grid.finish(legend)


def draw_bars(table: pd.DataFrame, false_alarm_setting: float | None = None) -> Figure:
    """Draw a panel for each score, with a bar for each label and its interval where it has one."""
    labels = [layout.fit_text(label, layout.get_figure_width() * 0.35) for label in table["label"].unique()]
    panels = table.groupby("score", sort=False)
    grid = PanelGrid(len(panels), layout.count_columns(len(panels), 8, max(map(layout.measure_text, labels)) + 1))
    for index, (axes, (title, rows)) in enumerate(zip(grid.panels, panels, strict=True)):
        _draw_panel(axes, str(title), rows, [] if index % grid.column_count else labels)
    legend = []
    if false_alarm_setting is not None:
        legend = [grid.panels[0].axvline(false_alarm_setting, label="false-alarm setting", **REFERENCE_LINE)]
    return grid.finish(legend, height=len(labels) * layout.get_line_height("ytick.labelsize") + 0.5)


def _draw_panel(axes: Axes, title: str, rows: pd.DataFrame, labels: Sequence[str]) -> None:
    positions, is_baseline = np.arange(len(rows)), rows["label"].isin(MODEL_LABELS.values())
    axes.barh(
        positions, rows["value"].fillna(0), 0.7, color=np.where(is_baseline, LIGHT_GREY, get_series_style(0)["color"])
    )
    axes.hlines(positions, rows["low"], rows["high"], color="black", linewidth=0.8)
    axes.set(title=title, ylim=(len(rows) - 0.4, -0.6))
    axes.set_yticks(range(len(labels)), labels)
    axes.tick_params(axis="y", length=0)
    layout.set_tick_count(axes.xaxis, 3)


def _describe_score(name: str, score: Mapping[str, Any]) -> tuple[Any, ...]:
    label = "RefNet" if name == "refnet" else MODEL_LABELS.get(name, name)
    return label, np.float64(score["value"]), *(score.get("interval") or (np.nan, np.nan))
