"""Few-shot adaptation: each head's new outputs as a linear function of all of a trained network's outputs.

With so few parameters, a few dozen examples suffice to shift, scale, swap or rename the predictions.
"""

import torch
from torch import Tensor

from srcg.models.refnet.calibration import compute_nll, minimize
from srcg.models.refnet.loss import COLUMNS, compute_example_losses

PRIOR_STDS = (0.01, 0.1, 0.3, 1.0, 3.0)  # candidates for cross-validation
FOLDS = 4


def fit_mapping(inputs: Tensor, labels: Tensor, weights: Tensor, prior: Tensor) -> Tensor:
    """Return the matrix that maps `inputs` (N, I) to outputs for `labels` (N, 4), regularized towards `prior`."""
    mapping = prior.clone()
    for head, rows in enumerate(COLUMNS):
        labelled = ~labels[:, head].isnan()
        if labelled.any():
            tensors = inputs[labelled], labels[labelled, head], weights[labelled, head], prior[rows]
            mapping[rows] = _fit_head(head, *(tensor.double() for tensor in tensors))
    return mapping


def _fit_head(head: int, inputs: Tensor, labels: Tensor, weights: Tensor, prior: Tensor) -> Tensor:
    def solve(prior_std: float, mask: Tensor) -> Tensor:
        def objective(delta: Tensor) -> Tensor:
            outputs = inputs[mask] @ (prior + prior_std * delta).T
            return compute_nll(head, outputs, labels[mask], weights[mask]) + delta.square().sum() / 2

        return prior + prior_std * minimize(objective, torch.zeros_like(prior))

    def cross_validate(prior_std: float) -> float:
        outputs = torch.cat([inputs[folds == fold] @ solve(prior_std, folds != fold).T for fold in range(FOLDS)])
        return (weights @ compute_example_losses(head, outputs, labels)).item()

    folds = torch.arange(len(labels)) * FOLDS // len(labels)
    return solve(min(PRIOR_STDS, key=cross_validate), folds >= 0)
