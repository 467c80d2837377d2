"""The parts of the causal encoder: sliding-window attention, and the summary of the history beyond the window."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from srcg.models.refnet.batch import Batch
from srcg.models.refnet.scan import compute_running_max, compute_running_mean, prepend_memory

QUERY_BLOCK = 16


class SlidingWindow:
    """Each token attends to the last `max_len` tokens of its sequence, so the cost is linear in the token count.

    The batch's tokens form rows of `queries` tokens. A row's keys are its own tokens and the `context` before them.
    """

    def __init__(self, batch: Batch, max_len: int) -> None:
        self.batch, self.token_count, device = batch, len(batch.positions), batch.positions.device
        reach = batch.positions.clamp(max=max_len - 1)
        # Multiples of 8, because the bf16 kernels are compiled anew for each shape.
        self.capacity, self.context = (8 * math.ceil(count / 8) for count in (max_len - 1, int(reach.max())))
        self.queries = 1 if self.token_count == 1 else QUERY_BLOCK
        self.padding = -self.token_count % self.queries
        self.reach = functional.pad(reach, (0, self.padding)).view(-1, self.queries)
        key_offsets = torch.arange(-self.context, self.queries, device=device)
        self.distances = torch.arange(self.queries, device=device)[:, None] - key_offsets  # (queries, keys)
        self.key_tokens = torch.arange(0, self.token_count, self.queries, device=device)[:, None] + key_offsets

    def build_bias(self, slopes: Tensor) -> Tensor:
        """Return the mask plus the ALiBi bias with each head's slope: (rows, heads, queries, keys)."""
        is_visible = (self.distances >= 0) & (self.distances <= self.reach[:, None, :, None])
        return (-slopes[:, None, None] * self.distances).where(is_visible, -torch.inf)

    def add_edge_scores(self, bias: Tensor, edges: Tensor, scores: Tensor) -> Tensor:
        """Add `scores` (E, 2 directions, heads) where the later end of each edge attends to the earlier end."""
        _, heads, queries, keys = bias.shape
        later, distance = edges[:, :2].amax(1), (edges[:, 0] - edges[:, 1]).abs()
        scores = scores[:, 0].where((edges[:, 0] == later)[:, None], scores[:, 1]) * (distance <= self.context)[:, None]
        column = (self.context + later % queries - distance).clamp(min=0)[:, None]
        head = torch.arange(heads, device=bias.device)
        indices = ((later[:, None] // queries * heads + head) * queries + later[:, None] % queries) * keys + column
        return bias.flatten().index_add(0, indices.flatten(), scores.flatten().to(bias.dtype)).view(bias.shape)

    def gather_keys(self, memory_key: str, projected: Tensor) -> Tensor:
        """Arrange `projected`, the keys and values of the tokens, as (rows * keys, columns)."""
        extended = prepend_memory(self.batch, memory_key, projected[: self.token_count], self.capacity)
        return extended.index_select(0, (self.key_tokens.flatten() + self.capacity).clamp(max=len(extended) - 1))

    def expand_attention(self, attention: Tensor) -> Tensor:
        """Convert `attention` (rows * heads, queries, keys) to (heads, T, T)."""
        weights = attention.unflatten(0, (len(self.key_tokens), -1)).transpose(0, 1).flatten(1, 2)
        tokens = self.key_tokens.clamp(0, self.token_count - 1).repeat_interleave(self.queries, 0).expand_as(weights)
        return weights.new_zeros(*weights.shape[:2], self.token_count).scatter_add(2, tokens, weights)


class HistorySummary(nn.Module):
    """The mean and the maximum of learned features over all tokens so far. A maximum keeps a single early event."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm, self.encode, self.decode = nn.LayerNorm(width), nn.Linear(width, width), nn.Linear(2 * width, width)

    def forward(self, states: Tensor, batch: Batch) -> Tensor:
        features = self.encode(self.norm(states)).float()
        means, maxima = (
            compute_running_mean(batch, "mean", features.relu()),
            compute_running_max(batch, "max", features),
        )
        return self.decode(torch.cat([means, maxima], 1))
