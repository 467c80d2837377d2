"""Executors train a batch of trials: in this process, or in worker processes on this machine."""

import ctypes
import multiprocessing
import os
import platform
import signal
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import suppress
from multiprocessing import forkserver
from pathlib import Path
from typing import Any

from joblib import cpu_count

from srcg.core.errors import UserError, describe_error
from srcg.core.processes import exit_with_parent
from srcg.tasks.graph.batching import TrainingRequest
from srcg.tasks.sweeps.trials import Trial
from srcg.tasks.training.output import OutputConfig

Errors = dict[Path, str]  # the message of each failed trial, by its directory


class WorkerKilledError(Exception):
    """The process that trained a batch died."""


def format_error(error: Exception) -> str:
    return describe_error(error) if isinstance(error, UserError | OSError) else repr(error)


def detect_gpu() -> bool:
    import torch

    return torch.cuda.is_available()


def describe_hardware() -> str:
    import torch

    capabilities = torch.cpu.get_capabilities() if hasattr(torch.cpu, "get_capabilities") else {}
    cpu = f"{cpu_count()} cores of {capabilities.get('cpu_name') or platform.machine()}"
    return f"{torch.cuda.get_device_name()} and {cpu}" if detect_gpu() else cpu


def retain_freed_memory() -> None:
    """Stop glibc from unmapping each step's buffers, as it does above 32 MB and under a Dask nanny's settings."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_max = -1, -4  # mallopt's parameters
        libc = ctypes.CDLL(None)
        libc.mallopt(mmap_max, 0)
        libc.mallopt(trim_threshold, 256 << 20)


def train_batch(trials: Sequence[Trial]) -> Errors:
    """Train SRCG trials together, or one RefNet trial, in this process."""
    outputs = [OutputConfig(trial.directory, overwrite=True, quiet=True) for trial in trials]
    if trials[0].is_refnet:
        from srcg.tasks.refnet.train import train_model

        train_model(trials[0].settings, trials[0].data_path, outputs[0], trials[0].test_path)
        return {}
    from srcg.tasks.graph.train import train_models

    requests = [
        TrainingRequest(trial.settings, trial.data_path, output, trial.rule_source, trial.fixed_graph)
        for trial, output in zip(trials, outputs, strict=True)
    ]
    outcomes = zip(trials, train_models(requests), strict=True)
    return {trial.directory: format_error(outcome) for trial, outcome in outcomes if isinstance(outcome, Exception)}


class Executor:
    """Train in the calling thread. Subclasses train elsewhere."""

    def start(self) -> None:
        """Begin any slow start-up in the background. Calling this is optional."""

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Return `function(*arguments)`, computed where training runs."""
        return function(*arguments)

    def count_workers(self, threads_per_run: int, on_gpu: bool) -> int:
        """Return the number of threads that may call `train_batch` at a time."""
        return 1

    def train_batch(self, trials: Sequence[Trial]) -> Errors:
        return self.call(train_batch, trials)

    def close(self) -> None:
        """Stop the batches in progress. Any thread may call this, more than once."""


class LocalExecutor(Executor):
    """Worker processes, which end with this process. Each has its own pool, so that its death breaks no other."""

    def __init__(self, worker_count: int | None = None) -> None:
        self._worker_count = worker_count
        self._idle_pools: list[ProcessPoolExecutor] = []
        self._worker_pids: set[int] = set()
        self._is_closed = False

    def start(self) -> None:
        """Import torch once, in the process that the workers are forked from."""
        forkserver.set_forkserver_preload(["srcg.tasks.graph.train", __name__])
        forkserver.ensure_running()

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        try:
            pool = self._acquire_pool()
            future = pool.submit(function, *arguments)
            if not isinstance(future.exception(), BrokenProcessPool):
                self._idle_pools.append(pool)
            return future.result()
        except BrokenProcessPool:
            raise (KeyboardInterrupt if self._is_closed else WorkerKilledError) from None

    def count_workers(self, threads_per_run: int, on_gpu: bool) -> int:
        return self._worker_count or (1 if on_gpu else max(1, cpu_count() // threads_per_run))

    def close(self) -> None:
        self._is_closed = True
        for process in multiprocessing.active_children():
            if process.pid in self._worker_pids:
                process.terminate()

    def _acquire_pool(self) -> ProcessPoolExecutor:
        if self._is_closed:
            raise KeyboardInterrupt
        with suppress(IndexError):
            return self._idle_pools.pop()
        self.start()
        pool = ProcessPoolExecutor(1, multiprocessing.get_context("forkserver"))
        self._worker_pids.add(pool.submit(_initialize_worker, os.getpid()).result())
        if self._is_closed:  # while the worker started
            self.close()
        return pool


def _initialize_worker(parent_pid: int) -> int:
    retain_freed_memory()
    exit_with_parent(parent_pid)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent handles Ctrl-C
    return os.getpid()
