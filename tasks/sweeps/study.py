"""The many-seed study: its arms, and its committed summary."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import Field

from srcg.core.config import Config
from srcg.core.errors import UserError
from srcg.core.files import hash_value, read_json, write_bytes
from srcg.core.git import run_git
from srcg.core.validation import read_yaml, validate_settings
from srcg.tasks.sweeps.arms import DRAW_COUNT, Arm, SweepConfig, describe_job
from srcg.tasks.sweeps.executors import Executor, describe_hardware
from srcg.tasks.sweeps.runner import SweepResult, run_sweep
from srcg.tasks.training.fingerprint import get_library_versions, hash_source

STUDY = Path("study")
PARAMS, SUMMARY = STUDY / "params.yaml", STUDY / "summary.json"
TRAINING_MODULES = ("srcg.tasks.graph.train", "srcg.tasks.graph.generate")
INCIDENTAL_SETTINGS = {"seed", "data_seed", "threads", "device", "baselines"}  # a run of an arm may differ in these


class Study(Config):
    seeds: int = Field(ge=1)
    draws: int = Field(DRAW_COUNT, ge=1)
    controlled: list[str]
    arms: dict[str, dict[str, Any]]


def read_study() -> SweepConfig:
    study = validate_settings(Study, read_yaml(PARAMS), str(PARAMS))
    for name in set(study.controlled) - set(study.arms):
        raise UserError(f"{PARAMS}: controlled: {name!r} is not one of the arms")
    arms = [Arm(name, values, name in study.controlled) for name, values in study.arms.items()]
    return SweepConfig(arms, study.seeds, STUDY / "sweep", study.draws, overwrite=True)


def run_study(executor: Executor | None = None) -> None:
    """Run the study without Prefect or MLflow, by default in this process, and write its summary."""
    executor = executor or Executor()
    write_study(run_sweep(read_study(), executor), executor.call(describe_hardware))


def write_study(result: SweepResult, hardware: str) -> None:
    """Write a line for each key of each arm, which keeps the file small and its diffs readable."""
    result.raise_failures()
    header = {
        "commit": run_git(Path.cwd(), "describe", "--always", "--dirty", "--exclude=*") or "",
        "hardware": hardware,
        "code_hash": _hash_training_code(),
        "libraries": _get_training_libraries(),
    }
    arms = ",\n".join(
        f"{json.dumps(name)}: {{\n{_format_entries(arm)}}}" for name, arm in result.summary["arms"].items()
    )
    write_bytes(SUMMARY, f'{{{_format_entries(header)},\n "arms": {{\n{arms}}}}}\n'.encode())


def read_summary() -> dict[str, Any] | None:
    """Return the study's summary, if any. An arm's `stale` names what has changed since: settings, or "code".

    Library versions differ between machines, so they are listed in `changed_libraries` and make no arm stale.
    """
    if not SUMMARY.exists():
        return None
    summary, jobs = read_json(SUMMARY), {arm.name: describe_job(arm.resolve_job(0)) for arm in read_study().arms}
    changed_code = [] if summary.get("code_hash") == _hash_training_code() else ["code"]
    for name, arm in summary["arms"].items():
        job = jobs.get(name)
        arm["stale"] = (find_changed_settings(arm, job["settings"] | job["data"]) if job else ["arms"]) + changed_code
    versions = _get_training_libraries()
    summary["changed_libraries"] = [
        f"{name} {version} -> {versions[name]}"
        for name, version in summary.get("libraries", {}).items()
        if versions.get(name, version) != version
    ]
    return summary


def find_changed_settings(arm: Mapping[str, Any], values: Mapping[str, Any]) -> list[str]:
    """Return the keys of `values` for which the summary's `arm` has another value."""
    saved = arm["settings"] | arm["data"]
    return [key for key, value in values.items() if key not in INCIDENTAL_SETTINGS and saved.get(key, value) != value]


def _format_entries(values: Mapping[str, Any]) -> str:
    return ",\n".join(f" {json.dumps(key)}: {json.dumps(value)}" for key, value in values.items())


def _hash_training_code() -> str:
    return hash_value([hash_source(module) for module in TRAINING_MODULES])


def _get_training_libraries() -> dict[str, str | None]:
    return get_library_versions(TRAINING_MODULES[0])
