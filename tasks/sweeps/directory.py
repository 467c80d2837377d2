"""A sweep's directory: what it holds, and what a sweep may replace in it."""

import io
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

import pandas as pd
from filelock import FileLock, Timeout

from srcg.core.errors import UserError
from srcg.core.files import ignore_in_git, read_json, write_bytes, write_json
from srcg.core.ownership import MANIFEST, check_replaceable, is_owned, record_files
from srcg.tasks.sweeps.arms import Arm, SweepConfig, describe_job
from srcg.tasks.sweeps.formatting import iterate_models
from srcg.tasks.tables.writer import write_csv

RUNS, DATA, SUMMARY_JSON, SUMMARY_CSV = "runs", "data", "summary.json", "summary.csv"
GITIGNORE = ".gitignore"  # in RUNS and DATA; its manifest entry also proves that a sweep created the directory
USER_DATA_SUFFIX = ".user.parquet"  # a copy of a user's rows, which exists only while the sweep runs


@contextmanager
def open_sweep_directory(config: SweepConfig) -> Iterator[None]:
    """Lock `config.directory`, after refusing one in which the sweep would replace other results."""
    directory = config.directory
    _check_replaceable(config)
    for name in (RUNS, DATA):
        if not is_owned(directory / name / GITIGNORE):
            (directory / name).mkdir(parents=True, exist_ok=True)
            ignore_in_git(directory / name)
            record_files([directory / name / GITIGNORE])
    (directory / DATA).chmod(0o700)
    lock = FileLock(directory / RUNS / ".sweep.lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise UserError(f"{directory}: another sweep is running in this directory") from None
    try:
        yield
    finally:
        for path in (directory / DATA).glob(f"*{USER_DATA_SUFFIX}"):
            path.unlink()
        lock.release()


def has_runs(directory: Path) -> bool:
    return any(path.is_dir() for path in (directory / RUNS).iterdir())


def read_sweep_summary(path: Path) -> dict[str, Any] | None:
    """Return the contents of `path`, or None unless it is a summary that a sweep wrote."""
    try:
        summary = read_json(path)
        arms = summary["arms"].values()
        return summary if arms and all({"data_hashes", "verdicts", "bands"} <= arm.keys() for arm in arms) else None
    except (FileNotFoundError, NotADirectoryError, ValueError, LookupError, TypeError, AttributeError):
        return None


def write_summary(summary: Mapping[str, Any], directory: Path) -> None:
    rows = [
        {"settings": name, "model": model, "score": score, **asdict(interval)}
        for name, model, intervals in iterate_models(summary["arms"])
        for score, interval in intervals.items()
    ]
    text = io.StringIO()
    write_csv(pd.DataFrame(rows), text)
    write_json(directory / SUMMARY_JSON, summary)
    write_bytes(directory / SUMMARY_CSV, text.getvalue().encode())
    record_files([directory / SUMMARY_JSON, directory / SUMMARY_CSV])


def _check_replaceable(config: SweepConfig) -> None:
    directory = config.directory
    summary = read_sweep_summary(directory / SUMMARY_JSON)
    if summary is None or (directory / MANIFEST).exists():  # earlier versions wrote a summary and no manifest
        check_replaceable(directory / SUMMARY_JSON, directory / SUMMARY_CSV)
        for path in (directory / RUNS, directory / DATA):
            if path.exists() and not is_owned(path / GITIGNORE):
                raise UserError(f"{path}: srcg sweep did not create this; choose another --output-dir")
    for name, saved_arm in summary["arms"].items() if summary and not config.overwrite else ():
        if set(saved_arm["seeds"]) - set(config.seeds) or not any(_covers(arm, saved_arm) for arm in config.arms):
            raise UserError(
                f"{directory}: holds a different sweep, whose results for {name!r} this one would not include; "
                "choose another --output-dir, or pass --overwrite to replace its summary"
            )


def _covers(arm: Arm, saved_arm: Mapping[str, Any]) -> bool:
    """Return True if `arm` has the settings of `saved_arm`, and at least its controls."""
    description = describe_job(arm.resolve_job(saved_arm["seeds"][0]))
    values, saved_values = (part["settings"] | part["data"] for part in (description, saved_arm))
    return (
        (arm.controls or "frozen" not in saved_arm["controls"])
        and set(saved_values.get("baselines", ())) <= set(values.get("baselines", ()))
        and all(
            values.get(key) == saved_values[key] for key in saved_values.keys() - {"baselines", "threads", "device"}
        )
    )
