"""Test scores of a model's estimates on one level."""

from typing import Any

import numpy as np
import torch

from srcg.models.graph.targets import encode_truths, split_outputs
from srcg.models.sivf.intervals import Interval, compute_skill
from srcg.tasks.graph.levels import Level


def compute_constant_estimates(level: Level) -> torch.Tensor:
    """Return the training mean, or the training frequency of each class, for every test row."""
    return encode_truths(level.targets, level.train.y).mean(0).expand(len(level.test.x), -1).cpu()


def score_targets(level: Level, estimates: torch.Tensor) -> dict[str, dict[str, Any]]:
    """Return each target's scores. For classes, `rmse` and `r2` are those of the probabilities."""
    scores = {}
    for index, (target, estimate) in enumerate(split_outputs(level.targets, estimates)):
        y = level.test.y[:, index].cpu()
        truth = target.encode_truth(y)
        error, variance = (truth - estimate).square().mean().item(), truth.var(0, correction=0).mean().item()
        target_scores = {"rmse": error**0.5, "r2": 1 - error / variance if variance else None}
        if target.classes or level.train.y[:, index].unique().tolist() == [0, 1]:
            # With one class in the test split, a constant would be perfect.
            target_scores["accuracy"] = (
                (target.select_class(estimate) == y).double().mean().item() if variance else None
            )
        scores[target.name] = target_scores
    return scores


def measure_skill(level: Level, estimates: torch.Tensor) -> Interval:
    """Return the skill against the constant predictor. Each target has equal weight, whatever its units."""
    truth = encode_truths(level.targets, level.test.y).cpu()
    errors, constant, test_mean = (
        np.stack([part.mean(1) for _, part in split_outputs(level.targets, (truth - prediction).square())])
        for prediction in (estimates, compute_constant_estimates(level), truth.mean(0))
    )
    # One training outlier can skew the training mean, and beating a skewed constant is not learning.
    is_skewed = (constant.mean(1) > 2 * test_mean.mean(1)) & test_mean.any(1)
    constant[is_skewed] = test_mean[is_skewed]
    scale = constant.mean(1, keepdims=True)
    scale[(scale == 0) | ~test_mean.any(1, keepdims=True)] = np.inf  # A constant test target shows no skill.
    return compute_skill((errors / scale).mean(0), (constant / scale).mean(0))


def score_level(level: Level, estimates: torch.Tensor) -> dict[str, Any]:
    """Return the mean of each score over the targets that have it, and the skill."""
    by_target = score_targets(level, estimates).values()
    scores = {}
    for name in ("rmse", "r2", "accuracy"):
        if any(name in target_scores for target_scores in by_target):
            values = [target_scores[name] for target_scores in by_target if target_scores.get(name) is not None]
            scores[name] = float(np.mean(values)) if values else None
    return scores | {"skill": measure_skill(level, estimates).mean}
