"""Plasticity rules that read no signal. SIVF must not say that any of them helped."""

import torch
from torch import Tensor

from srcg.models.graph.plasticity import Signals


def connect_ring(A: Tensor, signals: Signals) -> Tensor:
    ring = torch.eye(len(A), device=A.device).roll(1, 0)
    return signals.config.w_max * (ring + ring.T)


def connect_all(A: Tensor, signals: Signals) -> Tensor:
    return torch.full_like(A, signals.config.w_max)


def connect_random_pairs(A: Tensor, signals: Signals) -> Tensor:
    """Draw two-way edges of full weight once: the `error` rule's kind of graph, at random positions."""
    if "graph" not in signals.memory:
        first, second = torch.randperm(len(A) // 2 * 2).reshape(2, -1)
        A = torch.zeros_like(A)
        A[first, second] = A[second, first] = signals.config.w_max
        signals.memory["graph"] = A
    return signals.memory["graph"].clone()
