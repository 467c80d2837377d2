"""Calibration on held-out predictions: the gain of each path, and conformal intervals."""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from srcg.models.refnet.loss import COLUMNS, QUALITY, compute_example_losses

GAIN_PRIOR_STD = 0.3  # regularizes the gains when there are few labels


def minimize(objective: Callable[[Tensor], Tensor], start: Tensor) -> Tensor:
    """Minimize `objective` over float64 CPU tensors by L-BFGS. torch's own L-BFGS imports its compiler."""
    from scipy import optimize

    @torch.enable_grad()
    def evaluate(values: np.ndarray) -> tuple[float, np.ndarray]:
        point = torch.tensor(values).view(start.shape).requires_grad_()
        value = objective(point)
        return value.item(), torch.autograd.grad(value, point)[0].flatten().numpy()

    result = optimize.minimize(evaluate, start.flatten().numpy(), jac=True, method="L-BFGS-B", options={"maxiter": 30})
    return torch.tensor(result.x).view(start.shape)


def compute_nll(head: int, outputs: Tensor, labels: Tensor, weights: Tensor) -> Tensor:
    """Return the weighted negative log-likelihood. Valence and SMD assume Gaussian noise of unknown variance."""
    total = weights @ compute_example_losses(head, outputs, labels)
    return weights.sum() / 2 * (total + 1e-9).log() if head < QUALITY else total


def fit_gains(paths: Tensor, labels: Tensor, weights: Tensor, prior: Tensor) -> Tensor:
    """Return the gains (paths, outputs) with which `paths` (N, paths, outputs) best predict `labels` (N, 4).

    For probabilities this is temperature scaling per path. `weights` (N, 4) weights the labels, and `prior` (paths,)
    is the mean of the gains' Gaussian prior.
    """
    gains = torch.empty_like(paths[0])
    for head, columns in enumerate(COLUMNS):
        labelled = ~labels[:, head].isnan()
        tensors = (
            tensor.double()
            for tensor in (paths[labelled][:, :, columns], labels[labelled, head], weights[labelled, head])
        )
        gains[:, columns] = _fit_head_gains(head, prior.double(), *tensors)[:, None]
    return gains


def _fit_head_gains(head: int, prior: Tensor, paths: Tensor, labels: Tensor, weights: Tensor) -> Tensor:
    def objective(gains: Tensor) -> Tensor:
        penalty = ((gains - prior) / GAIN_PRIOR_STD).square().sum() / 2
        return compute_nll(head, (paths * gains[:, None]).sum(1), labels, weights) + penalty

    return minimize(objective, prior).clamp(min=0)


def compute_conformal_radius(errors: Tensor, coverage: float) -> float | None:
    """Return the interval half-width that has probability `coverage`, or None if there are too few `errors`."""
    errors = errors[~errors.isnan()].abs()
    rank = math.ceil((len(errors) + 1) * coverage - 1e-9)
    return errors.kthvalue(rank).values.item() if rank <= len(errors) else None
