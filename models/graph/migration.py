"""Weights of format 1, in which a text column was an indicator input for each of its categories."""

from functools import reduce

import torch
from torch import Tensor

from srcg.models.graph.encoders import compute_curve_basis
from srcg.models.graph.network import SRCG


def fold_indicators(weights: dict[str, Tensor], model: SRCG) -> dict[str, Tensor]:
    """Return `weights` for `model`, which has one categorical input in place of each block of indicators."""
    counts, weights = model.category_counts, dict(weights)
    if not any(counts):
        return weights
    blocks = torch.arange(sum(count or 1 for count in counts)).split([count or 1 for count in counts])
    indicator_blocks = [block for block, count in zip(blocks, counts, strict=True) if count]
    first_inputs = torch.stack([block[0] for block in blocks])

    def build_table(when_clear: Tensor, when_set: Tensor) -> Tensor:
        """Return the embedding of each code from what each indicator adds when it is 0 and when it is 1."""
        gains = [torch.cat([torch.zeros_like(when_set[:1]), (when_set - when_clear)[b]]) for b in indicator_blocks]
        return torch.cat([when_clear[block].sum(0) + gain for block, gain in zip(indicator_blocks, gains, strict=True)])

    for prefix in ("encoder", "encoder.hubs"):
        if (matrix := weights.get(f"{prefix}.weight")) is not None:
            weights[f"{prefix}.categories.weight"] = build_table(torch.zeros_like(matrix.T), matrix.T)
            weights[f"{prefix}.weight"] = matrix[:, first_inputs]
    if (knots := weights.get("encoder.knots")) is not None:
        curves = reduce(torch.add, [weights[name] for name in ("encoder.own", "encoder.shared") if name in weights])
        basis = compute_curve_basis(torch.tensor([[0.0], [1.0]]).expand(1, 2, len(knots)), knots[None])[0]
        weights["encoder.categories.weight"] = build_table(*(basis @ curves).unbind(1))
        for name in {"encoder.knots", "encoder.own"} & set(weights):
            weights[name] = weights[name][first_inputs[torch.tensor(counts) == 0]]
    return weights
