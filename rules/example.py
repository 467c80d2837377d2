"""A plasticity rule of your own: srcg sweep --dataset wiring --set rule=rules/example.py:strongest_pairs --controls."""

from torch import Tensor

from srcg.models.graph.plasticity import Signals


def strongest_pairs(A: Tensor, signals: Signals, decay: float = 1.0) -> Tensor:
    """Join each node to the one whose activity, times its own, has best predicted the error so far."""
    assert signals.activity is not None and signals.error is not None
    products = (signals.activity * signals.error).T @ signals.activity
    signals.memory["total"] = total = decay * signals.memory.get("total", 0) + products
    partner = total.abs().fill_diagonal_(0).argmax(0, keepdim=True)
    return A.zero_().scatter(0, partner, signals.config.w_max)
