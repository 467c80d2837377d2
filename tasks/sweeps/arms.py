"""A sweep's definition: its arms, which are combinations of settings, and its seeds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

from srcg.core.errors import UserError
from srcg.core.validation import validate_settings
from srcg.tasks.graph.job import Job, resolve_job
from srcg.tasks.refnet.settings import RefNetSettings

DRAW_COUNT = 3


@dataclass(frozen=True)
class RefNetJob:
    settings: RefNetSettings
    data_path: Path
    test_path: Path | None

    def get_data_values(self) -> dict[str, Any]:
        return {"thoughts": str(self.data_path), "test": self.test_path and str(self.test_path)}


@dataclass(frozen=True)
class Arm:
    """One combination of settings: RefNet's if `values` has `thoughts`, and otherwise SRCG's."""

    name: str
    values: dict[str, Any]
    controls: bool = False

    def resolve_job(self, seed: int) -> Job | RefNetJob:
        values = self.values | {"seed": seed}
        if "thoughts" in values:
            data_path, test_path = Path(str(values.pop("thoughts"))), values.pop("test", None)
            settings = validate_settings(RefNetSettings, values, self.name)
            return RefNetJob(settings, data_path, Path(str(test_path)) if test_path else None)
        # The baselines count as controls, since they cost as much as a small run.
        return resolve_job(values if self.controls else {"baselines": []} | values, self.name)


@dataclass(frozen=True)
class SweepConfig:
    arms: Sequence[Arm]
    seed_count: int
    directory: Path
    draw_count: int = DRAW_COUNT  # runs of each random control for each seed
    overwrite: bool = False
    first_seed: int = 0

    @property
    def seeds(self) -> range:
        return range(self.first_seed, self.first_seed + self.seed_count)


def build_grid(fixed: Mapping[str, Any], varied: Mapping[str, Sequence[Any]], controls: bool) -> list[Arm]:
    """Return an arm for each combination of `varied`."""
    if "seed" in fixed or "seed" in varied:
        raise UserError("seed: a sweep sets the seed itself; use --seeds")
    for key, choices in varied.items():
        if not choices or len(set(map(str, choices))) < len(choices):
            raise UserError(f"--vary {key}: expected one or more distinct values, not {list(choices)}")
    arms = []
    for combination in product(*varied.values()):
        choice = dict(zip(varied, combination, strict=True))
        name = " ".join(f"{key}={value}" for key, value in choice.items())
        arms.append(Arm(name or ("RefNet" if "thoughts" in fixed else "SRCG"), {**fixed, **choice}, controls))
    return arms


def describe_job(job: Job | RefNetJob) -> dict[str, dict[str, Any]]:
    """Return `settings` and `data`, as an arm of summary.json has them."""
    settings = job.settings.get_training_values() if isinstance(job, Job) else job.settings.model_dump(mode="json")
    return {"settings": settings, "data": job.get_data_values()}
