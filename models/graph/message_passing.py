"""Damped message passing, H <- (1 - alpha) H + alpha ReLU(H W + A^T H + drive), with a hand-written gradient.

States are (M, N, B, d): members, nodes, rows and width. Viewed as (M, N B, d) and as (M, N, B d), one buffer serves
both products with no copy.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn import functional as F

# Below this many multiplications in one member's product, converting to bf16 costs more than it saves.
MIN_BF16_MULTIPLICATIONS = 2**19


class Rounds(NamedTuple):
    total: int
    alpha: float
    lag: int  # the second result is the state this many rounds before the last
    dtype: torch.dtype  # of the products


def propagate_messages(
    initial: Tensor, W: Tensor, drive: Tensor, A: Tensor | None, rounds: Rounds
) -> tuple[Tensor, Tensor]:
    """Return the last state and the one `rounds.lag` before it.

    `W` is (M, d, d), `A` is (M, N, N) and gets no gradient, and `drive` is (M, 1, 1, d) or shaped as `initial`.
    """
    is_small = initial[0].numel() * W.shape[-1] < MIN_BF16_MULTIPLICATIONS
    rounds = rounds._replace(lag=min(rounds.lag, rounds.total), dtype=initial.dtype if is_small else rounds.dtype)
    if torch.is_grad_enabled():
        return _MessagePassing.apply(initial, W, drive, A, rounds)
    states, _ = _run_rounds(initial, W, drive, A, rounds, buffer_size=rounds.lag)
    final, earlier = (states[index % len(states)] for index in (rounds.total, rounds.total - rounds.lag))
    return final.to(initial.dtype), earlier.to(initial.dtype)


def _run_rounds(
    initial: Tensor, W: Tensor, drive: Tensor, A: Tensor | None, rounds: Rounds, buffer_size: int
) -> tuple[Tensor, Tensor]:
    """Return ring buffers that hold the states and the ReLU outputs of the last `buffer_size` rounds."""
    # One allocation, because the allocator keeps one block between steps, and returns two to the system.
    buffer = initial.new_empty((2 * buffer_size + 1, *initial.shape), dtype=rounds.dtype)
    states, proposals = buffer.tensor_split([buffer_size + 1])
    states[0] = initial
    W, drive = _prepare_operand(W, rounds.dtype), drive.to(rounds.dtype).flatten(1, 2).squeeze(0)
    incoming = None if A is None else _prepare_operand(A.mT, rounds.dtype)
    (H, H_by_node), (Z, Z_by_node) = _view_rounds(states), _view_rounds(proposals)
    Z_bits = _view_as_integers(proposals).unbind()
    add_product = torch.addmm if len(initial) == 1 else torch.baddbmm
    for index in range(rounds.total):
        h, z = index % len(H), index % len(Z)
        add_product(drive, H[h], W, out=Z[z])
        if incoming is not None:
            add_product(Z_by_node[z], incoming, H_by_node[h], out=Z_by_node[z])
        Z_bits[z].clamp_min_(0)
        torch.lerp(H[h], Z[z], rounds.alpha, out=H[(index + 1) % len(H)])
    return states, proposals


def _view_rounds(buffer: Tensor) -> tuple[tuple[Tensor, ...], tuple[Tensor, ...]]:
    """Return each round of `buffer` as (M, N B, d) and as (M, N, B d), without the member axis if M is 1."""
    return buffer.flatten(2, 3).squeeze(1).unbind(), buffer.flatten(3).squeeze(1).unbind()


def _prepare_operand(matrices: Tensor, dtype: torch.dtype) -> Tensor:
    """Return `matrices` row-major in `dtype`. Tensor cores need rows that start at multiples of 16 bytes."""
    matrices, width = matrices.squeeze(0).to(dtype), matrices.shape[-1]
    return matrices.contiguous() if matrices.is_cpu else F.pad(matrices, (0, -width % 8)).contiguous()[..., :width]


def _view_as_integers(values: Tensor) -> Tensor:
    """Integers have the sign and the zero of the floats. ReLU and its gate are five times faster on them in bf16."""
    return values.view({2: torch.int16, 4: torch.int32, 8: torch.int64}[values.element_size()])


class _MessagePassing(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, initial: Tensor, W: Tensor, drive: Tensor, A: Tensor | None, rounds: Rounds
    ) -> tuple[Tensor, Tensor]:
        states, proposals = _run_rounds(initial, W, drive, A, rounds, buffer_size=rounds.total)
        through_edges = None if A is None else _prepare_operand(rounds.alpha * A, rounds.dtype)
        ctx.save_for_backward(states, proposals, _prepare_operand(rounds.alpha * W.mT, rounds.dtype), through_edges)
        ctx.rounds, ctx.drive_shape = rounds, drive.shape
        return states[-1].to(initial.dtype, copy=True), states[-1 - rounds.lag].to(initial.dtype, copy=True)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, final_grad: Tensor, earlier_grad: Tensor) -> tuple[Tensor | None, ...]:
        # Round by round, `gated` is overwritten with the gradient at the ReLU's input, divided by alpha.
        states, gated, through_self, through_edges = ctx.saved_tensors
        count, alpha, lag, dtype = ctx.rounds
        member_count, width = len(final_grad), final_grad.shape[-1]
        grad = final_grad.to(dtype, copy=True, memory_format=torch.contiguous_format)
        (G, G_by_node), ([grad_by_row], [grad_by_node]) = _view_rounds(gated), _view_rounds(grad[None])
        G_bits, grad_bits = _view_as_integers(gated).unbind(), _view_as_integers(grad)
        add_product = Tensor.addmm_ if member_count == 1 else Tensor.baddbmm_
        for index in reversed(range(count)):
            G_bits[index].clamp_max_(1).mul_(grad_bits)
            add_product(grad_by_row, G[index], through_self, beta=1 - alpha)
            if through_edges is not None:
                add_product(grad_by_node, through_edges, G_by_node[index])
            if index == count - lag:
                grad += earlier_grad
        shape = (count * member_count, -1, width)
        W_grad = torch.bmm(gated.view(shape).mT, states[:-1].view(shape)).view(count, -1, width, width).sum(0).mT
        drive_grad = gated.sum(0).sum_to_size(ctx.drive_shape)
        full = final_grad.dtype
        return grad.to(full), W_grad.to(full).mul_(alpha), drive_grad.to(full).mul_(alpha), None, None
