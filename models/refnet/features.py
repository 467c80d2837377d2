"""Token features: the embedding and, depending on the architecture, the name, metrics and edges."""

from collections.abc import Iterable, Sequence
from itertools import accumulate, pairwise

import torch
from torch import Tensor, nn

from srcg.models.refnet.batch import Batch

# Standard deviations after scaling, beside an embedding whose variances sum to 1.
METRIC_STD = 0.3
NAME_STD = 0.7  # of all the names together, and of each named input


class Features(nn.Module):
    """Columns: embedding, one-hot name, two metrics, their presence flags, degree by edge type and direction, the named
    inputs of `input_widths`, and their presence flags.

    With `causal`, an edge counts only at its later end.
    """

    centre: Tensor
    scale: Tensor

    def __init__(
        self, width: int, names: int, edge_types: int, metrics: bool, input_widths: Sequence[int], causal: bool
    ) -> None:
        super().__init__()
        self.width, self.names, self.edge_types, self.metrics = width, names, edge_types, metrics
        self.input_widths, self.causal = list(input_widths), causal
        self._input_start = width + names + 4 * metrics + 2 * edge_types
        self.size = self._input_start + sum(input_widths) + len(input_widths)
        self.register_buffer("centre", torch.zeros(self.size))
        self.register_buffer("scale", torch.ones(self.size))

    def forward(self, batch: Batch) -> Tensor:
        features = (self._build_columns(batch) - self.centre).mul_(self.scale)
        features[:, self.width :].nan_to_num_(0, torch.inf, -torch.inf)  # impute a missing value with the mean
        return features

    def fit(self, batches: Iterable[Batch]) -> None:
        """Set `centre` and `scale` from the training `batches`."""
        counts, sums, squares = torch.zeros(3, self.size, dtype=torch.float64, device=self.centre.device)
        for batch in batches:
            columns = self._build_columns(batch).double()
            counts += (~columns.isnan()).sum(0)
            sums += columns.nansum(0)
            squares += columns.square().nansum(0)
        centre = sums / counts.clamp(min=1)
        variance = squares / counts.clamp(min=1) - centre.square()
        variance[variance < 1e-12 * centre.square()] = 0  # rounding, in a constant column
        scale = METRIC_STD * variance.rsqrt()
        # One scale for the embedding preserves its geometry. One for the names avoids amplifying rare names.
        embedding, names = slice(self.width), slice(self.width, self.width + self.names)
        scale[embedding], scale[names] = variance[embedding].sum().rsqrt(), NAME_STD * variance[names].sum().rsqrt()
        for start, end in pairwise(accumulate(self.input_widths, initial=self._input_start)):
            scale[start:end] = NAME_STD * variance[start:end].sum().rsqrt()
        self.centre.copy_(centre)
        # A column that was constant in training must not affect predictions.
        self.scale.copy_(scale.where(variance > 0, 0))

    def _build_columns(self, batch: Batch) -> Tensor:
        embeddings = batch.embeddings
        count, parts = len(embeddings), [embeddings]
        if embeddings.shape[-1] != self.width:
            raise ValueError(f"the embeddings have width {embeddings.shape[-1]}, and this RefNet reads {self.width}")
        if self.names:
            names = embeddings.new_full((count,), -1) if batch.names is None else batch.names
            parts.append(names[:, None] == torch.arange(self.names, device=names.device))
        if self.metrics:
            metrics = embeddings.new_full((count, 2), torch.nan) if batch.metrics is None else batch.metrics
            parts += [metrics, ~metrics.isnan()]
        if self.edge_types:
            degrees = embeddings.new_zeros(count * self.edge_types, 2)
            if batch.edges is not None and batch.edge_weights is not None:
                for direction in (0, 1):
                    tokens, weights = batch.edges[:, direction], batch.edge_weights
                    if self.causal:
                        weights = weights * (tokens >= batch.edges[:, 1 - direction])
                    indices = tokens.clamp(min=0) * self.edge_types + batch.edges[:, 2]
                    degrees[:, direction].index_add_(0, indices, weights)
            parts.append(degrees.view(count, 2 * self.edge_types).asinh())
        if self.input_widths:
            inputs = batch.inputs
            if inputs is None:
                inputs = embeddings.new_full((count, sum(self.input_widths)), torch.nan)
            parts += [inputs, *(~values[:, :1].isnan() for values in inputs.split(self.input_widths, 1))]
        return torch.cat(parts, 1) if len(parts) > 1 else embeddings
