"""Scores by seed: SRCG against its controls, and the arms of a sweep against each other."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from srcg.tasks.reporting.figures import layout
from srcg.tasks.reporting.figures.style import GREY, LIGHT_GREY, get_series_style

Scores = Mapping[str, Mapping[str, Sequence[float]]]  # by panel title and row label, one value for each seed
MIN_DISPLAYED_SKILL = -0.25  # otherwise one diverged run would flatten all other bars
SEED_MARKER: dict[str, Any] = {"marker": "o", "linestyle": "", "color": GREY, "fillstyle": "none", "mew": 0.5}


def tabulate_scores(scores: Scores, columns: Sequence[str]) -> pd.DataFrame:
    """`columns` names the panel, the row and the value."""
    rows = [(panel, row, value) for panel in scores for row, values in scores[panel].items() for value in values]
    return pd.DataFrame(rows, columns=list(columns))


def draw_controls(skills: Scores) -> Figure:
    """Draw a panel for each task, and highlight its first model."""
    grid, models = _create_grid(skills, min_width=8.5)
    for axes, by_model in zip(grid.panels, skills.values(), strict=True):
        axes.set_xlim(MIN_DISPLAYED_SKILL - 0.05, 1.55)
        axes.set_xticks([0, 0.5, 1], ["0", "0.5", "1"])
        axes.axvline(0, color=GREY, linewidth=0.6)
        rows, means = [models.index(model) for model in by_model], [float(np.mean(v)) for v in by_model.values()]
        colours = [LIGHT_GREY if row else get_series_style(0)["color"] for row in rows]
        axes.barh(rows, np.maximum(means, MIN_DISPLAYED_SKILL), 0.7, color=colours)
        for row, mean, values in zip(rows, means, by_model.values(), strict=True):
            axes.plot(np.maximum(values, MIN_DISPLAYED_SKILL), [row] * len(values), ".", color="black", markersize=2)
            label = (f"{mean:z.3f}" if mean > -10 else f"{mean:.2g}").replace("-", "\N{MINUS SIGN}")
            axes.text(1.55, row, label, ha="right", va="center_baseline", size="small")
    grid.share_x_axis("Test skill")
    return grid.finish(height=len(models) * layout.get_line_height("ytick.labelsize"))


def draw_arms(scores: Scores) -> Figure:
    """Draw a panel for each score, with each arm's seeds, mean and 95% interval."""
    from srcg.models.sivf.intervals import compute_interval  # imports SciPy, which the pipeline's figures do not need

    (grid, arms), colour = _create_grid(scores, min_width=12), get_series_style(0)["color"]
    for axes, by_arm in zip(grid.panels, scores.values(), strict=True):
        layout.set_tick_count(axes.xaxis, 3)
        for arm, values in by_arm.items():
            row, interval = arms.index(arm), compute_interval(values)
            axes.plot(values, [row + 0.2] * len(values), **SEED_MARKER)
            bounds = np.array([interval.low, interval.mean, interval.high], float)
            axes.plot(bounds, [row - 0.1] * 3, "-D", color=colour, markevery=[1])
    legend = [
        Line2D([], [], color=colour, marker="D", label="mean, 95% interval"),
        Line2D([], [], label="seed", **SEED_MARKER),
    ]
    return grid.finish(legend, height=len(arms) * 1.6 + 0.5)


def _create_grid(scores: Scores, min_width: float) -> tuple[layout.PanelGrid, list[str]]:
    """Return a grid with the row labels on its first column, and the rows in order."""
    rows = list(dict.fromkeys(row for panel in scores.values() for row in panel))
    labels = [layout.fit_text(row, layout.get_figure_width() * 0.5) for row in rows]
    label_width = max(map(layout.measure_text, labels))
    grid = layout.PanelGrid(len(scores), layout.count_columns(len(scores), min_width, label_width + 1))
    for index, (axes, title) in enumerate(zip(grid.panels, scores, strict=True)):
        axes.set_title(title)
        tick_labels = [] if index % grid.column_count else labels
        axes.set_yticks(range(len(tick_labels)), tick_labels)
        axes.set_ylim(len(rows) - 0.4, -0.6)
        axes.tick_params(axis="y", length=0)
        axes.spines["left"].set_visible(False)
    return grid, rows
