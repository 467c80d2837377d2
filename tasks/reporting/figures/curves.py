"""Measures by epoch, for overlaid runs or arms: SIVF's trends, the training phases, recovery and learning curves."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import LogLocator, NullLocator

from srcg.models.sivf.phases import compute_phase_epochs
from srcg.tasks.reporting.figures.layout import PanelGrid, count_columns, mark_empty, set_tick_count
from srcg.tasks.reporting.figures.style import GREY, SHADING, get_series_style

# Each figure's panels: the measure, and its title.
TRENDS = {
    "reward": "Reward",
    "task_loss": "Squared error",
    "entropy": "Weight entropy (nats)",
    "motif_reuse": "Motif reuse",
    "edges": "Edges",
    "efficiency": "Reward per edge",
}
PHASES = {measure: TRENDS[measure] for measure in ("reward", "edges", "entropy", "efficiency")}
RECOVERY = {"recall": "Recall", "precision": "Precision", "task_loss": TRENDS["task_loss"]}
HEADS = {"valence": "Valence", "smd": "SMD", "quality": "Quality", "next_action": "Next action"}
LEARNING = {"train_loss": "Total loss"} | {f"train_{head}_loss": f"{title} loss" for head, title in HEADS.items()}
VALIDATION_MEASURES = {"task_loss": "validation_loss"} | {key: key.replace("train", "validation") for key in LEARNING}

VALIDATION_LINE: dict[str, Any] = {"linestyle": (0, (1, 1)), "linewidth": 0.9}
REFERENCE_LINE: dict[str, Any] = {"color": GREY, "linestyle": "-", "linewidth": 0.6}
NUMERALS = "I", "II", "III", "IV"


class Level(NamedTuple):
    epochs: range
    constant_reward: float | None = None


class Series(NamedTuple):
    """One run, or one arm of a sweep."""

    label: str
    frame: pd.DataFrame  # indexed by epoch; a column for each measure, and over seeds MEASURE_min and MEASURE_max
    levels: Sequence[Level] = ()
    updates_per_epoch: int | None = None
    best_epoch: int | None = None


def tabulate_curves(series: Sequence[Series], panels: Mapping[str, str]) -> pd.DataFrame:
    """Return the numbers that `panels` show, with a row for each series and epoch."""
    measures = [*panels, *(VALIDATION_MEASURES[key] for key in panels if key in VALIDATION_MEASURES)]
    columns, frames = [measure + suffix for measure in measures for suffix in ("", "_min", "_max")], []
    for one in series:
        frame = one.frame.filter(["level", *columns]).reset_index()
        frame.insert(0, "series", one.label)
        if panels == RECOVERY and one.updates_per_epoch:
            frame.insert(2, "update", frame["epoch"] * one.updates_per_epoch)
        if panels == PHASES:
            phases = compute_phase_epochs(len(frame))
            frame.insert(2, "phase", frame["epoch"].map({epoch: name for name in phases for epoch in phases[name]}))
        if panels == TRENDS:
            rewards = {epoch: level.constant_reward for level in one.levels for epoch in level.epochs}
            frame["constant_reward"] = frame["epoch"].map(rewards)
        frames.append(frame)
    return pd.concat(frames)


def draw_trends(series: Sequence[Series]) -> Figure:
    grid, axes_by_measure, legend = _draw_curves(series, TRENDS, "undefined\nwithout edges")
    levels = _get_common_levels(series)
    letter = "P" if "recall" in series[0].frame else "L"  # the phases of `rewiring`, or a curriculum's levels
    _mark_spans(grid, {f"{letter}{number}": level.epochs for number, level in enumerate(levels, 1)})
    rewards = np.array([[level.constant_reward for level in one.levels] for one in series] if levels else [], float)
    # Series on different tasks have no common reference.
    if "reward" in axes_by_measure and rewards.size and np.ptp(rewards, axis=0).max() < 0.05:
        for level in levels:
            bounds = [level.epochs.start - 0.5, level.epochs.stop - 0.5]
            axes_by_measure["reward"].plot(bounds, np.full(2, level.constant_reward), **REFERENCE_LINE)
        legend.append(Line2D([], [], label="constant predictor", **REFERENCE_LINE))
    _clip_outliers(axes_by_measure)
    return grid.finish(legend, height=7.5)


def draw_phases(series: Sequence[Series]) -> Figure:
    """Mark the four published training phases. All of `series` must have the same number of epochs."""
    grid, axes_by_measure, legend = _draw_curves(series, PHASES, "undefined\nwithout edges")
    phases = compute_phase_epochs(len(series[0].frame))
    _mark_spans(grid, dict(zip(NUMERALS, phases.values(), strict=True)))
    for index, (numeral, name) in enumerate(zip(NUMERALS, phases, strict=True)):
        legend.append(Patch(fc=SHADING if index % 2 else "none", ec=GREY, linewidth=0.4, label=f"{numeral}: {name}"))
    _clip_outliers(axes_by_measure)
    return grid.finish(legend, height=7.5)


def draw_recovery(series: Sequence[Series]) -> Figure:
    """Draw recall, precision and error by update, with a span for each set of hidden pairs."""
    by_update = all(one.updates_per_epoch for one in series)
    grid, axes_by_measure, legend = _draw_curves(series, RECOVERY, "undefined\nwithout edges", by_update, columns=1)
    for measure in {"recall", "precision"} & set(axes_by_measure):
        axes_by_measure[measure].set(ylim=(-0.05, 1.3), yticks=[0, 0.5, 1], yticklabels=["0", "0.5", "1"])
    scales = {(one.updates_per_epoch or 1) if by_update else 1 for one in series}
    if len(scales) == 1:
        spans = {f"phase {number}": level.epochs for number, level in enumerate(_get_common_levels(series), 1)}
        scale = scales.pop()
        # An epoch's values are plotted at its last update, which is also where a phase ends.
        _mark_spans(grid, spans, scale, offset=1 if by_update else 0.5)
    return grid.finish(legend, height=5.5)


def draw_learning(series: Sequence[Series]) -> Figure:
    grid, axes_by_measure, legend = _draw_curves(series, LEARNING, "no labels")
    if len(series) == 1 and (best_epoch := series[0].best_epoch):
        for axes in axes_by_measure.values():
            axes.axvline(best_epoch, **REFERENCE_LINE)
        legend.append(Line2D([], [], label=f"saved: epoch {best_epoch}", **REFERENCE_LINE))
    return grid.finish(legend, height=7.5)


def _draw_curves(
    series: Sequence[Series], panels: Mapping[str, str], empty_reason: str, by_update: bool = False, columns: int = 0
) -> tuple[PanelGrid, dict[str, Axes], list[Artist]]:
    """Return the grid, its panels that have values, and the legend's handles."""
    panels = {key: title for key, title in panels.items() if any(key in one.frame for one in series)}
    grid = PanelGrid(len(panels), columns or count_columns(len(panels), 12))
    scales = [(one.updates_per_epoch or 1) if by_update else 1 for one in series]
    styles = [_select_line_style(index, len(series), len(one.frame)) for index, one in enumerate(series)]
    x_max = max((one.frame.index[-1] + 0.5) * scale for one, scale in zip(series, scales, strict=True))
    axes_by_measure, has_validation = {}, False
    for axes, (measure, title) in zip(grid.panels, panels.items(), strict=True):
        axes.set_title(title)
        axes.set_xlim(0 if by_update else 0.5, x_max)
        set_tick_count(axes.xaxis, 7 if columns == 1 else 5, integer=True)
        set_tick_count(axes.yaxis, 4, integer=measure == "edges")
        for one, scale, style in zip(series, scales, styles, strict=True):
            frame, x = one.frame, one.frame.index.to_numpy() * scale
            if measure in frame and frame[measure].notna().any():
                axes_by_measure[measure] = axes
                axes.plot(x, frame[measure].to_numpy(), **style)
                if f"{measure}_min" in frame:
                    bounds = (frame[f"{measure}_{bound}"].to_numpy() for bound in ("min", "max"))
                    axes.fill_between(x, *bounds, color=style["color"], alpha=0.2, linewidth=0)
                if (key := VALIDATION_MEASURES.get(measure)) in frame:
                    has_validation, marker = True, "x" if len(frame) == 1 else ""
                    axes.plot(x, frame[key].to_numpy(), color=style["color"], marker=marker, **VALIDATION_LINE)
        if measure not in axes_by_measure:
            mark_empty(axes, empty_reason)
        elif measure == "edges":
            max_edges = max(1, axes.dataLim.y1)
            axes.set_ylim(-0.03 * max_edges, 1.22 * max_edges)
        elif measure in VALIDATION_MEASURES and 0 < axes.dataLim.y0 < axes.dataLim.y1 / 100:
            axes.set_yscale("log")
            axes.yaxis.set(major_locator=LogLocator(numticks=5), minor_locator=NullLocator())
    grid.share_x_axis("Update" if by_update else "Epoch")
    labels = [one.label for one in series] if len(series) > 1 else ["training"] * has_validation
    legend: list[Artist] = [Line2D([], [], label=label, **style) for label, style in zip(labels, styles, strict=False)]
    if has_validation:
        legend.append(
            Line2D(
                [], [], color="black" if len(series) > 1 else styles[0]["color"], label="validation", **VALIDATION_LINE
            )
        )
    return grid, axes_by_measure, legend


