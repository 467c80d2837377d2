"""Paired comparisons over seeds, corrected for their number."""

from collections.abc import Sequence

import numpy as np
from scipy.special import stdtr

from srcg.models.sivf.verdicts import MIN_SEEDS, UNDECIDED

SIGNIFICANCE_LEVEL = 0.05
BETTER = ("better", "worse")


def compute_p_value(differences: Sequence[float]) -> float:
    """Return the two-sided paired t-test's p-value, or 1 with fewer than MIN_SEEDS differences."""
    count, mean = len(differences), np.mean(differences)
    if count < MIN_SEEDS or not mean:
        return 1.0
    standard_error = np.std(differences, ddof=1) / np.sqrt(count)
    return float(2 * stdtr(count - 1, -abs(mean) / standard_error)) if standard_error else 0.0


def adjust_p_values(p_values: Sequence[float]) -> list[float]:
    """Apply Holm's step-down correction, which bounds the probability of any false rejection."""
    order, adjusted = np.argsort(p_values), np.empty(len(p_values))
    adjusted[order] = np.maximum.accumulate(np.take(p_values, order) * np.arange(len(order), 0, -1))
    return adjusted.clip(max=1).tolist()


def judge_improvement(improvement: float, p_value: float) -> str:
    if p_value > SIGNIFICANCE_LEVEL:
        return UNDECIDED
    return BETTER[0] if improvement > 0 else BETTER[1]
