"""A packed batch: the tokens of all sequences, concatenated without padding."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import torch
from torch import Tensor


@dataclass(frozen=True)
class Batch:
    """B sequences with T tokens and E edges in total, and S predictions. Optional inputs are None when absent.

    For a causal network, the first sequence may continue the last sequence of the previous batch. The two batches then
    share `memory`, which each forward pass updates, and an edge to an earlier batch has a negative token index.
    """

    embeddings: Tensor  # (T, width)
    lengths: Tensor  # (B,)
    names: Tensor | None = None  # (T,) an index into the model's token names, -1 for any other name
    metrics: Tensor | None = None  # (T, 2) valence and SMD, NaN where missing
    edges: Tensor | None = None  # (E, 3) source token, target token (both of one sequence) and type
    edge_weights: Tensor | None = None  # (E,)
    inputs: Tensor | None = None  # (T, columns) the named inputs and record features, NaN where missing
    terms: Tensor | None = None  # (N, 3) token, hashed n-gram and count, sorted by token
    steps: Tensor | None = None  # (S,) the tokens to predict after. None: the last of each sequence
    offset: int = 0  # the number of tokens of the first sequence in earlier batches
    memory: dict[str, Tensor] = field(default_factory=dict)

    @classmethod
    def from_padded(cls, embeddings: Tensor, lengths: Tensor | None = None) -> Self:
        """Pack right-padded `embeddings` (B, L, width). Without `lengths`, trailing zero rows are padding."""
        batch_size, max_length, _ = embeddings.shape
        positions = torch.arange(max_length, device=embeddings.device)
        if lengths is None:
            lengths = (embeddings.ne(0).any(-1) * (positions + 1)).amax(1)
        lengths = torch.as_tensor(lengths, device=embeddings.device).long()
        if lengths.shape != (batch_size,) or lengths.min() < 0 or lengths.max() > max_length:
            raise ValueError(f"lengths must be {batch_size} numbers from 0 to {max_length}, not {lengths.tolist()}")
        return cls(embeddings[positions < lengths[:, None]], lengths)

    def to(self, device: torch.device) -> Self:
        values = {name: getattr(self, name) for name in self.__dataclass_fields__}
        moved: dict[str, Any] = {name: value.to(device) for name, value in values.items() if isinstance(value, Tensor)}
        return replace(self, **moved)

    @cached_property
    def token_positions(self) -> tuple[Tensor, Tensor, Tensor]:
        """Each token's sequence index, and its offsets from that sequence's start and end in this batch."""
        sequence = torch.repeat_interleave(self.lengths)
        from_end = self.lengths.cumsum(0)[sequence] - 1 - torch.arange(len(sequence), device=sequence.device)
        return sequence, self.lengths[sequence] - 1 - from_end, from_end

    @cached_property
    def positions(self) -> Tensor:
        """Each token's position in its sequence, counting the tokens of earlier batches."""
        sequence, from_start, _ = self.token_positions
        return from_start + self.offset * (sequence == 0)

    @cached_property
    def output_tokens(self) -> Tensor:
        return self.lengths.cumsum(0) - 1 if self.steps is None else self.steps
