"""Figures for any model directory, sweep or training loop. matplotlib is imported on the first call."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from srcg.core.errors import UserError
from srcg.core.files import write_bytes
from srcg.core.ownership import MANIFEST, check_replaceable, record_files

if TYPE_CHECKING:
    import numpy as np

    from srcg.tasks.reporting.figures.export import NamedFigure
    from srcg.tasks.reporting.report.cells import Table

FORMATS, DEFAULT_FORMATS = ("pdf", "png", "svg"), ("pdf", "png")
MIN_WIDTH, MAX_WIDTH = 2.5, 20  # inches


def plot_paths(
    paths: Sequence[Path],
    output_directory: Path,
    formats: Sequence[str] = DEFAULT_FORMATS,
    width: float | None = None,
    style_path: Path | None = None,
) -> list[Path]:
    """Write the figures of `paths`, with their curves overlaid, each figure's numbers as CSV, and LaTeX tables."""
    from srcg.tasks.reporting.inputs import read_inputs

    formats, style = _validate_formats(formats), _load_style(width, style_path)
    inputs = read_inputs(paths)
    return _save_outputs(inputs.list_figures(), inputs.build_tables(), output_directory, formats, style)


def write_figures(source_directory: Path, output_directory: Path) -> list[Path]:
    """Write only the PNG files of one model directory or sweep, for MLflow."""
    from srcg.tasks.reporting.figures.export import save_figure
    from srcg.tasks.reporting.inputs import read_inputs

    figures = read_inputs([source_directory]).list_figures()
    return [path for figure in figures for path in save_figure(figure, output_directory, ["png"])]


def plot_history(
    history: Sequence[Mapping[str, Any]],
    graphs: Mapping[int, "np.ndarray"],
    output_directory: str | Path,
    formats: Sequence[str] = DEFAULT_FORMATS,
    width: float | None = None,
    style_path: Path | None = None,
) -> list[Path]:
    """Write the figures of an `SIVF` tracker's `history` and `graphs`."""
    from srcg.tasks.reporting.figures import catalogue
    from srcg.tasks.reporting.figures.series import build_history_series

    if not history:
        raise UserError("history: has no epochs to draw")
    # A user's own `train_loss` would mark the series as RefNet's.
    rows = [{"task_loss" if key == "train_loss" else key: value for key, value in row.items()} for row in history]
    figures = list(catalogue.list_curve_figures({"SIVF tracker": build_history_series("run", rows)}))
    figures += [catalogue.build_evolution_figure(graphs, "run", ["SIVF tracker"])] if graphs else []
    return _save_outputs(
        figures, {}, Path(output_directory), _validate_formats(formats), _load_style(width, style_path)
    )


def save_attention(
    output: Path, overwrite: bool, compute_attention: Callable[[], tuple["np.ndarray", list[str], "np.ndarray", str]]
) -> None:
    """Draw the maps, token labels, edges and title that `compute_attention` returns, once `output` is checked."""
    import pandas as pd

    from srcg.tasks.reporting.figures.export import NamedFigure, render_figure
    from srcg.tasks.reporting.figures.refnet import draw_attention

    if (file_format := output.suffix.lower().removeprefix(".")) not in FORMATS:
        raise UserError(f"{output}: the figure's name must end in .png, .pdf or .svg")
    if output.exists() and not overwrite:
        raise UserError(f"{output}: the file exists; pass --overwrite to replace it")
    maps, labels, edges, title = compute_attention()
    figure = NamedFigure(output.stem, title, [], partial(draw_attention, maps, labels, edges), pd.DataFrame(), labels)
    write_bytes(output, render_figure(figure, [file_format], _load_style(7, None))[file_format])


def _validate_formats(formats: Sequence[str]) -> list[str]:
    formats = list(dict.fromkeys(name.strip().lower().removeprefix(".") for name in formats))
    for name in formats:
        if name not in FORMATS:
            raise UserError(f"--format: {name!r} is not one of {', '.join(FORMATS)}")
    return [*formats, "csv"]


def _load_style(width: float | None, style_path: Path | None) -> dict[str, Any]:
    from srcg.tasks.reporting.figures.style import DEFAULTS, read_style_file

    style = read_style_file(style_path) if style_path else {}
    source_name = "--width" if width is not None else f"{style_path}: figure.figsize"
    figure_size: Any = (DEFAULTS | style)["figure.figsize"]
    width = float(figure_size[0]) if width is None else width
    if not MIN_WIDTH <= width <= MAX_WIDTH:
        raise UserError(f"{source_name}: expected {MIN_WIDTH} to {MAX_WIDTH} inches, got {width:g}")
    return style | {"figure.figsize": (width, width)}


def _save_outputs(
    figures: Sequence["NamedFigure"],
    tables: Mapping[str, "Table"],
    directory: Path,
    formats: Sequence[str],
    style: Mapping[str, Any],
) -> list[Path]:
    """Check every destination before the first write."""
    from srcg.tasks.reporting.figures.export import save_figure
    from srcg.tasks.reporting.report.latex import format_latex

    if directory.exists() and not directory.is_dir():
        raise UserError(f"{directory}: --output-dir must be a directory")
    latex = {directory / f"{name}.tex": format_latex(table) for name, table in tables.items() if table}
    paths = [*(directory / f"{figure.name}.{file_format}" for figure in figures for file_format in formats), *latex]
    check_replaceable(directory / MANIFEST, *paths)
    for figure in figures:
        record_files(save_figure(figure, directory, formats, style))
    for path, text in latex.items():
        write_bytes(path, text.encode())
        record_files([path])
    return paths
