"""A grid of panels that re-flows to the figure's width.

Lengths are in ems of the style's font. Margins come from font metrics, because matplotlib's layout engines draw a
figure once more for each format.
"""

from collections.abc import Sequence
from functools import cache
from typing import Any, Literal

import numpy as np
from matplotlib import rcParams
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.image import AxesImage
from matplotlib.textpath import text_to_path
from matplotlib.ticker import FixedLocator, MaxNLocator
from matplotlib.transforms import offset_copy

from srcg.tasks.reporting.figures.style import GREY

SizeKey = Literal["xtick.labelsize", "ytick.labelsize", "axes.titlesize", "axes.labelsize", "legend.fontsize"]
LINE_HEIGHT, GAP, COLOUR_BAR_WIDTH = 1.3, 0.6, 3.8


def get_figure_width() -> float:
    return rcParams["figure.figsize"][0] * 72 / rcParams["font.size"]


def measure_text(text: str, size_key: SizeKey = "ytick.labelsize") -> float:
    """Return the width of `text` at the font size `rcParams[size_key]`."""
    return _measure_points(text, FontProperties(size=rcParams[size_key])) / rcParams["font.size"] if text else 0


def get_line_height(size_key: SizeKey) -> float:
    return LINE_HEIGHT * FontProperties(size=rcParams[size_key]).get_size() / rcParams["font.size"]


def normalise_text(text: str) -> str:
    """Collapse whitespace and control characters, which fonts and XML cannot hold."""
    return " ".join("".join(char if char >= " " else " " for char in text).split())


def fit_text(text: str, max_width: float, size_key: SizeKey = "ytick.labelsize") -> str:
    """Replace the middle of `text` with an ellipsis until it fits `max_width`."""
    fitted = text = normalise_text(text)
    length = len(text)
    while length > 2 and (width := measure_text(fitted, size_key)) > max_width:
        length = max(2, min(length - 1, int(length * max_width / width)))
        fitted = f"{text[: length - length // 2]}…{text[-(length // 2) :]}"
    return fitted


def format_tick(value: float, _position: Any = None) -> str:
    if value and not 1e-4 <= abs(value) < 1e6:
        return (
            np.format_float_scientific(value, 5, trim="-", exp_digits=1).replace("+", "").replace("-", "\N{MINUS SIGN}")
        )
    return f"{value:z,.6g}".replace("-", "\N{MINUS SIGN}")


def set_tick_count(axis: Axis, count: int, integer: bool = False) -> None:
    axis.set_major_locator(MaxNLocator(count, integer=integer, min_n_ticks=1 if integer else 2, steps=[1, 2, 5, 10]))


def mark_empty(axes: Axes, reason: str) -> None:
    axes.set_yticks([])
    axes.text(0.5, 0.5, reason, transform=axes.transAxes, ha="center", va="center", color=GREY, size="small")


