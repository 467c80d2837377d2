"""Layers over inputs (M, B, ...) whose parameters have a leading member axis, or none where M is 1."""

from collections.abc import Sequence
from itertools import accumulate

import torch
from torch import Tensor, nn
from torch.nn import functional as F


def add_member_axis(tensor: Tensor, dimension_count: int) -> Tensor:
    """Return `tensor` with a member axis, given the `dimension_count` that it has without one."""
    return tensor[None] if tensor.dim() == dimension_count else tensor


class MemberLinear(nn.Linear):
    def forward(self, x: Tensor) -> Tensor:
        # With the weight on the left, its gradient has the weight's memory layout.
        return torch.baddbmm(add_member_axis(self.bias, 1)[..., None], add_member_axis(self.weight, 2), x.mT).mT


class CategoryEmbedding(nn.Module):
    """A vector for each category of each categorical input, and one more for its unknown code, -1."""

    inputs: Tensor
    offsets: Tensor

    def __init__(self, category_counts: Sequence[int], width: int, std: float) -> None:
        super().__init__()
        inputs = [index for index, count in enumerate(category_counts) if count]
        *starts, size = accumulate((category_counts[index] + 1 for index in inputs), initial=0)
        self.register_buffer("inputs", torch.tensor(inputs), persistent=False)
        self.register_buffer("offsets", torch.tensor(starts) + 1, persistent=False)
        self.weight = nn.Parameter((torch.randn(size, width) * std).index_fill(0, self.offsets - 1, 0))

    def forward(self, x: Tensor) -> Tensor:
        """Look up the codes among the inputs (M, B, C), and return (M, categorical inputs, B, width)."""
        weight = add_member_axis(self.weight, 2)
        member_offsets = torch.arange(len(x), device=x.device)[:, None, None] * weight.shape[1]
        rows = x.index_select(2, self.inputs).long() + self.offsets + member_offsets
        return F.embedding(rows.mT, weight.flatten(0, 1))
