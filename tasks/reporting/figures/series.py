"""Conversion of a run's history, or an arm's bands, to the series that the curves show."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from srcg.tasks.graph.settings import compute_level_starts
from srcg.tasks.reporting.figures.curves import Level, Series
from srcg.tasks.reporting.results import (
    ArmSummary,
    compute_constant_reward,
    compute_constant_rewards,
    get_score_prefixes,
)


def build_history_series(label: str, history: Sequence[Mapping[str, Any]]) -> Series:
    frame = pd.DataFrame(list(history)).set_index("epoch").apply(pd.to_numeric, errors="coerce")
    return Series(label, frame, [Level(epochs) for epochs in _find_level_epochs(frame).values()])


def build_run_series(
    label: str, history: Sequence[Mapping[str, Any]], description: Mapping[str, Any], metrics: Mapping[str, Any]
) -> Series:
    frame, levels = build_history_series(label, history).frame, []
    for number, epochs in _find_level_epochs(frame).items():
        baselines, reward = metrics.get("level_baselines", {}).get(str(number), metrics.get("baselines", {})), None
        # With several targets `rmse` is a mean of roots, so its square is not the squared error.
        if "targets" not in metrics and (rmse := baselines.get("constant", {}).get("rmse")) is not None:
            reward = compute_constant_reward(rmse, description["settings"], description.get("reward_scale", 1))
        levels.append(Level(epochs, reward))
    return Series(label, frame, levels, description.get("updates_per_epoch"), description.get("best_epoch"))


def build_arm_series(label: str, arm: ArmSummary) -> Series:
    columns = {
        measure + suffix: band[statistic]
        for measure, band in arm["bands"].items()
        for statistic, suffix in (("mean", ""), ("min", "_min"), ("max", "_max"))
    }
    frame = pd.DataFrame(columns, dtype=float)
    frame.index = pd.RangeIndex(1, len(frame) + 1, name="epoch")
    if "source" not in arm["data"]:  # the summary lacks the reward scale of a table, and RefNet has no reward
        return Series(label, frame, updates_per_epoch=arm.get("updates_per_epoch"))
    prefixes, spans = list(get_score_prefixes(arm).values()), list(_find_level_epochs(frame).values())
    if not spans:
        spans = [range(*bounds) for bounds in pairwise(compute_level_starts(len(frame), len(prefixes)))]
    rewards = (float(np.mean(compute_constant_rewards(arm, prefix))) for prefix in prefixes)
    return Series(label, frame, list(map(Level, spans, rewards)), arm.get("updates_per_epoch"))


def _find_level_epochs(frame: pd.DataFrame) -> dict[int, range]:
    groups = frame.index.groupby(frame["level"].round()) if "level" in frame else {}
    return {int(level): range(epochs[0], epochs[-1] + 1) for level, epochs in groups.items()}
