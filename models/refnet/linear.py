"""A linear model on the latest tokens and window means: `stable`'s second path, and the probe baseline."""

import torch
from torch import Tensor, nn

from srcg.models.refnet.batch import Batch
from srcg.models.refnet.scan import compute_window_mean, gather_recent

RECENT = 8
VIEWS = 4  # the last token, the one before it, the mean of the last RECENT, and the mean of the last `max_len`


def pool_views(features: Tensor, batch: Batch, max_len: int) -> Tensor:
    """Pool `features` (T, F) into views (S, VIEWS, F)."""
    tokens, recent = batch.output_tokens, gather_recent(batch, "linear.recent", features, RECENT)
    recent_mean = recent.sum(1) / (batch.positions[tokens, None] + 1).clamp(max=RECENT)
    mean = compute_window_mean(batch, "linear.mean", features, max_len)
    # Means have less variance than single tokens. Doubling them balances the shared ridge penalty.
    return torch.stack([recent[:, 0], recent[:, 1], 2 * recent_mean, 2 * mean], 1)


class LinearPath(nn.Module):
    def __init__(self, features: int, outputs: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(outputs, VIEWS, features))
        self.bias = nn.Parameter(torch.zeros(outputs))

    def forward(self, features: Tensor, batch: Batch, max_len: int) -> Tensor:
        """Apply a linear map to `pool_views`. Projecting before pooling is cheaper."""
        pooled = pool_views(features @ self.weight.flatten(0, 1).T, batch, max_len).unflatten(2, (-1, VIEWS))
        return self.bias + pooled.diagonal(dim1=1, dim2=3).sum(2)
