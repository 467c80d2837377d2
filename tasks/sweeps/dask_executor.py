"""Training on Dask workers. Inputs and model directories travel as bytes, so a worker needs no shared disk."""

import sys
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Lock
from typing import Any

from srcg.core.errors import UserError
from srcg.core.files import write_bytes
from srcg.tasks.sweeps.executors import Errors, Executor, WorkerKilledError, retain_freed_memory, train_batch
from srcg.tasks.sweeps.trials import Trial
from srcg.tasks.thoughts.reader import list_source_files
from srcg.tasks.training.model_directory import read_description, write_model_directory

CONNECT_TIMEOUT = 10  # seconds

# Torch's random state is per process, so a worker with several threads must train one batch at a time.
_TRAINING_LOCK = Lock()

Inputs = Mapping[Path, Mapping[str, bytes]]  # for each file or directory, its files by their path from its parent
Result = str | tuple[dict[str, Any], dict[str, bytes]]  # an error message, or a model's description and files


class DaskExecutor(Executor):
    """A Dask scheduler, which reruns the batch of a lost worker. `timeout` is the seconds to wait with no worker."""

    def __init__(self, address: str, worker_count: int | None = None, timeout: float = 60) -> None:
        try:
            import dask
            from distributed import Client
        except ImportError:
            raise UserError('--scheduler needs Dask: install srcg with the extra "dask"') from None
        dask.config.set({"distributed.admin.large-graph-warning-threshold": "1TB"})  # data travels in the task
        self._address, self._worker_count, self._timeout = address, worker_count, timeout
        self._failure: UserError | None = None
        self._is_closed = False
        try:
            self._client = Client(address, timeout=CONNECT_TIMEOUT, set_as_default=False)
        except (OSError, ValueError) as error:
            raise UserError(f"--scheduler: no Dask scheduler answers at {address}: {error}") from None

    def count_workers(self, threads_per_run: int, on_gpu: bool) -> int:
        return self._worker_count or self._wait_for_worker()

    def train_batch(self, trials: Sequence[Trial]) -> Errors:
        paths = {path for trial in trials for path in (trial.data_path, trial.test_path) if path}
        inputs = {
            path: {str(file.relative_to(path.parent)): file.read_bytes() for file in list_source_files(path)}
            for path in paths
        }
        errors = {}
        for trial, result in zip(trials, self.call(_train_on_worker, tuple(trials), inputs), strict=True):
            if isinstance(result, str):
                errors[trial.directory] = result
            elif result[0]["key"] != trial.directory.name:
                errors[trial.directory] = (
                    "the Dask worker has other versions of srcg or its libraries; install the same"
                )
            else:
                write_model_directory(trial.directory, result[0], result[1], sources=[trial.data_path])
        return errors

    def close(self) -> None:
        self._is_closed = True
        self._client.close()

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        from distributed import KilledWorker

        self._wait_for_worker()
        future = self._client.submit(function, *arguments, pure=False)
        while True:
            try:
                return future.result(timeout=1)
            except KilledWorker:
                raise WorkerKilledError from None
            except (TimeoutError, CancelledError):
                self._wait_for_worker()
                if future.done() and future.status != "finished":
                    self._fail("the connection to the scheduler was lost")

    def _wait_for_worker(self) -> int:
        """Return the number of workers. After one failure every call raises at once."""
        deadline, is_reported = time.monotonic() + self._timeout, False
        while not self._failure:
            if self._is_closed:
                raise KeyboardInterrupt
            if self._client.status != "running":
                self._fail("the connection to the scheduler was lost")
            with suppress(OSError, CancelledError):  # `status` reports it next
                if worker_count := len(self._client.nthreads()):
                    return worker_count
            if time.monotonic() > deadline:
                self._fail(f"no worker for {self._timeout:g} s; start one, or raise --worker-timeout")
            if not is_reported:
                print(f"waiting up to {self._timeout:g} s for a worker to join {self._address}", file=sys.stderr)
                is_reported = True
            time.sleep(0.2)
        raise self._failure

    def _fail(self, cause: str) -> None:
        self._failure = self._failure or UserError(f"--scheduler {self._address}: {cause}")
        raise self._failure


def _train_on_worker(trials: Sequence[Trial], inputs: Inputs) -> list[Result]:
    retain_freed_memory()
    with _TRAINING_LOCK, TemporaryDirectory() as temporary_directory:
        copies: dict[Any, Path] = {}
        for index, (path, files) in enumerate(inputs.items()):
            copies[path] = Path(temporary_directory, str(index), path.name)
            for name, content in files.items():
                write_bytes(copies[path].parent / name, content)
        runs_directory = Path(temporary_directory)
        trials = [
            replace(t, runs_directory=runs_directory, data_path=copies[t.data_path], test_path=copies.get(t.test_path))
            for t in trials
        ]
        errors = train_batch(trials)
        return [errors.get(trial.directory) or _read_model_files(trial.directory) for trial in trials]


def _read_model_files(directory: Path) -> Result:
    description = read_description(directory)
    return description, {name: (directory / name).read_bytes() for name in description["files"]}
