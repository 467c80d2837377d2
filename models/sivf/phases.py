"""The four published training phases, and the measures that the claims about them use."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

PHASES = ("exploration", "stabilization", "self-organization", "adaptation")


def compute_phase_epochs(epoch_count: int) -> dict[str, range]:
    """Return each phase's epochs: a fifth of the run each for the first three, and the rest for the last."""
    if epoch_count < len(PHASES):
        return {}
    starts = [1 + index * max(1, epoch_count // 5) for index in range(len(PHASES))] + [epoch_count + 1]
    return {phase: range(starts[index], starts[index + 1]) for index, phase in enumerate(PHASES)}


def compute_mean(rows: Sequence[Mapping[str, Any]], measure: str) -> float | None:
    """Return the mean of `measure` over the rows that define it."""
    values = [row[measure] for row in rows if row[measure] is not None]
    return float(np.mean(values)) if values else None


def compute_drift(rows: Sequence[Mapping[str, Any]], measure: str) -> float:
    """Return the range of `measure` as a fraction of its mean."""
    values = [row[measure] for row in rows]
    return float(np.ptp(values) / (np.mean(values) or 1))


def measure_phases(history: Sequence[Mapping[str, Any]]) -> dict[str, dict[str, float | None]]:
    """`history` has a row for each epoch. A gain is a phase's mean minus that of the phase before."""
    phases: dict[str, dict[str, float | None]] = {}
    previous: dict[str, float | None] = {}
    for phase, epochs in compute_phase_epochs(len(history)).items():
        rows = history[epochs.start - 1 : epochs.stop - 1]
        means = {measure: compute_mean(rows, measure) for measure in ("reward", "efficiency")}
        phases[phase] = means | {
            "last_reward": rows[-1]["reward"],
            "edge_growth": rows[-1]["edges"] / rows[0]["edges"] if rows[0]["edges"] else None,
            "edge_drift": compute_drift(rows, "edges"),
            "entropy_drift": compute_drift(rows, "entropy"),
        }
        for measure, previous_mean in previous.items():
            if previous_mean is not None and (mean := means[measure]) is not None:
                phases[phase][f"{measure}_gain"] = mean - previous_mean
        previous = means
    return phases
