"""Tags that record where a run came from: its process, git commit and DVC experiment."""

import os
import socket
from contextlib import suppress
from pathlib import Path

import psutil

from srcg.core.git import run_git

PROCESS_TAG = "srcg.process"


def is_dvc_experiment() -> bool:
    """Return True in a stage of `dvc exp run`, in the workspace or in a copy."""
    return "DVC_EXP_BASELINE_REV" in os.environ


def get_origin_tags() -> dict[str, str]:
    tags = {
        "mlflow.source.name": "srcg",
        "mlflow.source.git.commit": run_git(Path.cwd(), "rev-parse", "HEAD"),
        "dvc.experiment": os.environ.get("DVC_EXP_NAME"),
        PROCESS_TAG: identify_process(os.getpid()),
    }
    return {name: value for name, value in tags.items() if value}


def identify_process(pid: int) -> str:
    """Return "HOST PID START_TIME", or "" if the process has exited. The start time detects a reused `pid`."""
    with suppress(psutil.Error):
        process = psutil.Process(pid)
        if process.status() != psutil.STATUS_ZOMBIE:
            return f"{socket.gethostname()} {pid} {process.create_time() - psutil.boot_time():.1f}"
    return ""


def has_process_exited(identifier: str) -> bool:
    """Return True if `identifier`, from `identify_process`, names a process of this host that has exited."""
    return identifier.startswith(f"{socket.gethostname()} ") and identifier != identify_process(
        int(identifier.split()[1])
    )
