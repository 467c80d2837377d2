"""`srcg plot`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def plot(
    paths: Annotated[list[Path], Argument(help="Model directories or sweep directories. Their curves are overlaid.")],
    output_dir: Annotated[Path, Option(help="The directory for the figures and their CSV files.")],
    formats: Annotated[str, Option("--format", metavar="pdf,png,svg", help="The file formats.")] = "pdf,png",
    width: Annotated[float | None, Option(metavar="INCHES", help="The printed width. By default 5.5.")] = None,
    style: Annotated[Path | None, Option(metavar="FILE.mplstyle", help="A matplotlib style file.")] = None,
) -> None:
    """Draw print-ready figures of models and sweeps."""
    from srcg.tasks.reporting.plot import plot_paths

    print(*plot_paths(paths, output_dir, formats.split(","), width, style), sep="\n")
