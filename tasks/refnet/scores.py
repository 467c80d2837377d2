"""RefNet's scores, their intervals over groups, and whether it beats the baselines."""

from collections.abc import Mapping
from typing import Any

import numpy as np

PREDICTIONS = "test_predictions.parquet"  # in the model directory: the inputs of every score
RESAMPLES = 500
MIN_UNITS = 5
SCORES = ("action_accuracy", "action_macro_f1", "quality_auc", "valence_mae", "smd_mae")
VERDICT_SCORES = {
    "valence": "valence_mae",
    "smd": "smd_mae",
    "quality": "quality_auc",
    "next_action": "action_macro_f1",
}


class Scorer:
    """Scores `predictions` against `labels`, both (N, 4), with actions as indices and NaN for missing values.

    Example weights make each bootstrap resample a few weighted sums.
    """

    def __init__(self, predictions: np.ndarray, labels: np.ndarray) -> None:
        self._masks = masks = (np.isfinite(labels) & np.isfinite(predictions)).T
        self._errors = [np.abs(predictions[masks[head], head] - labels[masks[head], head]) for head in (0, 1)]
        self._ranks = np.unique(predictions[masks[2], 2], return_inverse=True)[1]
        self._positive = labels[masks[2], 2] >= 0.5
        self._true, self._predicted = labels[masks[3], 3].astype(int), predictions[masks[3], 3].astype(int)

    def __call__(self, weights: np.ndarray) -> np.ndarray:
        """Return the values of `SCORES`, with NaN for an undefined score."""
        valence, smd, quality, action = (weights[mask] for mask in self._masks)
        size = max(self._true.max(initial=0), self._predicted.max(initial=0)) + 1
        hits = np.bincount(self._true, action * (self._true == self._predicted), size)
        totals = np.bincount(self._true, action, size) + np.bincount(self._predicted, action, size)
        positives, negatives = (np.bincount(self._ranks, quality * side) for side in (self._positive, ~self._positive))
        with np.errstate(invalid="ignore"):
            return np.array(
                [
                    hits.sum() / action.sum(),
                    np.nansum(2 * hits / totals) / (totals > 0).sum(),
                    (positives * (negatives.cumsum() - negatives / 2)).sum()
                    / np.float64(positives.sum() * negatives.sum()),
                    (valence * self._errors[0]).sum() / valence.sum(),
                    (smd * self._errors[1]).sum() / smd.sum(),
                ]
            )


def compute_scores(predictions: np.ndarray, labels: np.ndarray) -> dict[str, float | None]:
    """Return `SCORES`, with None for an undefined score. Action scores need two classes among the `labels`."""
    values = Scorer(predictions, labels)(np.ones(len(labels)))
    if len(np.unique(labels[np.isfinite(labels[:, 3]), 3])) < 2:
        values[:2] = np.nan
    return {name: None if np.isnan(value) else float(value) for name, value in zip(SCORES, values, strict=True)}


def compare_scores(
    predictions: np.ndarray, baselines: Mapping[str, np.ndarray], labels: np.ndarray, units: np.ndarray
) -> dict[str, Any]:
    """Return scores, 95% bootstrap intervals over `units`, and a verdict per head from paired differences."""
    models = {"refnet": predictions, **baselines}
    scores = {name: compute_scores(values, labels) for name, values in models.items()}
    draws = _bootstrap_scores(models, labels, units)
    intervals = {
        name: {
            key: None if scores[name][key] is None else compute_interval(column)
            for key, column in zip(SCORES, samples.T, strict=True)
        }
        for name, samples in draws.items()
    }
    verdicts = [
        _build_verdict(head, key, scores, draws)
        for head, key in VERDICT_SCORES.items()
        if scores["refnet"][key] is not None
    ]
    return {"test": scores.pop("refnet"), "baselines": scores, "intervals": intervals, "verdicts": verdicts}


def compute_calibration_error(confidence: np.ndarray, outcome: np.ndarray, bins: int = 10) -> float | None:
    """Return the expected calibration error over `bins` bins of equal width."""
    if not len(outcome):
        return None
    gaps = np.bincount(np.minimum(confidence * bins, bins - 1).astype(int), confidence - outcome)
    return float(np.abs(gaps).sum() / len(outcome))


def _bootstrap_scores(models: Mapping[str, np.ndarray], labels: np.ndarray, units: np.ndarray) -> dict[str, np.ndarray]:
    distinct, units = np.unique(units, return_inverse=True)
    generator, count = np.random.default_rng(0), len(distinct)
    scorers = [Scorer(predictions, labels) for predictions in models.values()]
    draws = np.full((len(scorers), RESAMPLES, len(SCORES)), np.nan)
    for index in range(RESAMPLES if count >= MIN_UNITS else 0):
        weights = np.bincount(generator.integers(count, size=count), minlength=count)[units].astype(float)
        draws[:, index] = [scorer(weights) for scorer in scorers]
    return dict(zip(models, draws, strict=True))


def compute_interval(draws: np.ndarray) -> list[float] | None:
    """Return the 95% percentile interval, or None if the score is undefined in over 10% of the resamples."""
    return None if np.isnan(draws).mean() > 0.1 else np.nanpercentile(draws, [2.5, 97.5]).tolist()


def _build_verdict(head: str, key: str, scores: Mapping[str, Any], draws: Mapping[str, np.ndarray]) -> dict[str, str]:
    column, sign = SCORES.index(key), -1 if key.endswith("mae") else 1
    baseline_names = [name for name in scores if name != "refnet" and scores[name][key] is not None]
    leads = {name: compute_interval(sign * (draws["refnet"] - draws[name])[:, column]) for name in baseline_names}
    unbeaten = [name for name, lead in leads.items() if lead is None or lead[0] <= 0]
    strongest = max(unbeaten or baseline_names, key=lambda name: sign * scores[name][key])
    evidence = f"{key} {scores['refnet'][key]:.3g} against {scores[strongest][key]:.3g}"
    if (lead := leads[strongest]) is None:
        verdict, evidence = "undecided", f"{evidence} for {strongest}; too little test data for an interval"
    else:
        verdict = f"no better than {', '.join(unbeaten)}" if unbeaten else "yes"
        evidence = f"{evidence} for {strongest}; 95% interval of the lead {lead[0]:+.2g} to {lead[1]:+.2g}"
    return {"claim": f"{head} beats the baselines", "verdict": verdict, "evidence": evidence}
