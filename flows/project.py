"""Opening a project for one run at a time, whether that is scheduled, `srcg run` or a plain `dvc repro`."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

import psutil

from srcg.core.errors import UserError
from srcg.core.project import UPGRADE_STEP, is_legacy_project
from srcg.flows.dvc_adapter import DvcException, LockError, Repository, StageGraph
from srcg.tasks.stages.params import read_params
from srcg.tasks.stages.raw_data import RAW, list_unversioned_entries, restrict_permissions, stage_pointers


@contextmanager
def open_project(on_wait: Callable[[str], None]) -> Iterator[StageGraph]:
    """Lock the project in the working directory, version its new raw files, and yield its stage graph."""
    if is_legacy_project(Path.cwd()):
        raise UserError(f"dvc.yaml: this project runs its own copy of srcg. {UPGRADE_STEP}")
    try:
        with closing(Repository()) as repository, _lock_project(repository, on_wait):
            RAW.mkdir(parents=True, exist_ok=True)
            restrict_permissions()
            if entries := list_unversioned_entries(read_params().list_raw_files().values()):
                repository.add_files(entries)
                stage_pointers(entries)
            # The links may lead to another virtual environment, which DVC cannot detect.
            subprocess.run([sys.executable, "-m", "srcg", "stage", "environment"], stderr=subprocess.DEVNULL)
            yield repository.load_graph()
    except DvcException as error:
        raise UserError(str(error)) from None


@contextmanager
def _lock_project(repository: Repository, on_wait: Callable[[str], None]) -> Iterator[None]:
    """Wait for any other run, then hold DVC's lock throughout, which also excludes other DVC commands."""

    def find_running_stage() -> str | None:
        return next(filter(None, map(_describe_process, repository.list_stage_pids() - {os.getpid()})), None)

    previous_holder = None
    while True:
        with ExitStack() as stack:
            if not (holder := find_running_stage()):
                try:
                    stack.enter_context(repository.lock())
                except LockError:
                    holder = _describe_process(repository.get_lock_holder()) or "another process"
                else:
                    if not (holder := find_running_stage()):
                        yield
                        return
        if holder != previous_holder:
            on_wait(f"Waiting: this project is held by {holder}")
            previous_holder = holder
        time.sleep(1)


def _describe_process(pid: int | None) -> str | None:
    with suppress(psutil.Error):
        if pid and (arguments := psutil.Process(pid).cmdline()):  # A zombie has no command line.
            return f"process {pid} ({' '.join(Path(argument).name for argument in arguments)})"
    return None
