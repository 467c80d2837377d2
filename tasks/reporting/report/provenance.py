"""The commits that produced the results, and the study's stale arms."""

from collections.abc import Sequence
from pathlib import Path

from srcg.core.git import run_git
from srcg.core.paths import PARAMS, read_entry
from srcg.tasks.graph.data_settings import DataSettings
from srcg.tasks.graph.settings import GeneratedRun
from srcg.tasks.reporting.results import ArmSummaries, Run

SOURCE_PATHS = "srcg", "flows", "models", "tasks", "rules", str(PARAMS)


def describe_project_commit() -> str:
    """Name the last commit that changed `SOURCE_PATHS`. HEAD would change whenever the report is committed."""
    if not (commit := run_git(Path(), "log", "-1", "--format=%H", "--", *SOURCE_PATHS)):
        return "no commit: the code is not in git"
    changes = run_git(Path(), "--no-optional-locks", "status", "--porcelain", "--", *SOURCE_PATHS)
    return f"commit {commit[:7]}{' with uncommitted changes' if changes else ''}"


def describe_study_commit(revision: str) -> str:
    """`revision` is the output of `git describe --dirty`."""
    if not revision:
        return "no commit: the study ran outside git"
    return f"commit {revision.replace('-dirty', ' with uncommitted changes')}"


def find_stale_arms(arms: ArmSummaries, runs: Sequence[Run] = ()) -> dict[str, str]:
    """Return the reason for each arm that no longer matches the code, study/params.yaml or the run of its name."""
    if not arms:
        return {}
    from srcg.tasks.sweeps.study import find_changed_settings

    reasons: dict[str, list[str]] = {name: [] for name in arms}
    for name, arm in arms.items():
        if keys := [key for key in arm["stale"] if key != "code"]:
            reasons[name].append(f"study/params.yaml now differs in {', '.join(keys)}")
        if "code" in arm["stale"]:
            reasons[name].append("the training code has changed")
    for run in runs:
        if run.section == "srcg" and run.name in arms:
            data = read_entry(DataSettings, "datasets", read_entry(GeneratedRun, run.section, run.name).dataset)
            if keys := find_changed_settings(
                arms[run.name], run.description["settings"] | data.model_dump(mode="json")
            ):
                reasons[run.name].append(f"the pipeline's run of this name differs in {', '.join(keys)}")
    return {name: "; ".join(parts) for name, parts in reasons.items() if parts}
