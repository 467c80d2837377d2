"""The verdicts in metrics.json. The `sivf` stage recomputes them, so they are outside training's fingerprint."""

from collections.abc import Mapping
from typing import Any

from srcg.models.sivf.verdicts import judge_learning_from_metrics


def judge_run(metrics: Mapping[str, Any]) -> list[dict[str, str]]:
    return judge_learning_from_metrics(metrics)
