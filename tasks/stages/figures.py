"""Draw the figures of the study and of every run, as PNG and PDF, with their numbers as CSV."""

import multiprocessing
import os
import sys
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial

from srcg.core.files import write_json
from srcg.core.processes import exit_with_parent
from srcg.tasks.reporting.figures import catalogue
from srcg.tasks.reporting.figures.export import NamedFigure, save_figure
from srcg.tasks.reporting.results import FIGURES, SOURCES, read_runs, read_study_summary

MAX_WORKERS = 4


def run() -> None:
    figures, save = list_figures(), partial(save_figure, directory=FIGURES, formats=("png", "pdf", "csv"))
    # Workers pay off only if they inherit the imports, and fork is unsafe on macOS.
    worker_count = min(MAX_WORKERS, len(os.sched_getaffinity(0))) if sys.platform == "linux" else 1
    # The first figure loads matplotlib's backends and fonts for all workers.
    serial_count = 1 if worker_count > 1 else len(figures)
    for figure in figures[:serial_count]:
        save(figure)
    if figures[serial_count:]:
        context = multiprocessing.get_context("fork")
        with (
            warnings.catch_warnings(),
            ProcessPoolExecutor(worker_count, context, exit_with_parent, (os.getpid(),)) as pool,
        ):
            warnings.filterwarnings("ignore", ".* is multi-threaded")  # Arrow's idle thread pool, which handles fork
            list(pool.map(save, figures[serial_count:]))
    write_json(SOURCES, {figure.name: figure.sources for figure in figures})


def list_figures() -> list[NamedFigure]:
    figures = catalogue.add_prefix("study", catalogue.list_study_figures(read_study_summary().get("arms", {})))
    for pipeline_run in read_runs():
        model = catalogue.SavedModel(pipeline_run.directory, pipeline_run.label)
        # The published phases describe the preset `paper`. `srcg plot` draws them for any run.
        is_published = model.description["settings"]["preset"] == "paper"
        curves = catalogue.list_curve_figures({model.source: model.series}, is_published)
        figures += catalogue.add_prefix(model.label, [*curves, *catalogue.list_model_figures(model)])
    return figures