def count_columns(panel_count: int, min_width: float, reserved_width: float = 0) -> int:
    """Return the fewest columns that need no more rows than the widest grid that fits."""
    max_columns = max(1, int((get_figure_width() - reserved_width) // min_width))
    return -(-panel_count // -(-panel_count // max_columns))


class PanelGrid:
    """Draw on `panels`, which are in row order, and then call `finish`."""

    def __init__(self, panel_count: int, column_count: int) -> None:
        self.figure, self.column_count = Figure(), column_count
        self.panels = [self.figure.add_axes((0, 0, 1, 1)) for _ in range(panel_count)]
        self._colour_bar: tuple[Axes, AxesImage, str] | None = None

    def share_x_axis(self, label: str) -> None:
        """Keep x tick labels and `label` only on the lowest panel of each column."""
        for axes in self.panels[: -self.column_count]:
            axes.tick_params(labelbottom=False)
        for axes in self.panels[-self.column_count :]:
            axes.set_xlabel(label)

    def add_colour_bar(self, axes: Axes, image: AxesImage, title: str) -> None:
        """`axes` must be in the last column."""
        self._colour_bar = axes, image, title

    def finish(
        self, legend: Sequence[Artist] = (), aspect: float = 0.7, height: float = 0, max_width: float = 99
    ) -> Figure:
        """Position everything. A panel's height is `height`, or else its width times `aspect`."""
        columns, figure_width = self.column_count, get_figure_width()
        right_margin = COLOUR_BAR_WIDTH if self._colour_bar else 1
        margins = np.array([self._measure_margins(axes) for axes in self.panels])  # left, bottom
        lefts = [margins[column::columns, 0].max() + GAP * bool(column) for column in range(columns)]
        bottoms = [margins[start : start + columns, 1].max() for start in range(0, len(margins), columns)]
        width = float(np.clip((figure_width - sum(lefts) - right_margin) / columns, 1, max_width))
        height, title_height = height or width * aspect, get_line_height("axes.titlesize") + 0.3
        indent = max(0, figure_width - sum(lefts) - right_margin - width * columns) / 2
        rows_height = np.cumsum([title_height + height + bottom for bottom in bottoms])
        figure_height = rows_height[-1] + self._add_legend(legend)
        self.figure.set_figheight(figure_height * rcParams["font.size"] / 72)
        for index, axes in enumerate(self.panels):
            row, column = divmod(index, columns)
            x, y = indent + sum(lefts[: column + 1]) + width * column, rows_height[-1] - rows_height[row] + bottoms[row]
            axes.set_position((x / figure_width, y / figure_height, width / figure_width, height / figure_height))
            # Fixed label positions spare matplotlib from measuring the tick labels at each draw.
            label_height = get_line_height("axes.labelsize")
            axes.yaxis.set_label_coords(
                0, 0.5, self._offset(axes, label_height - lefts[column] + GAP * bool(column), 0)
            )
            axes.xaxis.set_label_coords(0.5, 0, self._offset(axes, 0, label_height + 0.2 - margins[index, 1]))
            if title := axes.get_title(rcParams["axes.titlelocation"]):
                axes.set_title(fit_text(title, width, "axes.titlesize"))
        if self._colour_bar:
            axes, image, title = self._colour_bar
            bar = axes.inset_axes((1 + 0.4 / width, 0, 0.6 / width, 1))
            self.figure.colorbar(image, cax=bar, ticks=MaxNLocator(4, steps=[1, 2, 5, 10]))
            bar.set_title(title, size="small", pad=0.55 * rcParams["font.size"])
            _freeze_ticks(bar.yaxis)
        return self.figure

    def _offset(self, axes: Axes, x: float, y: float) -> Any:
        return offset_copy(axes.transAxes, self.figure, x * rcParams["font.size"], y * rcParams["font.size"], "points")

    def _measure_margins(self, axes: Axes) -> tuple[float, float]:
        x_labels, y_labels = (_freeze_ticks(axis) for axis in (axes.xaxis, axes.yaxis))
        left = max(map(measure_text, y_labels)) + GAP if y_labels else 0.25
        bottom = get_line_height("xtick.labelsize") + 0.3 if x_labels else 0.3
        if x_labels and axes.xaxis.get_tick_params().get("rotation"):
            bottom = max(measure_text(label, "xtick.labelsize") for label in x_labels) + GAP + 0.2
        label_height = get_line_height("axes.labelsize")
        return left + label_height * bool(axes.get_ylabel()), bottom + label_height * bool(axes.get_xlabel())

    def _add_legend(self, handles: Sequence[Artist]) -> float:
        """Add a legend above the panels, in as many columns as fit, and return its height."""
        if not handles:
            return 0
        scale, max_width = get_line_height("legend.fontsize") / LINE_HEIGHT, get_figure_width()
        labels = [fit_text(str(handle.get_label()), max_width - 4 * scale, "legend.fontsize") for handle in handles]
        widths = [measure_text(label, "legend.fontsize") + 3.6 * scale for label in labels]
        columns = max(
            count
            for count in range(1, len(labels) + 1)
            if count == 1 or sum(part.max() for part in np.array_split(widths, count)) < max_width
        )
        rows = -(-len(labels) // columns)
        spacing: dict[str, Any] = {"handlelength": 2.2, "handletextpad": 0.4, "columnspacing": 1, "labelspacing": 0.25}
        self.figure.legend(
            handles,
            labels,
            loc="upper center",
            ncols=-(-len(labels) // rows),
            borderaxespad=0,
            borderpad=0.2,
            **spacing,
        )
        return rows * LINE_HEIGHT * scale + 0.4


def _freeze_ticks(axis: Axis) -> list[str]:
    """Fix the ticks of `axis`, so that no draw computes them again. Return the visible labels."""
    if isinstance(locator := axis.get_major_locator(), FixedLocator):
        labels = axis.get_major_formatter().format_ticks(list(locator()))
    else:
        low, high = sorted(axis.get_view_interval())
        ticks = [tick for tick in locator() if low <= tick <= high]
        axis.set_ticks(ticks, labels := [format_tick(tick) for tick in ticks])
    params = axis.get_tick_params()
    axis.set_visible(bool(labels or axis.get_label_text()))
    return labels if params.get("labelbottom", params.get("labelleft", True)) else []


@cache
def _measure_points(text: str, font: FontProperties) -> float:
    return text_to_path.get_text_width_height_descent(text, font, ismath=False)[0]
