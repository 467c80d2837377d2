"""Fitting a `LinearPath` by ridge regression, with each head's penalty and views chosen by cross-validation."""

import torch
from torch import Tensor
from torch.nn import functional

from srcg.models.refnet.calibration import compute_nll, minimize
from srcg.models.refnet.linear import VIEWS, LinearPath
from srcg.models.refnet.loss import ACTION, COLUMNS, QUALITY

FOLDS = 5
PENALTIES = (1e4, 1e3, 300, 100, 30, 10, 3, 1, 0.1, 0.01)
MAX_COMPONENTS = 256  # of the embedding, and of the other features: solving costs the cube of this


def fit_linear_path(
    views: Tensor, labels: Tensor, weights: Tensor, units: Tensor, width: int, actions: int, embedding_components: int
) -> LinearPath:
    """Fit a path to `views` (N, VIEWS, F), whose first `width` features are the embedding.

    `labels` and `weights` are (N, 4). Examples with equal `units` share a fold.
    """
    path = LinearPath(views.shape[2], 3 + actions).requires_grad_(False)
    basis = torch.block_diag(
        _compute_basis(views[..., :width], embedding_components), _compute_basis(views[..., width:], MAX_COMPONENTS)
    )
    inputs = (views @ basis.T).flatten(1)
    for head, columns in enumerate(COLUMNS):
        labelled = ~labels[:, head].isnan()
        if labelled.any():
            folds = units[labelled].unique(return_inverse=True)[1] % FOLDS
            slopes, path.bias[columns] = _fit_head(
                head, inputs[labelled], labels[labelled, head], weights[labelled, head], folds, actions
            )
            path.weight[columns] = slopes.T.unflatten(1, (VIEWS, -1)) @ basis
    return path


def _compute_basis(views: Tensor, max_components: int) -> Tensor:
    """Return orthonormal rows that span the features or, if those are too many, their principal components."""
    if views.shape[2] <= max_components:
        return torch.eye(views.shape[2])
    _, values, vectors = torch.linalg.svd(views[:: max(1, len(views) // 512)].flatten(0, 1), full_matrices=False)
    return vectors[values >= 1e-4 * values[0]][:max_components]


def _fit_head(
    head: int, inputs: Tensor, labels: Tensor, weights: Tensor, folds: Tensor, actions: int
) -> tuple[Tensor, Tensor]:
    targets = functional.one_hot(labels.long(), actions).float() if head == ACTION else labels[:, None]
    normalized_weights = weights / weights.sum()
    input_mean, target_mean = normalized_weights @ inputs, normalized_weights @ targets
    sqrt_weights = (normalized_weights * len(normalized_weights)).sqrt()[:, None]
    slopes, held_out = _fit_ridge((inputs - input_mean) * sqrt_weights, (targets - target_mean) * sqrt_weights, folds)
    if head < QUALITY:
        return slopes, target_mean - input_mean @ slopes
    # Least squares ranks classes well but gives no probabilities. A slope and intercepts turn its scores into logits.
    score_std = (held_out / sqrt_weights).square().mean().sqrt().clamp(min=1e-9)
    scores = held_out / sqrt_weights / score_std

    def objective(coefficients: Tensor) -> Tensor:
        return (
            compute_nll(head, scores * coefficients[0].exp() + coefficients[1:], labels.double(), weights.double())
            + coefficients.square().sum() / 8
        )

    coefficients = minimize(objective, torch.zeros(1 + targets.shape[1], dtype=torch.float64)).float()
    slopes = slopes * coefficients[0].exp() / score_std
    return slopes, coefficients[1:] - input_mean @ slopes


def _fit_ridge(inputs: Tensor, targets: Tensor, folds: Tensor) -> tuple[Tensor, Tensor]:
    """Return the slopes for the best penalty and views, and their out-of-fold predictions."""
    masks = [folds == fold for fold in folds.unique()]
    grams = [(inputs[mask].T @ inputs[mask]).double() for mask in masks]
    moments = [(inputs[mask].T @ targets[mask]).double() for mask in masks]
    gram, moment = torch.stack(grams).sum(0), torch.stack(moments).sum(0)

    def solve(gram: Tensor, moment: Tensor, first_column: int, penalty: float) -> Tensor:
        system = gram[first_column:, first_column:].clone()
        system.diagonal().add_(penalty + 1e-6 * system.diagonal().max())  # 1e-6 exceeds fp32 rounding
        solved = torch.cholesky_solve(moment[first_column:], torch.linalg.cholesky_ex(system).L)
        return functional.pad(solved, (0, 0, first_column, 0)).float()

    systems = [(gram - fold_gram, moment - fold_moment) for fold_gram, fold_moment in zip(grams, moments, strict=True)]
    trials = []
    # A label that belongs to a whole stream is best read from the window's mean alone, which is the last view.
    for first_column in (len(gram) - len(gram) // VIEWS, 0):
        last_error = torch.inf
        for penalty in PENALTIES:
            held_out = torch.zeros_like(targets)
            for mask, system in zip(masks, systems, strict=True):
                held_out[mask] = inputs[mask] @ solve(*system, first_column, penalty)
            error = (held_out - targets).square().sum().item()
            trials.append((error, first_column, penalty, held_out))
            if error > 1.002 * last_error:
                break
            last_error = error
    _, first_column, penalty, held_out = min(trials, key=lambda trial: trial[0])
    return solve(gram, moment, first_column, penalty), held_out
