"""RefNet's predictions on the test examples, and its attention maps."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from srcg.tasks.reporting.figures import layout
from srcg.tasks.reporting.figures.curves import HEADS, REFERENCE_LINE
from srcg.tasks.reporting.figures.layout import PanelGrid
from srcg.tasks.reporting.figures.style import get_series_style

MAX_POINTS, MAX_ACTIONS = 2000, 20
Predictions = Mapping[str, tuple[np.ndarray, np.ndarray]]  # by head: true and predicted values, NaN where missing


def count_confusions(
    true: Sequence[str], predicted: Sequence[str], actions: Sequence[str]
) -> tuple[np.ndarray, list[str]]:
    """Return counts by true (row) and predicted action, and their labels. Beyond MAX_ACTIONS the rarest are pooled."""
    indices = {action: index for index, action in enumerate(actions)}
    rows, columns = (np.array([indices[action] for action in values], int) for values in (true, predicted))
    labels, positions = list(actions), np.arange(len(actions))
    if len(actions) > MAX_ACTIONS:
        frequent = np.sort(np.argsort(-np.bincount(rows, minlength=len(actions)), kind="stable")[: MAX_ACTIONS - 1])
        labels = [*(actions[index] for index in frequent.tolist()), f"({len(actions) - len(frequent)} others)"]
        positions[:] = len(frequent)
        positions[frequent] = np.arange(len(frequent))
    counts = np.zeros((len(labels), len(labels)), int)
    np.add.at(counts, (positions[rows], positions[columns]), 1)
    return counts, labels


def tabulate_confusions(counts: np.ndarray, actions: Sequence[str]) -> pd.DataFrame:
    rows = [(actions[row], actions[column], count) for (row, column), count in np.ndenumerate(counts)]
    return pd.DataFrame(rows, columns=["true", "predicted", "count"])


def tabulate_predictions(predictions: Predictions) -> pd.DataFrame:
    frames = [pd.DataFrame({"head": head, "true": pair[0], "predicted": pair[1]}) for head, pair in predictions.items()]
    return pd.concat(frames).dropna()


def draw_confusion(counts: np.ndarray, actions: Sequence[str]) -> Figure:
    grid, fractions = PanelGrid(1, 1), counts / counts.sum(1, keepdims=True).clip(1)
    (axes,), label_width = grid.panels, min(11, layout.get_figure_width() / 4 + 1)
    image = axes.imshow(fractions, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    cell_width = min(3, (layout.get_figure_width() - label_width - 7) / len(actions))
    numbers = [str(index + 1) for index in range(len(actions))]
    labels = [
        f"{layout.fit_text(action, label_width)}  {number}" for action, number in zip(actions, numbers, strict=True)
    ]
    step = 1 if cell_width > 1 else 2
    axes.set_yticks(range(len(actions)), labels)
    axes.set_xticks(range(0, len(actions), step), numbers[::step])
    axes.set(xlabel="Predicted action", ylabel="True action")
    if layout.measure_text(str(counts.max())) < cell_width - 0.2:
        for row, column in np.argwhere(counts).tolist():
            colour = "white" if fractions[row, column] > 0.55 else "black"
            axes.text(column, row, counts[row, column], ha="center", va="center_baseline", color=colour, size="small")
    grid.add_colour_bar(axes, image, "share")
    side = max(8, cell_width * len(actions))
    return grid.finish(height=max(side, 0.9 * len(actions)), max_width=side)


def draw_predictions(predictions: Predictions) -> Figure:
    grid, legend = PanelGrid(len(predictions), layout.count_columns(len(predictions), 12)), []
    for axes, (head, (true, predicted)) in zip(grid.panels, predictions.items(), strict=True):
        axes.set_title(HEADS[head])
        layout.set_tick_count(axes.xaxis, 4)
        layout.set_tick_count(axes.yaxis, 4, integer=head == "quality")
        if not (is_labelled := np.isfinite(true + predicted)).any():
            layout.mark_empty(axes, "no labels")
            axes.set_xticks([])
        elif head == "quality":
            legend = _draw_histograms(axes, true[is_labelled], predicted[is_labelled])
        else:
            _draw_scatter(axes, true[is_labelled], predicted[is_labelled])
    return grid.finish(legend, aspect=1, max_width=12)


def draw_attention(maps: np.ndarray, labels: Sequence[str], edges: np.ndarray) -> Figure:
    """Draw a panel for each layer and head of `maps`, on one colour scale, with a dot on each of `edges`."""
    layer_count, head_count, length, _ = maps.shape
    label_width = min(9, layout.get_figure_width() / 4)
    columns = layout.count_columns(head_count, 6.5, label_width + 6)
    side = min(16, (layout.get_figure_width() - label_width - 6) / columns - 0.7)
    grid = PanelGrid(layer_count * head_count, columns)
    y_ticks, x_ticks = (range(length - 1, -1, -max(1, int(np.ceil(length * pitch / side)))) for pitch in (0.85, 1.7))
    dot: dict[str, Any] = {"marker": ".", "linestyle": "", "color": "#d55e00"}
    for index, (axes, (layer, head)) in enumerate(zip(grid.panels, np.ndindex(layer_count, head_count), strict=True)):
        image = axes.imshow(maps[layer, head], cmap="Blues", vmin=0, vmax=maps.max(), aspect="auto")
        axes.plot(edges[:, 1], edges[:, 0], **dot)
        axes.set(title=f"Layer {layer + 1}, head {head + 1}", yticks=[])
        axes.spines[:].set_visible(True)
        axes.set_xticks(x_ticks, [labels[tick].split()[0] for tick in x_ticks])
        if index % columns == 0:
            axes.set_yticks(y_ticks, [layout.fit_text(labels[tick], label_width) for tick in y_ticks])
            axes.set_ylabel("Query")
    grid.share_x_axis("Key")
    grid.add_colour_bar(grid.panels[columns - 1], image, "share")
    return grid.finish([Line2D([], [], label="edge", **dot)] if len(edges) else [], aspect=1, max_width=16)


def _draw_scatter(axes: Axes, true: np.ndarray, predicted: np.ndarray) -> None:
    sample = np.random.default_rng(0).permutation(len(true))[:MAX_POINTS]
    bounds = [min(true.min(), predicted.min()), max(true.max(), predicted.max())]
    axes.plot(bounds, bounds, **REFERENCE_LINE)
    axes.plot(true[sample], predicted[sample], "o", color=get_series_style(0)["color"], alpha=0.45, ms=2.2, mew=0)
    axes.set(xlabel="True" + f" ({len(sample):,} of {len(true):,})" * (len(sample) < len(true)), ylabel="Predicted")


def _draw_histograms(axes: Axes, true: np.ndarray, predicted: np.ndarray) -> list[Patch]:
    """Quality is binary, so each class gets a histogram: one filled, one outlined."""
    high, low = (np.histogram(predicted[mask], 20, (0, 1)) for mask in (true >= 0.5, true < 0.5))
    axes.set(xlabel="Predicted probability", ylabel="Examples", xlim=(0, 1))
    return [
        axes.stairs(*high, fill=True, color=get_series_style(1)["color"], alpha=0.7, label="high quality"),
        axes.stairs(*low, color=get_series_style(0)["color"], linewidth=1, label="low quality"),
    ]
