"""The transformer encoder. Each row packs several sequences, which minimizes padding."""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn

from srcg.models.refnet.config import Architecture
from srcg.models.refnet.dropout import dropout

KeyGather = Callable[[Tensor], Tensor]


def pack_rows(lengths: list[int]) -> tuple[list[int], int, int]:
    """Pack sequences by first-fit decreasing. Return each one's first slot, the row count and the row length."""
    # Rounded up because the bf16 kernels are compiled anew for each shape.
    size = max(8, 8 * math.ceil(max(lengths) / 8))
    used: list[int] = []
    starts = [0] * len(lengths)
    for index in sorted(range(len(lengths)), key=lambda index: -lengths[index]):
        row = next((row for row, occupied in enumerate(used) if occupied + lengths[index] <= size), len(used))
        if row == len(used):
            used.append(0)
        starts[index] = row * size + used[row]
        used[row] += lengths[index]
    return starts, len(used), size


def encode_positions(positions: Tensor, width: int) -> Tensor:
    """Return the sinusoidal encoding (T, width) of `positions`: sines in even columns, cosines in odd ones."""
    rates = 10_000 ** (-torch.arange(0, width, 2, device=positions.device) / width)
    angles = positions[:, None] * rates
    return torch.stack([angles.sin(), angles.cos()], -1).flatten(1)[:, :width]


def compute_slopes(architecture: Architecture, device: torch.device) -> Tensor:
    """Return the ALiBi slope of each head, a quarter of the previous head's."""
    return architecture.nearness_bias * 0.25 ** torch.arange(architecture.heads, device=device)


class EncoderLayer(nn.Module):
    """Equivalent to `nn.TransformerEncoderLayer` with ReLU, including its four dropouts."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.architecture, width = architecture, architecture.d_model
        self.in_proj, self.out_proj = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.linear1, self.linear2 = (
            nn.Linear(width, architecture.feedforward),
            nn.Linear(architecture.feedforward, width),
        )
        self.norm1, self.norm2 = nn.LayerNorm(width), nn.LayerNorm(width)
        nn.init.xavier_uniform_(self.in_proj.weight)
        nn.init.zeros_(self.in_proj.bias)
        nn.init.zeros_(self.out_proj.bias)

    def forward(self, states: Tensor, bias: Tensor, gather_keys: KeyGather | None = None) -> tuple[Tensor, Tensor]:
        """`states` is (rows * queries, width), and `bias` (rows * heads, queries, keys) is added to the scores.

        A row's keys are its queries, unless `gather_keys` selects others. Returns the new states and the attention
        weights, shaped as `bias`.
        """
        if self.architecture.norm_first:
            attended, attention = self._attend(self.norm1(states), bias, gather_keys)
            states = states + attended
            return states + self._feed_forward(self.norm2(states)), attention
        attended, attention = self._attend(states, bias, gather_keys)
        states = self.norm1(states + attended)
        return self.norm2(states + self._feed_forward(states)), attention

    def _attend(self, states: Tensor, bias: Tensor, gather_keys: KeyGather | None) -> tuple[Tensor, Tensor]:
        (_, queries, keys), heads, width = bias.shape, self.architecture.heads, self.architecture.d_model
        head_width = width // heads
        query, key, value = self.in_proj(states).split(width, 1)
        if gather_keys:
            key, value = gather_keys(torch.cat([key, value], 1)).split(width, 1)
        query, key, value = (
            part.view(-1, size, heads, head_width).transpose(1, 2).reshape(-1, size, head_width)
            for part, size in ((query, queries), (key, keys), (value, keys))
        )
        attention = torch.baddbmm(bias, query, key.transpose(1, 2), alpha=head_width**-0.5).softmax(-1)
        mixed = torch.bmm(self._apply_dropout(attention), value).view(-1, heads, queries, head_width)
        return self._apply_dropout(self.out_proj(mixed.transpose(1, 2).reshape(states.shape))), attention

    def _feed_forward(self, states: Tensor) -> Tensor:
        return self._apply_dropout(self.linear2(self._apply_dropout(self.linear1(states).relu_())))

    def _apply_dropout(self, values: Tensor) -> Tensor:
        return dropout(values, self.architecture.dropout * self.training)
