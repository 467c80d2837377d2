"""What the network's outputs stand for: scaled numbers, or the logits of classes. Tensors may have leading axes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import torch
from torch import Tensor
from torch.nn import functional as F


@dataclass(frozen=True)
class Target:
    """One predicted column. In tensors, a class is its index in `classes`."""

    name: str
    mean: float = 0.0
    scale: float = 1.0
    classes: list[str | int | float] = field(default_factory=list)

    @property
    def width(self) -> int:
        return len(self.classes) if len(self.classes) > 2 else 1

    def compute_estimate(self, outputs: Tensor) -> Tensor:
        """Return (B, width): the value in its own units, or each class's probability (of two, the second's)."""
        if not self.classes:
            return outputs.double() * self.scale + self.mean
        return outputs.sigmoid() if self.width == 1 else outputs.softmax(-1)

    def select_class(self, estimate: Tensor) -> Tensor:
        """Return the index of the most probable class."""
        return (estimate[..., 0] > 0.5).long() if self.width == 1 else estimate.argmax(-1)

    def encode_truth(self, y: Tensor) -> Tensor:
        """Return what a perfect estimate would be."""
        if self.width == 1:
            return y[..., None]
        return (y[..., None] == torch.arange(self.width, device=y.device)).to(y.dtype)

    def compute_row_losses(self, outputs: Tensor, scaled_truth: Tensor) -> Tensor:
        """Return the squared error or the cross-entropy of each row, as (B, 1)."""
        if not self.classes:
            return F.mse_loss(outputs, scaled_truth, reduction="none")
        if self.width == 1:
            return F.binary_cross_entropy_with_logits(outputs, scaled_truth, reduction="none")
        return -(outputs.log_softmax(-1) * scaled_truth).sum(-1, keepdim=True)


def split_outputs(targets: Sequence[Target], outputs: Tensor) -> Iterator[tuple[Target, Tensor]]:
    parts = outputs.split([target.width for target in targets], -1) if len(targets) > 1 else [outputs]
    return zip(targets, parts, strict=True)


def compute_task_loss(targets: Sequence[Target], outputs: Tensor, scaled_truths: Tensor) -> Tensor:
    """Return the mean over rows and targets of the scaled squared error or the cross-entropy."""
    pairs = zip(split_outputs(targets, outputs), split_outputs(targets, scaled_truths), strict=True)
    return torch.cat([target.compute_row_losses(part, truth) for (target, part), (_, truth) in pairs], -1).mean(
        (-2, -1)
    )


def compute_estimates(targets: Sequence[Target], outputs: Tensor) -> Tensor:
    return torch.cat(
        [target.compute_estimate(part).double() for target, part in split_outputs(targets, outputs.detach())], -1
    )


def encode_truths(targets: Sequence[Target], y: Tensor) -> Tensor:
    return torch.cat([target.encode_truth(y[..., index]) for index, target in enumerate(targets)], -1)


def scale_truths(targets: Sequence[Target], y: Tensor) -> Tensor:
    """Return the truths of `y` (B, targets) in the units of the network's outputs, as float32 (B, outputs)."""
    parts = [target.encode_truth((y[..., index] - target.mean) / target.scale) for index, target in enumerate(targets)]
    return torch.cat(parts, -1).float()


def compute_scaled_errors(targets: Sequence[Target], outputs: Tensor, scaled_truths: Tensor) -> Tensor:
    """Return target minus prediction, in the units of `scale_truths`."""
    unit_targets = [replace(target, mean=0.0, scale=1.0) for target in targets]
    return scaled_truths - compute_estimates(unit_targets, outputs).to(scaled_truths.dtype)


def list_output_scales(targets: Sequence[Target]) -> list[float]:
    return [target.scale for target in targets for _ in range(target.width)]
