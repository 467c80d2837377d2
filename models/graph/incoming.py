"""The bound on a node's incoming weights, for tensors and arrays alike, so that SIVF does not import torch."""

from typing import Any


def bound_incoming[Matrix: Any](A: Matrix, limit: float | None) -> Matrix:
    """Scale each column of `A` to an absolute sum of at most `limit`, which bounds the spectral radius too."""
    return A if limit is None else A * (limit / abs(A).sum(-2).clip(min=limit))[..., None, :]
