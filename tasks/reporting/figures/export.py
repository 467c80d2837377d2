"""Writing a figure in each format, with its numbers as CSV. The same input gives the same bytes."""

import io
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
from matplotlib.figure import Figure

from srcg.core.files import write_bytes
from srcg.tasks.reporting.figures.layout import normalise_text
from srcg.tasks.reporting.figures.style import use_style
from srcg.tasks.tables.writer import write_csv


class NamedFigure(NamedTuple):
    name: str  # the stem of its files
    title: str
    sources: Sequence[str]  # the keys and data hashes of its runs
    draw: Callable[[], Figure]
    numbers: pd.DataFrame
    labels: Sequence[str] = ()  # users' text on the canvas, which the fonts must cover
    private_paths: Sequence[Path] = ()  # files with users' records; the outputs get no wider permissions


def render_figure(
    figure: NamedFigure, formats: Sequence[str], style: Mapping[str, Any] | None = None
) -> dict[str, bytes]:
    """Return the file content for each of `formats`: png, pdf, svg or csv."""
    title, description = normalise_text(figure.title), "\n".join(map(normalise_text, figure.sources))
    options: dict[str, dict[str, Any]] = {
        "png": {
            "metadata": {"Title": title, "Description": description, "Software": None},
            "pil_kwargs": {"compress_level": 3},
        },
        "pdf": {"metadata": {"Title": title, "Subject": description, "CreationDate": None}},
        "svg": {"metadata": {"Title": title, "Description": description, "Date": None}},
    }
    contents = {}
    with use_style(style, "".join(figure.labels)):
        canvas = figure.draw()
        for file_format in formats:
            if file_format == "csv":
                write_csv(figure.numbers, text := io.StringIO())
                contents[file_format] = text.getvalue().encode()
            else:
                canvas.savefig(buffer := io.BytesIO(), format=file_format, **options[file_format])
                contents[file_format] = buffer.getvalue()
    return contents


def save_figure(
    figure: NamedFigure, directory: Path, formats: Sequence[str], style: Mapping[str, Any] | None = None
) -> list[Path]:
    paths = {file_format: directory / f"{figure.name}.{file_format}" for file_format in formats}
    for file_format, content in render_figure(figure, formats, style).items():
        write_bytes(paths[file_format], content, figure.private_paths)
    return list(paths.values())
