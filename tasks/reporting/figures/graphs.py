"""Adjacency matrices: a graph's evolution, its weights, and its agreement with the true wiring."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.patches import Patch

from srcg.tasks.reporting.figures import layout
from srcg.tasks.reporting.figures.layout import COLOUR_BAR_WIDTH, PanelGrid
from srcg.tasks.reporting.figures.pooling import downsample_matrix
from srcg.tasks.reporting.figures.style import COLOURS, GREY, LIGHT_GREY

MAX_PIXELS = 160  # the smallest panel's width in a PNG
# Indexed by 2 * is_hidden_pair + has_edge. The colours differ in luminance.
OUTCOMES = {"neither": "white", "spurious edge": LIGHT_GREY, "pair missed": COLOURS[4], "pair found": "#00304d"}


def tabulate_edges(graphs: Mapping[int, np.ndarray], names: Sequence[str] = ()) -> pd.DataFrame:
    """Return a row for each edge of each epoch. Nodes are identified by `names`, or else by their index."""
    stack = np.stack(list(graphs.values()))
    index, source, target = np.nonzero(stack)
    nodes = np.array(names, object) if names else np.arange(stack.shape[1])
    epochs, weights = np.array(list(graphs))[index], stack[index, source, target]
    return pd.DataFrame({"epoch": epochs, "source": nodes[source], "target": nodes[target], "weight": weights})


def tabulate_wiring(A: np.ndarray, pairs: Sequence[Sequence[int]]) -> pd.DataFrame:
    weights, outcomes = _compare_wiring(A, pairs)
    first, second = np.nonzero(np.triu(outcomes))
    labels = np.array(list(OUTCOMES))[outcomes[first, second]]
    return pd.DataFrame({"first": first, "second": second, "magnitude": weights[first, second], "outcome": labels})


def draw_evolution(graphs: Mapping[int, np.ndarray], names: Sequence[str] = ()) -> Figure:
    """Draw each epoch's magnitudes, on one colour scale, above its connections. Narrow figures wrap the epochs."""
    labels = [layout.fit_text(name, 5) for name in names[:20]]
    reserved_width = COLOUR_BAR_WIDTH + 1.4 + max(map(layout.measure_text, labels), default=0)
    columns = layout.count_columns(len(graphs), 5.5, reserved_width)
    side = min(12, (layout.get_figure_width() - reserved_width) / columns - 1)
    grid = PanelGrid(2 * columns * -(-len(graphs) // columns), columns)
    max_magnitude = max(float(np.abs(A).max()) for A in graphs.values()) or 1
    for axes in grid.panels:
        axes.set(xticks=[], yticks=[], visible=False)
    for index, (epoch, A) in enumerate(graphs.items()):
        block, column = divmod(index, columns)
        upper, lower = (grid.panels[(2 * block + row) * columns + column] for row in (0, 1))
        image = _draw_matrix(upper, f"Epoch {epoch}", np.abs(A), vmax=max_magnitude)
        _draw_matrix(lower, f"{np.count_nonzero(A):,} edges", A != 0, cmap="gray", vmax=1)
        if not column:
            upper.set_ylabel("Magnitude")
            lower.set_ylabel("Connected")
        if names and len(names) * 0.8 <= side:
            _label_nodes(upper, labels, x=False, y=not column)
            _label_nodes(lower, labels, x=True, y=not column)
    grid.add_colour_bar(grid.panels[columns - 1], image, "|A|")
    return grid.finish(aspect=1, max_width=12)


def draw_graph(A: np.ndarray, names: Sequence[str] = ()) -> Figure:
    """Draw the signed weights. If not all `names` fit, draw the nodes with the strongest edges."""
    grid, node_count = PanelGrid(1, 1), len(A)
    (axes,), label_width = grid.panels, min(10, layout.get_figure_width() / 4)
    max_nodes = max(
        2, int((layout.get_figure_width() - label_width - 6) / layout.get_line_height("ytick.labelsize") * 1.2)
    )
    if names and node_count > max_nodes:
        strongest = np.sort(np.argsort(-(np.abs(A).sum(0) + np.abs(A).sum(1)), kind="stable")[:max_nodes])
        A, names = A[np.ix_(strongest, strongest)], [names[index] for index in strongest.tolist()]
    limit = float(np.abs(A).max()) or 1
    # The sign is in the hue and the magnitude in the luminance, so greyscale still shows the strong edges.
    image = axes.imshow(A, cmap="RdBu", vmin=-limit, vmax=limit, aspect="auto")
    axes.spines[:].set_visible(True)
    axes.set(xlabel="To node", ylabel="From node")
    axes.set_title(f"Strongest {len(A)} of {node_count} columns" if len(A) < node_count else "")
    for axis in (axes.xaxis, axes.yaxis):
        layout.set_tick_count(axis, 6, integer=True)
    if names:
        _label_nodes(axes, [layout.fit_text(name, label_width) for name in names], x=True, y=True)
    grid.add_colour_bar(axes, image, "A")
    return grid.finish(aspect=1, max_width=max(14, 1.5 * len(A)))


def draw_wiring(A: np.ndarray, pairs: Sequence[Sequence[int]]) -> Figure:
    """Draw the hidden pairs, the graph, and their agreement. An edge in either direction joins a pair."""
    (weights, outcomes), grid = _compare_wiring(A, pairs), PanelGrid(3, 3)
    _draw_matrix(grid.panels[0], "Hidden pairs", outcomes >= 2, cmap="gray", vmax=1)
    _draw_matrix(grid.panels[1], "Agreement", outcomes, cmap=ListedColormap(list(OUTCOMES.values())), vmax=3)
    image = _draw_matrix(grid.panels[2], "Learned graph", weights, vmax=float(weights.max()) or 1)
    grid.add_colour_bar(grid.panels[2], image, "|A|")
    grid.share_x_axis("Input")
    grid.panels[0].set_ylabel("Input")
    counts = np.bincount(np.triu(outcomes).ravel(), minlength=len(OUTCOMES))
    legend = [
        Patch(facecolor=colour, edgecolor=GREY, linewidth=0.4, label=f"{name}: {count}")
        for (name, colour), count in zip(OUTCOMES.items(), counts, strict=True)
    ]
    return grid.finish(legend[:0:-1], aspect=1)


def _compare_wiring(A: np.ndarray, pairs: Sequence[Sequence[int]]) -> tuple[np.ndarray, np.ndarray]:
    """Return the symmetric magnitudes, and each pair's index into OUTCOMES."""
    weights = np.pad(np.maximum(np.abs(A), np.abs(A.T)), (0, max(0, int(np.max(pairs)) + 1 - len(A))))
    is_pair = np.zeros(weights.shape, bool)
    is_pair[tuple(np.transpose(pairs))] = True
    return weights, 2 * (is_pair | is_pair.T) + (weights > 0)


def _draw_matrix(axes: Axes, title: str, values: np.ndarray, **image_options: Any) -> AxesImage:
    axes.set(title=title, xticks=[], yticks=[], visible=True)
    axes.spines[:].set_visible(True)
    return axes.imshow(downsample_matrix(values, MAX_PIXELS), vmin=0, aspect="auto", **image_options)


def _label_nodes(axes: Axes, labels: Sequence[str], x: bool, y: bool) -> None:
    if x:
        axes.set_xticks(range(len(labels)), labels)
        axes.tick_params(axis="x", labelrotation=90)
    if y:
        axes.set_yticks(range(len(labels)), labels)
