"""`python -m srcg stage NAME ARGS`: the steps that every stage shares, around `run(*ARGS)` of the module NAME."""

import os
import sys
from importlib import import_module
from pathlib import Path

import psutil

from srcg.core.ownership import MANIFEST, is_owned, record_files
from srcg.core.paths import FINGERPRINTS
from srcg.core.processes import exit_with_parent
from srcg.tasks.stages.fork_server import continue_in_worker
from srcg.tasks.stages.raw_data import restrict_permissions

# DVC does not empty these `persist` outputs, because they may also hold users' files.
REPORT_DIRECTORIES = {"evaluate": ("curves", "scores"), "figures": ("figures",), "report": ("tables",)}
# What each training run imports inside a function. The fork server imports it once for all runs.
LAZY_IMPORTS = {"train_srcg": ("sklearn.linear_model",), "train_refnet": ("pandas", "scipy.optimize")}


def run_stage(name: str, *arguments: str) -> None:
    if "DVC_STAGE" in os.environ:
        name, *worker_arguments = _attach_to_run(name, *arguments)
        arguments = tuple(worker_arguments)
    restrict_permissions()
    directories = [Path("reports", directory) for directory in REPORT_DIRECTORIES.get(name, ())]
    for directory in directories:
        directory.mkdir(parents=True, exist_ok=True)
    previous_times = _get_modification_times(directories)
    import_module(f"srcg.tasks.stages.{name}").run(*arguments)
    _remove_obsolete_files(directories, previous_times)
    if name == "publish" and "DVC_EXP_BASELINE_REV" in os.environ:
        # An experiment never moves `champion`. If it is kept, the next plain run must find this stage stale.
        (FINGERPRINTS / name).unlink()
        (FINGERPRINTS / name).write_text("experiment\n")


def _attach_to_run(name: str, *arguments: str) -> list[str]:
    """Tie the stage to the process that runs the pipeline, and return the command line to execute in this process.

    A stage that outlived a killed run would never be recorded, and would conflict with the next run.
    """
    ancestors = (process.pid for process in psutil.Process().parents() if not process.name().endswith("sh"))
    parent_pid = next(ancestors, os.getppid())
    if sys.platform != "linux" or name in ("environment", "fingerprint") or not FINGERPRINTS.exists():
        exit_with_parent(parent_pid)
        return [name, *arguments]
    module_names = [f"srcg.tasks.stages.{name}", *LAZY_IMPORTS.get(name, ())]
    return continue_in_worker([name, *arguments], module_names, parent_pid, key=FINGERPRINTS.stat().st_mtime_ns)


def _get_modification_times(directories: list[Path]) -> dict[Path, int]:
    paths = (path for directory in directories for path in directory.glob("*"))
    return {path: path.stat().st_mtime_ns for path in paths if path.is_file() and path.name != MANIFEST}


def _remove_obsolete_files(directories: list[Path], previous_times: dict[Path, int]) -> None:
    """Delete the files that an earlier run of the stage wrote and this run did not, and record this run's files."""
    current_times = _get_modification_times(directories)
    written = [path for path, time in current_times.items() if previous_times.get(path) != time]
    for path in filter(is_owned, current_times.keys() - written):
        path.unlink()
    record_files(written)
