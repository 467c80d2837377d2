"""The runs of a sweep, and the data sets that they train on."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from srcg.core.errors import UserError
from srcg.core.files import hash_file, hash_value
from srcg.tasks.graph.data_settings import DataSettings
from srcg.tasks.graph.identity import identify_run as identify_graph_run
from srcg.tasks.graph.job import Job
from srcg.tasks.graph.rules import read_rule
from srcg.tasks.refnet.identity import identify_run as identify_refnet_run
from srcg.tasks.refnet.settings import RefNetSettings
from srcg.tasks.sweeps.arms import Arm, RefNetJob, SweepConfig
from srcg.tasks.sweeps.directory import DATA, RUNS, USER_DATA_SUFFIX
from srcg.tasks.training.fingerprint import compute_fingerprint
from srcg.tasks.training.model_directory import read_description

MAIN = "main"


@dataclass(frozen=True, eq=False)
class Trial:
    arm: Arm
    settings: Any  # GraphSettings or RefNetSettings
    runs_directory: Path
    data_path: Path
    data_hash: str = ""  # SRCG only, as are `rule_source` and `fixed_graph`
    rule_source: bytes | None = None
    fixed_graph: np.ndarray | None = None
    test_path: Path | None = None  # RefNet only
    role: str = MAIN  # or the name of a control
    draw: int | None = None  # of a random control

    @property
    def is_refnet(self) -> bool:
        return isinstance(self.settings, RefNetSettings)

    @property
    def name(self) -> str:
        control = "" if self.role == MAIN else f", control {self.role}"
        return f"{self.arm.name}, seed {self.settings.seed}{control}" + ("" if self.draw is None else f" {self.draw}")

    @cached_property
    def directory(self) -> Path:
        """Named after the run's key, so that a finished run is reused and a stale one is not."""
        if self.is_refnet:
            identity = identify_refnet_run(self.settings, self.data_path, self.test_path)
        else:
            identity = identify_graph_run(self.settings, self.data_hash, self.rule_source, self.fixed_graph)
        return self.runs_directory / identity.key

    def is_finished(self) -> bool:
        try:
            return bool(read_description(self.directory))
        except UserError:
            return False


def plan_trials(config: SweepConfig) -> list[Trial]:
    """Return the main run of each arm and seed, with each distinct data set prepared once."""
    jobs = [(arm, arm.resolve_job(seed)) for arm in config.arms for seed in config.seeds]
    graph_jobs = {_get_data_path(job, config.directory): job for _, job in jobs if isinstance(job, Job)}
    data_hashes = _prepare_datasets(graph_jobs)
    trials = []
    for arm, job in jobs:
        if isinstance(job, RefNetJob):
            trials.append(Trial(arm, job.settings, config.directory / RUNS, job.data_path, test_path=job.test_path))
        else:
            path, rule_source = _get_data_path(job, config.directory), read_rule(job.settings.rule)
            trials.append(Trial(arm, job.settings, config.directory / RUNS, path, data_hashes[path], rule_source))
    return trials


def _get_data_path(job: Job, directory: Path) -> Path:
    key = hash_value([job.get_data_values(), compute_fingerprint("srcg.tasks.graph.generate")])
    is_built_in = isinstance(job.data, DataSettings)
    return directory / DATA / (key + (".parquet" if is_built_in else USER_DATA_SUFFIX))


def _prepare_datasets(jobs: dict[Path, Job]) -> dict[Path, str]:
    """Write each job's data set to its path, and return the files' hashes."""
    built_in_paths = {path for path in jobs if not path.name.endswith(USER_DATA_SUFFIX)}
    # A user's table or generator can change under the same settings, and a generator may not be thread-safe.
    for path, job in jobs.items():
        if path not in built_in_paths:
            job.prepare(path)
            path.chmod(0o600)
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda path: jobs[path].prepare(path), [path for path in built_in_paths if not path.exists()]))
        return dict(zip(jobs, pool.map(hash_file, jobs), strict=True))
