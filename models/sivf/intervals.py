"""95% confidence intervals. Training imports this module, so verdict rules belong in verdicts.py."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit


@dataclass(frozen=True)
class Interval:
    """A mean with its 95% Student-t interval. The bounds are None if `count` is 1."""

    mean: float
    low: float | None
    high: float | None
    count: int

    def __str__(self) -> str:
        return f"{self.mean:.4g}" + ("" if self.count < 2 else f" [{self.low:.4g}, {self.high:.4g}]")


def compute_interval(values: Sequence[float] | np.ndarray) -> Interval:
    count, mean = len(values), float(np.mean(values))
    if count < 2:
        return Interval(mean, None, None, count)
    half_width = float(stdtrit(count - 1, 0.975) * np.std(values, ddof=1) / np.sqrt(count))
    return Interval(mean, mean - half_width, mean + half_width, count)


def compute_skill(errors: np.ndarray, constant_errors: np.ndarray) -> Interval:
    """Return 1 - mean(errors) / mean(constant_errors), with the delta method's interval for a ratio of means."""
    scale = constant_errors.mean()
    if not scale:  # the constant predictor has no error to remove
        return compute_interval(np.zeros(len(errors)))
    ratio = errors.mean() / scale
    return compute_interval(1 - ratio - (errors - ratio * constant_errors) / scale)
