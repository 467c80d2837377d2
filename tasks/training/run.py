"""The life cycle of a training run: resume, progress, checkpoints, and the final model directory."""

import json
import math
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock, Timeout
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn
from safetensors.torch import save

from srcg.core.errors import UserError
from srcg.core.files import hash_value
from srcg.models.hardware import select_device, select_precision, use_deterministic_kernels, use_threads
from srcg.tasks.training.checkpoint import Checkpoint
from srcg.tasks.training.identity import RunIdentity
from srcg.tasks.training.model_directory import HISTORY, METRICS, WEIGHTS, check_writable, write_model_directory
from srcg.tasks.training.output import EpochRecord, OutputConfig
from srcg.tasks.training.settings import RunSettings

LOG_INTERVAL = 10  # seconds between progress lines, where stderr is not a terminal


class TrainingRun:
    """Build the model, load `resumed` into it if that is not None, then loop over `remaining_epochs()`."""

    def __init__(
        self,
        identity: RunIdentity,
        settings: RunSettings,
        output: OutputConfig,
        device: torch.device,
        sources: Sequence[Path],
    ) -> None:
        self.identity, self.output, self.device, self._sources = identity, output, device, sources
        self.dtype = select_precision(settings.precision, device)
        directory = output.directory.resolve()
        key = hash_value([identity.key, str(device), str(self.dtype), torch.__version__])
        # Beside the directory, not in it: DVC deletes a stage's outputs as the stage starts.
        self.checkpoint = Checkpoint(directory.with_name(f".{directory.name}.resume"), key, sources)
        saved = self.checkpoint.load() or {}
        self.history: list[EpochRecord] = [json.loads(line) for line in saved.get("history", [])]
        self._history_lines: list[str] = saved.get("history", [])  # serialised once, not at every checkpoint
        self.resumed: dict[str, Any] | None = saved.get("state")
        self._random_states: list[torch.Tensor] = saved.get("random", [])

    def remaining_epochs(self, total: int) -> Iterator[int]:
        """Yield the epochs still to train, counted from 1, with a progress bar and torch's random state restored."""
        name, console = self.output.directory.name, Console(stderr=True, quiet=self.output.quiet, markup=False)
        if self.resumed:
            console.print(f"{name}: resuming after epoch {len(self.history)}", highlight=False)
        for restore, state in zip((torch.set_rng_state, torch.cuda.set_rng_state), self._random_states, strict=False):
            restore(state)
        label = TextColumn("{task.description}", markup=False)
        columns = label, BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
        logged_at = time.monotonic()
        with Progress(*columns, console=console, transient=True, disable=not sys.stderr.isatty()) as progress:
            bar = progress.add_task(name, total=total, completed=len(self.history))
            for epoch in range(len(self.history) + 1, total + 1):
                yield epoch
                progress.advance(bar)
                if progress.disable and time.monotonic() - logged_at > LOG_INTERVAL:
                    console.print(f"{name}: epoch {epoch}/{total}", highlight=False)
                    logged_at = time.monotonic()

    def end_epoch(self, record: EpochRecord, state: dict[str, Any]) -> None:
        """Record an epoch. `state` is all that the loop needs to continue, apart from torch's random state."""
        for name, value in record.items():
            if isinstance(value, float) and not math.isfinite(value):
                self.checkpoint.delete()
                raise UserError(
                    f"{self.output.directory}: training diverged: {name} is {value} in epoch {record['epoch']}. "
                    "Lower learning_rate, or look for extreme values in the data. Nothing was written."
                )
        self.history.append(record)
        self._history_lines.append(json.dumps(record))
        random = [torch.get_rng_state(), *([torch.cuda.get_rng_state()] if self.device.type == "cuda" else [])]
        self.checkpoint.update({"history": self._history_lines, "random": random, "state": state})
        if self.output.callback:
            self.output.callback.epoch_ended(record)

    def save(
        self,
        description: Mapping[str, Any],
        weights: Mapping[str, torch.Tensor],
        metrics: Mapping[str, Any],
        extra_files: Mapping[str, Any] | None = None,
    ) -> None:
        """Write the model directory. A value of `extra_files` is bytes, or anything that JSON can hold."""
        tensors = save({name: tensor.detach().cpu().contiguous() for name, tensor in weights.items()})
        files = {WEIGHTS: tensors, HISTORY: self.history, METRICS: metrics, **(extra_files or {})}
        description = {"key": self.identity.key, **asdict(self.identity), **description}
        write_model_directory(self.output.directory, description, files, self._sources)
        self.checkpoint.delete()


@contextmanager
def claim_training_run(
    identity: RunIdentity, settings: RunSettings, output: OutputConfig, device: torch.device, sources: Sequence[Path]
) -> Iterator[TrainingRun]:
    """Lock the output directory, and report to the callback how the block ends. Several can be open at once.

    What the run writes is no more readable than `sources`.
    """
    check_writable(output.directory, output.overwrite)
    directory, callback = output.directory.resolve(), output.callback
    lock = FileLock(directory.with_name(f".{directory.name}.lock"))
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise UserError(f"{output.directory}: another process is training into this directory") from None
    run = None
    try:
        run = TrainingRun(identity, settings, output, device, sources)
        if callback:
            callback.started(identity, list(run.history))
        yield run
    except BaseException as error:
        if run:
            with suppress(OSError):  # the error at hand is the one to report
                run.checkpoint.flush()
        if callback:
            callback.failed(error)
        raise
    else:
        if callback:
            callback.finished(output.directory)
    finally:
        Path(lock.lock_file).unlink(missing_ok=True)  # while it is held, so that no process can hold an unlinked one
        lock.release()


@contextmanager
def open_training_run(
    identity: RunIdentity,
    settings: RunSettings,
    output: OutputConfig,
    gpu_is_faster: bool = True,
    sources: Sequence[Path] = (),
) -> Iterator[TrainingRun]:
    """Claim a run that has the process to itself: torch gets its seed, its threads and deterministic kernels."""
    device = select_device(settings.device, gpu_is_faster)
    with (
        use_threads(settings.threads),
        use_deterministic_kernels(device),
        claim_training_run(identity, settings, output, device, sources) as run,
    ):
        torch.manual_seed(settings.seed)
        yield run
