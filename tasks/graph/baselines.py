"""The models that SRCG is scored beside, fitted on the same rows. Each gives estimates for a level's test rows."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from threadpoolctl import threadpool_limits
from torch import Tensor, nn

from srcg.models.graph.encoders import DenseEncoder
from srcg.models.graph.layers import MemberLinear
from srcg.models.graph.members import MemberOptimizer, MemberStack, OptimizerOptions, ReplayedFunction
from srcg.models.graph.targets import compute_estimates, compute_task_loss
from srcg.models.optimization import compute_decay_factor
from srcg.tasks.graph.levels import Level, Rows, iterate_batches, stack_rows
from srcg.tasks.graph.scores import compute_constant_estimates
from srcg.tasks.graph.settings import GraphSettings

MLP_LEARNING_RATE = 0.3  # divided by its width: wider layers need smaller steps
MLP_INFERENCE_ROWS = 256


def fit_baselines(level: Level, settings: GraphSettings, category_counts: Sequence[int]) -> dict[str, Tensor]:
    """Return the estimates of the constant predictor, and of the scikit-learn models that `settings` name."""
    estimates = {"constant": compute_constant_estimates(level)}
    if "linear" in settings.baselines:
        from sklearn.linear_model import LogisticRegression, Ridge

        scaled = _standardise_level(level, settings, category_counts)
        inputs = [_encode_indicators(rows.x.numpy(), category_counts) for rows in (scaled.train, scaled.test)]
        estimates["linear"] = _fit_estimators(level, inputs, Ridge, lambda: LogisticRegression(max_iter=1000), settings)
    if "trees" in settings.baselines:
        from sklearn.ensemble import HistGradientBoostingClassifier as Classifier
        from sklearn.ensemble import HistGradientBoostingRegressor as Regressor

        is_category = [0 < count < 255 for count in category_counts]  # past scikit-learn's limit, a code is a rank
        options = {"random_state": settings.seed, "early_stopping": False, "categorical_features": is_category}
        inputs = [level.train.x.numpy(), level.test.x.numpy()]
        estimates["trees"] = _fit_estimators(
            level, inputs, lambda: Regressor(**options), lambda: Classifier(**options), settings
        )
    return estimates


def fit_mlps(
    levels: Sequence[Level],
    runs: Sequence[GraphSettings],
    category_counts: Sequence[int],
    parameter_count: int,
    device: torch.device,
) -> list[Tensor]:
    """For each run, train an MLP of `parameter_count` on its batches, and keep the best validation loss's weights."""
    levels = [_standardise_level(level, run, category_counts) for level, run in zip(levels, runs, strict=True)]
    targets, first = levels[0].targets, levels[0]
    output_count = sum(target.width for target in targets)
    linear_term = len(category_counts) + sum(category_counts) + output_count + 2
    width = max(2, round((np.sqrt(linear_term**2 + 4 * parameter_count) - linear_term) / 2))
    stack = MemberStack([_create_mlp(category_counts, width, output_count, run.seed) for run in runs], device)
    optimizer = MemberOptimizer(stack, [OptimizerOptions(min(MLP_LEARNING_RATE / width, 1e-2))] * len(runs))
    step = ReplayedFunction(lambda x, truths: optimizer.descend(compute_task_loss(targets, stack.module(x), truths)))

    @torch.no_grad()
    def predict(x: Tensor) -> Tensor:
        return torch.cat([stack.module(batch) for batch in x.split(MLP_INFERENCE_ROWS, 1)], 1)

    validation_x, validation_truths = stack_rows(levels, [level.validation for level in levels], device)
    best_parameters, best_losses = stack.parameters.clone(), torch.full((len(runs),), torch.inf, device=device)
    for epoch in first.epochs:
        for update, batch in iterate_batches(levels, runs, epoch, device):
            optimizer.scale_learning_rates(compute_decay_factor(update, first.update_count))
            step(*batch)
        losses = compute_task_loss(targets, predict(validation_x), validation_truths)
        best_parameters = stack.parameters.where((losses < best_losses)[:, None], best_parameters)
        best_losses = losses.fmin(best_losses)
    stack.parameters.copy_(best_parameters)
    outputs = predict(torch.stack([level.test.x for level in levels]).to(device)).cpu()
    return [compute_estimates(level.targets, output) for level, output in zip(levels, outputs, strict=True)]


def _create_mlp(category_counts: Sequence[int], width: int, output_count: int, seed: int) -> nn.Sequential:
    torch.manual_seed(seed)
    first = DenseEncoder(category_counts, 1, width)
    return nn.Sequential(first, nn.ReLU(), MemberLinear(width, width), nn.ReLU(), MemberLinear(width, output_count))


def _standardise_level(level: Level, settings: GraphSettings, category_counts: Sequence[int]) -> Level:
    """The `paper` preset trains on raw values, but its baselines do not."""
    if settings.standardise:
        return level
    is_number = torch.tensor(category_counts) == 0
    mean, scale = level.train.x.mean(0) * is_number, level.train.x.std(0, correction=0) * is_number
    splits = level.train, level.validation, level.test
    train, validation, test = (Rows((x - mean) / scale.where(scale > 1e-6, 1), y) for x, y in splits)
    targets = [
        target if target.classes else replace(target, mean=y.mean().item(), scale=y.std(correction=0).item() or 1.0)
        for target, y in zip(level.targets, level.train.y.T, strict=True)
    ]
    return replace(level, targets=targets, train=train, validation=validation, test=test)


def _encode_indicators(x: np.ndarray, category_counts: Sequence[int]) -> Any:
    """Return `x` as it is if it has only numbers, and otherwise as a sparse matrix with an indicator for each code."""
    if not any(category_counts):
        return x.astype(np.float64)
    from scipy.sparse import csr_array

    counts = np.array(category_counts, np.int32)
    last_columns = (counts + 1).cumsum(dtype=np.int32) - 1
    columns = np.where(counts > 0, x, np.float32(0)).astype(np.int32)
    np.subtract(last_columns, columns + (counts > 0), out=columns)
    values, row_starts = np.where(counts > 0, np.float32(1), x), np.arange(len(x) + 1, dtype=np.int32) * len(counts)
    return csr_array((values.ravel(), columns.ravel(), row_starts), (len(x), int(last_columns[-1]) + 1))


def _fit_estimators(
    level: Level,
    inputs: Sequence[Any],
    create_regressor: Callable[[], Any],
    create_classifier: Callable[[], Any],
    settings: GraphSettings,
) -> Tensor:
    (train_x, test_x), parts = inputs, []
    with threadpool_limits(settings.threads):
        for target, y in zip(level.targets, level.train.y.T.numpy(), strict=True):
            if not target.classes:
                mean, scale = y.mean(), y.std() or 1  # a sparse fit runs in float32
                parts.append(
                    create_regressor().fit(train_x, (y - mean) / scale).predict(test_x)[:, None] * scale + mean
                )
                continue
            classes, probabilities = np.unique(y).astype(int), np.zeros((test_x.shape[0], len(target.classes)))
            probabilities[:, classes] = (
                create_classifier().fit(train_x, y).predict_proba(test_x) if len(classes) > 1 else 1
            )
            parts.append(probabilities[:, -target.width :])
    return torch.from_numpy(np.hstack(parts, dtype=np.float64))
