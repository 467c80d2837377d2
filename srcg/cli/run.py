"""`srcg run`."""

import logging
import os
import sys
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Option

from srcg.core.errors import UserError
from srcg.core.git import ensure_repository
from srcg.core.project import UPGRADE_STEP, is_legacy_project, require_project


def enter_project() -> Path:
    """Change to the project's root and return it. A project with its own copy of srcg gets this command instead."""
    os.chdir(project := require_project())
    if is_legacy_project(project):
        if not (project / "srcg/__main__.py").is_file():
            raise UserError("dvc.yaml: it depends on srcg/, which is missing; move dvc.yaml away and run `srcg init .`")
        print(f"note: running this project's own, older copy of srcg. {UPGRADE_STEP}", file=sys.stderr, flush=True)
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(project), os.environ.get("PYTHONPATH")]))
        os.execv(sys.executable, [sys.executable, "-m", "srcg", *sys.argv[1:]])
    return project


def prepare_project() -> None:
    """Enter the project, and refuse invalid settings before any server starts."""
    from srcg.tasks.stages.params import read_params

    project = enter_project()
    read_params()
    ensure_repository(project)


def run(
    jobs: Annotated[int | None, Option(min=1, help="Stages to run at once. By default, one for each core.")] = None,
) -> None:
    """Run the pipeline's stale stages, as a Prefect flow."""
    prepare_project()
    from srcg.flows.project import open_project
    from srcg.tasks.reporting.overview import format_overview

    with open_project(partial(print, file=sys.stderr)) as graph:
        is_up_to_date = graph.is_up_to_date()
        if is_up_to_date and "publish" in graph.dependencies:  # DVC cannot detect a different or emptied MLflow store.
            from srcg.tasks.stages.runner import run_stage

            run_stage("publish")
    message = "Nothing new." if is_up_to_date else _run_flow(jobs)
    print(f"{message}\n\n{format_overview()}")


def _run_flow(jobs: int | None) -> str | None:
    from srcg.flows.server import describe_ui, use_prefect_server

    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")  # Prefect's own log is in its UI.
    logging.raiseExceptions = False  # Otherwise each log record that the server rejects prints a traceback.
    with use_prefect_server() as ui_url:
        from srcg.flows.pipeline import pipeline

        print(describe_ui(ui_url), file=sys.stderr)
        state = pipeline(str(Path.cwd()), jobs, show_progress=True, return_state=True)
    if not state.is_completed():
        raise UserError(state.message)
    return state.message
