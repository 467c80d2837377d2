"""Mirroring training into MLflow. The files are authoritative, so a tracking error never stops a training."""

import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from importlib import import_module
from pathlib import Path
from threading import Event, Thread

from srcg.core.errors import describe_error
from srcg.tasks.tracking.origin import is_dvc_experiment
from srcg.tasks.tracking.pending import PendingRun, complete_pending_runs
from srcg.tasks.tracking.run_spec import PARENT_TAG, RunSpec
from srcg.tasks.tracking.store import connect_mlflow, is_tracking_enabled, warn_on_error
from srcg.tasks.training.identity import RunIdentity
from srcg.tasks.training.output import EpochRecord, OutputConfig

# Takes a model directory and an output directory, and returns the image files that it wrote.
type FigureRenderer = Callable[[Path, Path], Sequence[Path]]

LIVE_DELAY = 5.0  # seconds of training before MLflow is imported for live metrics
FLUSH_INTERVAL = 2.0  # seconds between batches of live metrics
# Waits on a pipe from the training process. A line dismisses it; end of file means that the process was killed.
WATCHDOG = ["sh", "-c", 'read _ || exec "$0" -m srcg.tasks.tracking.pending', sys.executable]


def create_tracked_output(
    directory: Path,
    overwrite: bool,
    name: str | None = None,
    servable: bool = True,
    data_path: Path | None = None,
    draw_figures: FigureRenderer | None = None,
) -> OutputConfig:
    """Return an output that is mirrored into MLflow, inside a project or if MLFLOW_TRACKING_URI is set.

    With `servable`, the finished run is recorded at once, with a pyfunc model. Without it, `publish` does both.
    """
    if not is_tracking_enabled():
        return OutputConfig(directory, overwrite)
    resolved = directory.resolve()
    pending = PendingRun(RunSpec(name or resolved.name, key=""), str(resolved), servable)
    pending.data_path = str(data_path.resolve()) if data_path else None
    return OutputConfig(directory, overwrite, MlflowCallback(pending, draw_figures))


def record_finished_run(directory: Path, parent_run_id: str, name: str, is_control: bool = False) -> str | None:
    """Record a sweep's model directory, unless it has a run. Return the run's id, or None after a warning."""
    from srcg.tasks.tracking import results

    with warn_on_error(), connect_mlflow() as client:
        spec = results.read_run_spec(directory, name)
        spec.tags |= {PARENT_TAG: parent_run_id, "srcg.role": "control" if is_control else "main"}
        return results.record_model_directory(client, directory, spec)
    return None


class MlflowCallback:
    """Logs one training's epochs from a background thread, and then its outcome."""

    def __init__(self, pending: PendingRun, draw_figures: FigureRenderer | None) -> None:
        self._pending, self._draw_figures = pending, draw_figures
        self._history: list[EpochRecord] = []
        self._watchdog: subprocess.Popen[bytes] | None = None
        self._thread: Thread | None = None
        self._stop = Event()
        self._live_time = float("inf")

    def started(self, identity: RunIdentity, history: list[EpochRecord]) -> None:
        self._history, self._live_time = list(history), time.monotonic() + LIVE_DELAY
        self._pending.spec = RunSpec.from_identity(self._pending.spec.name, identity)
        self._pending.spec.start_time = int(time.time() * 1000)
        with warn_on_error():
            self._pending.save()
            # In its own session, so that it survives a signal to the training's process group.
            self._watchdog = subprocess.Popen(
                WATCHDOG,
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )

    def epoch_ended(self, row: EpochRecord) -> None:
        self._history.append(row)
        if not self._thread and time.monotonic() >= self._live_time:
            import_module("srcg.tasks.tracking.runs")  # here, because two threads' circular imports can deadlock
            self._thread = Thread(target=self._log_live_metrics, daemon=True)
            self._thread.start()

    def finished(self, directory: Path) -> None:
        self._save_status("FINISHED")
        # A short stage leaves its run to `publish`. An experiment's copy may be deleted before any `publish` runs.
        self._close(record=bool(self._pending.servable or self._thread or is_dvc_experiment()))

    def failed(self, error: BaseException) -> None:
        if not self._pending.spec.key:  # the training did not start
            return
        self._pending.history = self._history
        if isinstance(error, Exception):
            self._pending.error = describe_error(error) or type(error).__name__
            self._save_status("FAILED")
            self._close(record=True)
        else:  # Ctrl-C must not wait for MLflow, so the watchdog records it
            self._save_status("KILLED")
            if self._watchdog and self._watchdog.stdin:
                self._watchdog.stdin.close()

    def _log_live_metrics(self) -> None:
        from srcg.tasks.tracking import runs

        with warn_on_error("Training continues without live metrics"), connect_mlflow() as client:
            run = runs.open_run(client, self._pending.spec)
            while run.info.status != "FINISHED":  # a repeated training already has its run
                runs.log_epochs(client, run, list(self._history))
                if self._stop.wait(FLUSH_INTERVAL):
                    return
                run = client.get_run(run.info.run_id)

    def _save_status(self, status: str) -> None:
        self._stop.set()
        self._pending.status, self._pending.spec.end_time = status, int(time.time() * 1000)
        with warn_on_error():
            self._pending.save()

    def _close(self, record: bool) -> None:
        if self._thread:
            self._thread.join()
        if record:
            from srcg.tasks.tracking.results import attach_figures

            with warn_on_error(), connect_mlflow() as client:
                if (run_id := self._pending.complete(client)) and self._draw_figures:
                    attach_figures(client, run_id, Path(self._pending.directory), self._draw_figures)
                complete_pending_runs(client)
        if self._watchdog:
            self._watchdog.communicate(b"\n")
