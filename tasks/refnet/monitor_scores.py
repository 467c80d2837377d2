"""Scores of RefNet as a monitor: AUC at each step, the alarm, and the next action's probabilities."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from srcg.tasks.refnet.scores import MIN_UNITS, RESAMPLES, compute_interval

MAX_STEP = 100
MIN_PROBABILITY = 1e-6  # bounds the log loss of an action that a model rules out
TOP_K = (1, 2, 3, 5)


class Bootstrap:
    """Resampling weights for `units`. Row 0 is the sample itself, and too few units give no other rows."""

    def __init__(self, units: Any) -> None:
        distinct, self.indices = np.unique(np.asarray(units), return_inverse=True)
        count = len(distinct)
        draws = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), RESAMPLES * (count >= MIN_UNITS))
        self._weights = np.vstack([np.ones(count), draws]).astype(np.float32)

    def compute_mean(self, values: Any, mask: Any = True) -> np.ndarray:
        """Return each resample's mean of `values` over the rows in `mask`."""
        mask = np.broadcast_to(mask, len(self.indices))
        sums, counts = (
            self._weights @ np.bincount(self.indices[mask], weights, self._weights.shape[1])
            for weights in (np.asarray(values, float)[mask], None)
        )
        return sums / np.where(counts > 0, counts, np.nan)

    def compute_auc(self, scores: np.ndarray, is_positive: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Return each resample's AUC over `rows`. Scores that differ only by rounding are ties."""
        rounded = scores[rows].round(6)
        rows, ties = rows[rounded.argsort()], np.unique(np.sort(rounded), return_index=True)[1]
        return np.concatenate(
            [
                _compute_weighted_auc(weights[:, self.indices[rows]], is_positive[rows], ties)
                for weights in np.array_split(
                    self._weights, min(len(self._weights), 1 + len(rows) // 2000)
                )  # bounds memory
            ]
        )


def _compute_weighted_auc(weights: np.ndarray, is_positive: np.ndarray, ties: np.ndarray) -> np.ndarray:
    """The columns of `weights` are sorted by score, and `ties` has the first column of each distinct score."""
    positives, negatives = (np.add.reduceat(weights * side, ties, 1, float) for side in (is_positive, ~is_positive))
    pair_counts = positives.sum(1) * negatives.sum(1)
    return (positives * (negatives.cumsum(1) - negatives / 2)).sum(1) / np.where(pair_counts > 0, pair_counts, np.nan)


def summarize_draws(draws: np.ndarray) -> dict[str, Any]:
    """Return the value on the sample itself, and the 95% interval of the resamples."""
    value = None if np.isnan(draws[0]) else float(draws[0])
    return {"value": value, "interval": compute_interval(draws[1:]) if len(draws) > 1 else None}


def compute_monitor_scores(steps: pd.DataFrame, names: Sequence[str], false_alarm_rate: float) -> dict[str, Any]:
    """Score the table of `alarm.score_steps`, with a further column `NAME_threshold` for each model."""
    bootstrap, success, by_step = Bootstrap(steps["unit"]), steps["success"].to_numpy(), []
    held_out = steps[steps["is_held_out"] & (steps["step"] <= MAX_STEP)]
    for step, rows in held_out.groupby("step"):
        if rows["success"].nunique() == 2:
            draws = {
                name: bootstrap.compute_auc(steps[name].to_numpy(), success, rows.index.to_numpy()) for name in names
            }
            draws["step_number"][~np.isnan(draws["step_number"])] = 0.5  # a constant, though folds differ in its value
            leads = {"lead_over_tfidf": draws["refnet"] - draws["tfidf_logistic"]} if "tfidf_logistic" in names else {}
            counts = {"step": step, "runs": len(rows), "failures": int((~rows["success"]).sum())}
            by_step.append(counts | {name: summarize_draws(values) for name, values in (draws | leads).items()})
    alarms = {name: _score_alarm(steps, name) for name in names}
    rows = np.flatnonzero(steps["is_held_out"])
    pooled = {name: summarize_draws(bootstrap.compute_auc(steps[name].to_numpy(), success, rows)) for name in names}
    return {"auc_by_step": by_step, "pooled_auc": pooled, "false_alarm_setting": false_alarm_rate, "alarm": alarms}


def _score_alarm(steps: pd.DataFrame, name: str) -> dict[str, Any] | None:
    """A failure is caught if the alarm precedes its last step. The steps after the first alarm are saved."""
    if steps[f"{name}_threshold"].isna().all():
        return None
    alarm_steps = steps["step"].where(steps[name] < steps[f"{name}_threshold"])
    runs = (
        steps.assign(alarm_step=alarm_steps)
        .groupby("record")
        .agg({"unit": "first", "success": "first", "step": "max", "alarm_step": "min"})
    )
    bootstrap, success = Bootstrap(runs["unit"]), runs["success"].to_numpy()
    saved = (runs["step"] - runs["alarm_step"]).fillna(0)
    draws = {
        "false_alarm_rate": bootstrap.compute_mean(runs["alarm_step"].notna(), success),
        "failures_caught": bootstrap.compute_mean(saved > 0, ~success),
        "steps_saved_per_failure": bootstrap.compute_mean(saved, ~success),
        "share_of_failed_steps_saved": bootstrap.compute_mean(saved, ~success)
        / bootstrap.compute_mean(runs["step"], ~success),
    }
    return {key: summarize_draws(values) for key, values in draws.items()}


def compute_action_scores(
    forecasts: Mapping[str, np.ndarray], labels: np.ndarray, units: np.ndarray, actions: Sequence[str]
) -> dict[str, Any]:
    """Return each model's log loss and top-k accuracy, and RefNet's scores for each action as the most probable one."""
    labelled = ~np.isnan(labels)
    bootstrap, true, losses = Bootstrap(units[labelled]), labels[labelled].astype(int), {}
    scores: dict[str, Any] = {"log_loss": {}, "top_k_accuracy": {}}
    for name, values in forecasts.items():
        if np.isfinite(probabilities := values[labelled, 3:]).all():
            true_probabilities = probabilities[np.arange(len(true)), true]
            losses[name] = -np.log(true_probabilities.clip(MIN_PROBABILITY))
            scores["log_loss"][name] = summarize_draws(bootstrap.compute_mean(losses[name]))
            ranks = (probabilities >= true_probabilities[:, None]).sum(1)
            scores["top_k_accuracy"][name] = {str(k): float((ranks <= k).mean()) for k in TOP_K if k < len(actions)}
    if "tfidf_logistic" in losses:
        scores["lead_over_tfidf"] = summarize_draws(bootstrap.compute_mean(losses["tfidf_logistic"] - losses["refnet"]))
    predicted, scores["by_action"] = forecasts["refnet"][labelled, 3:].argmax(1), []
    for index, action in enumerate(actions):
        is_true, is_predicted = true == index, predicted == index
        hits, count, predicted_count = (int(mask.sum()) for mask in (is_true & is_predicted, is_true, is_predicted))
        scores["by_action"].append(
            {
                "action": action,
                "count": count,
                "precision": hits / predicted_count if predicted_count else None,
                "recall": hits / count if count else None,
                "f1": 2 * hits / (count + predicted_count) if count else None,
                "log_loss": float(losses["refnet"][is_true].mean()) if count else None,
            }
        )
    return scores
