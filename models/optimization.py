"""The optimiser, learning-rate schedule and weight average that both models train with."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.optim.adamw import adamw
from torch.optim.swa_utils import get_ema_multi_avg_fn

WARM_UP_SHARE = 0.05


@dataclass
class ParameterGroup:
    """`learning_rate` may change between steps. In a CUDA graph it must be a tensor that is changed in place."""

    parameters: list[Tensor]
    learning_rate: float | Tensor
    weight_decay: float = 0.0


class AdamW:
    """Fused AdamW through torch's functional API. The class `torch.optim.AdamW` takes 1.5 s to import the compiler."""

    def __init__(self, *groups: ParameterGroup) -> None:
        self.groups = groups
        # For each parameter: the first moment, the second moment and the step count.
        self.state = [
            [(torch.zeros_like(p), torch.zeros_like(p), torch.zeros((), device=p.device)) for p in group.parameters]
            for group in groups
        ]

    def state_dict(self) -> list[Tensor]:
        return [tensor for group in self.state for entry in group for tensor in entry]

    def load_state_dict(self, tensors: Sequence[Tensor]) -> None:
        for tensor, saved in zip(self.state_dict(), tensors, strict=True):
            tensor.copy_(saved)

    def reset(self) -> None:
        for tensor in self.state_dict():
            tensor.zero_()

    @torch.no_grad()
    def step(self) -> None:
        """Update each parameter that has a `grad`."""
        for group, state in zip(self.groups, self.state, strict=True):
            rows = [(p, p.grad, *entry) for p, entry in zip(group.parameters, state, strict=True) if p.grad is not None]
            if not rows:
                continue
            parameters, gradients, means, squares, steps = map(list, zip(*rows, strict=True))
            adamw(
                parameters,
                gradients,
                means,
                squares,
                [],
                steps,
                fused=True,
                amsgrad=False,
                maximize=False,
                beta1=0.9,
                beta2=0.999,
                eps=1e-8,
                lr=group.learning_rate,
                weight_decay=group.weight_decay,
            )

    def zero_grad(self) -> None:
        for group in self.groups:
            for parameter in group.parameters:
                parameter.grad = None


def compute_decay_factor(update: int, update_count: int) -> float:
    """Return the share of the peak learning rate at `update`: a linear warm-up, then a linear decay to zero."""
    return min((update + 1) / max(1, WARM_UP_SHARE * update_count), 1 - update / update_count)


def update_average(averages: list[Tensor], parameters: list[Tensor], decay: float) -> None:
    """Set each of `averages` to `decay` x itself + (1 - `decay`) x its parameter."""
    get_ema_multi_avg_fn(decay)(averages, parameters, None)
