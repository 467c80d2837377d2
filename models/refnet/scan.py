"""Causal operations on `values` (T, K): each row of a result depends only on its sequence up to that token.

Each operation keeps a state of fixed size in `batch.memory[key]`, from which the next batch continues.
"""

import torch
from torch import Tensor

from srcg.models.refnet.batch import Batch

SEQUENCE_SPACING = 1e6  # exceeds the range of the values in `compute_running_max`


def prepend_memory(batch: Batch, key: str, values: Tensor, count: int) -> Tensor:
    """Return `values` after the `count` rows that preceded them. The caller masks the rows of other sequences."""
    previous = batch.memory[key] if batch.offset else values.new_zeros(count, values.shape[1])
    extended = torch.cat([previous, values])
    batch.memory[key] = extended[len(values) :].detach()
    return extended


def gather_recent(batch: Batch, key: str, values: Tensor, count: int) -> Tensor:
    """Return (S, count, K): each output token's row and those before it, latest first, with zeros before the start."""
    tokens, lags = batch.output_tokens[:, None], torch.arange(count, device=values.device)
    rows = prepend_memory(batch, key, values, count).index_select(0, (tokens + count - lags).flatten())
    return rows.view(len(tokens), count, values.shape[1]).where((lags <= batch.positions[tokens])[..., None], 0)


def compute_window_mean(batch: Batch, key: str, values: Tensor, max_len: int) -> Tensor:
    """Return (S, K): the mean of the last `max_len` rows up to each output token."""
    totals = prepend_memory(batch, key, values, max_len).cumsum(0, dtype=torch.float64)
    ends, counts = batch.output_tokens + max_len, (batch.positions[batch.output_tokens] + 1).clamp(max=max_len)
    return ((totals.index_select(0, ends) - totals.index_select(0, ends - counts)) / counts[:, None]).to(values.dtype)


def compute_running_mean(batch: Batch, key: str, values: Tensor) -> Tensor:
    sequence, from_start, _ = batch.token_positions
    totals = values.cumsum(0, dtype=torch.float64)  # so that earlier sequences cancel without a rounding error
    first_tokens = torch.arange(len(values), device=values.device) - from_start
    sums = totals - (totals - values).index_select(0, first_tokens)
    if batch.offset:
        sums = sums + batch.memory[key] * (sequence == 0)[:, None]
    batch.memory[key] = sums[-1].detach()
    return (sums / (batch.positions[:, None] + 1)).to(values.dtype)


def compute_running_max(batch: Batch, key: str, values: Tensor) -> Tensor:
    sequence = batch.token_positions[0][:, None]
    maxima = values.gather(0, (values.detach().double() + SEQUENCE_SPACING * sequence.double()).cummax(0).indices)
    if batch.offset:
        maxima = maxima.maximum(batch.memory[key]).where(sequence == 0, maxima)
    batch.memory[key] = maxima[-1].detach()
    return maxima