def _select_line_style(index: int, series_count: int, epoch_count: int) -> dict[str, Any]:
    """Short curves get a marker on each epoch. Overlaid ones get a few, staggered between the series."""
    style, step = get_series_style(index), epoch_count // 4
    if epoch_count < 8:
        return style
    return style | ({"markevery": (step * index // series_count, step)} if series_count > 2 else {"marker": ""})


def _get_common_levels(series: Sequence[Series]) -> Sequence[Level]:
    return series[0].levels if len({tuple(level.epochs for level in one.levels) for one in series}) == 1 else ()


def _mark_spans(grid: PanelGrid, spans: Mapping[str, range], scale: int = 1, offset: float = 0.5) -> None:
    """Shade alternate spans of epochs in each panel, and label them in the top row."""
    for panel_index, axes in enumerate(grid.panels if len(spans) > 1 else ()):
        for index, (label, epochs) in enumerate(spans.items()):
            left, right = (epochs.start - offset) * scale, (epochs.stop - offset) * scale
            if index % 2:
                axes.axvspan(left, right, color=SHADING, linewidth=0, zorder=0)
            if panel_index < grid.column_count:
                axes.set_ymargin(0.22)
                position = axes.get_xaxis_transform()
                axes.text(
                    (left + right) / 2, 0.98, label, transform=position, ha="center", va="top", size="small", c=GREY
                )


def _clip_outliers(axes_by_measure: Mapping[str, Axes]) -> None:
    """The reward has no lower bound, so one unstable epoch would flatten the rest of its curve."""
    for axes in (axes_by_measure[key] for key in ("reward", "efficiency") if key in axes_by_measure):
        values = np.concatenate([np.asarray(line.get_ydata(), float) for line in axes.lines])
        minimum, maximum = axes.dataLim.intervaly
        if maximum > 0 and minimum < 2 * (limit := min(-maximum, np.nanpercentile(values, 10))):
            axes.set_ylim(limit, maximum + 0.22 * (maximum - limit))
            note = f"min. {minimum:.3g}".replace("-", "\N{MINUS SIGN}")
            axes.text(0.99, 0.03, note, transform=axes.transAxes, ha="right", size="small", color=GREY)
