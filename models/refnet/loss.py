"""The four heads' losses.

Outputs are (B, 3 + actions): valence, SMD, the quality logit and the action logits.
Labels are (B, 4), in the order of `HEADS`, with the action as its index and NaN for whatever is missing.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

VALENCE, SMD, QUALITY, ACTION = range(4)
COLUMNS = (slice(0, 1), slice(1, 2), slice(2, 3), slice(3, None))


def compute_example_losses(head: int, outputs: Tensor, labels: Tensor) -> Tensor:
    """Return the per-example loss of `head`, from its output columns and its labels, none of which is NaN."""
    if head == ACTION:
        return functional.cross_entropy(outputs, labels.long(), reduction="none")
    if head == QUALITY:
        return functional.binary_cross_entropy_with_logits(outputs[:, 0], labels, reduction="none")
    return (outputs[:, 0] - labels).square()


def compute_head_losses(outputs: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """Return each head's mean loss over its labels (0 if it has none) and its label count."""
    labelled, filled = ~labels.isnan(), labels.nan_to_num()
    losses = torch.stack(
        [compute_example_losses(head, outputs[:, COLUMNS[head]], filled[:, head]) for head in range(4)], 1
    )
    counts = labelled.sum(0)
    return losses.where(labelled, 0).sum(0) / counts.clamp(min=1), counts


class LossWeights(nn.Module):
    """The weighted sum of the heads' losses.

    Learned weights follow Kendall, Gal and Cipolla's uncertainty weighting: each converges to the inverse of its
    head's loss, so that no head dominates through its units or its noise.
    """

    fixed: Tensor

    def __init__(self, weights: Sequence[float], learn: bool) -> None:
        super().__init__()
        self.register_buffer("fixed", torch.tensor(weights))
        self.log_variance = nn.Parameter(torch.zeros(len(weights)), requires_grad=learn)

    def compute_weights(self) -> Tensor:
        return self.fixed * (-self.log_variance).exp()

    def forward(self, losses: Tensor, counts: Tensor) -> Tensor:
        return ((self.compute_weights() * losses + self.fixed * self.log_variance) * (counts > 0)).sum()
