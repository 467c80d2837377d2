"""A training's output directory and callback."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from srcg.tasks.training.identity import RunIdentity

EpochRecord = dict[str, Any]  # one epoch's metrics; "epoch" starts at 1


class TrainingCallback(Protocol):
    """Receives a training's events. An implementation never raises, so that its errors cannot lose a result."""

    def started(self, identity: RunIdentity, history: list[EpochRecord]) -> None:
        """`history` holds the completed epochs of a resumed training."""

    def epoch_ended(self, row: EpochRecord) -> None: ...

    def finished(self, directory: Path) -> None: ...

    def failed(self, error: BaseException) -> None: ...


@dataclass(frozen=True)
class OutputConfig:
    directory: Path
    overwrite: bool = False
    callback: TrainingCallback | None = None
    quiet: bool = False  # no progress on stderr
