"""Encoders: inputs (M, B, C) to the nodes' initial states (M, N, B, d) and their activity (M, B, N).

An input whose entry in `category_counts` is k > 0 holds a code from 0 to k - 1, or -1. Any other holds a number.
"""

from collections.abc import Sequence
from functools import reduce

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from srcg.models.graph.config import GraphConfig
from srcg.models.graph.layers import CategoryEmbedding, MemberLinear, add_member_axis


class DenseEncoder(MemberLinear):
    """One linear map from all inputs to every node."""

    is_numeric: Tensor

    def __init__(self, category_counts: Sequence[int], node_count: int, node_dim: int) -> None:
        super().__init__(len(category_counts), node_count * node_dim)
        self.node_count = node_count
        self.register_buffer("is_numeric", torch.tensor(category_counts) == 0, persistent=False)
        std = (3 * len(category_counts)) ** -0.5  # as for the weights
        self.categories = CategoryEmbedding(category_counts, self.out_features, std) if any(category_counts) else None

    def forward(self, x: Tensor) -> Tensor:
        if self.categories is None:
            return super().forward(x)
        return super().forward(x * self.is_numeric) + self.categories(x).sum(1)

    def encode(self, x: Tensor) -> tuple[Tensor, Tensor]:
        states = self(x).unflatten(2, (self.node_count, -1))
        return states.transpose(1, 2), states[..., 0].detach()


class LocalEncoder(nn.Module):
    """Node i reads column i alone, and nodes beyond the columns are hubs that read all inputs.

    `columns` gives each input's column. With `bins`, a number also passes through the piecewise-linear encoding of
    Gorishniy, Rubachev and Babenko (2022).
    """

    numeric_inputs: Tensor
    input_nodes: Tensor  # the node of each numeric input, then of each categorical one
    signs: Tensor
    knots: Tensor

    def __init__(
        self, columns: Sequence[int], category_counts: Sequence[int], node_count: int, config: GraphConfig
    ) -> None:
        super().__init__()
        width, bins = config.node_dim, config.bins
        self.column_node_count = min(node_count, max(columns) + 1)
        nodes, is_numeric = torch.tensor(columns) % node_count, torch.tensor(category_counts) == 0
        numeric_inputs = is_numeric.nonzero()[:, 0]
        self.register_buffer("numeric_inputs", numeric_inputs, persistent=False)
        self.register_buffer("input_nodes", torch.cat([nodes[is_numeric], nodes[~is_numeric]]), persistent=False)
        self.has_one_input_per_node = self.input_nodes.tolist() == list(range(self.column_node_count))
        # Alternating, so that correlated inputs of one node do not dominate its activity.
        self.register_buffer("signs", 1.0 - 2 * (numeric_inputs % 2), persistent=False)
        self.register_buffer("knots", torch.linspace(-2, 2, bins + 1).repeat(len(numeric_inputs), 1))

        # A curve is a slope and then a rise across each bin: (1 + bins, d). It starts as a straight line.
        curves = torch.zeros(len(numeric_inputs), 1 + bins, width)
        curves[:, 0] = torch.randn(len(curves), width) * 0.5 / torch.bincount(nodes)[nodes[is_numeric], None].sqrt()
        self.own = None if config.curves == "shared" else nn.Parameter(curves)
        self.shared = None if config.curves == "own" else nn.Parameter(torch.zeros(1 + bins, width))
        self.bias = nn.Parameter(torch.randn(1 if self.own is None else self.column_node_count, 1, width) * 0.1)
        hub_count = node_count - self.column_node_count
        self.hubs = DenseEncoder(category_counts, hub_count, width) if hub_count else None
        self.categories = CategoryEmbedding(category_counts, width, 0.1) if any(category_counts) else None

    @torch.no_grad()
    def fit_bins(self, x: Tensor) -> None:
        """Put the knots at the quantiles of training inputs (rows, C). With only a shared curve, all get the same."""
        if len(self.knots) and self.knots.shape[1] > 1:
            values = x.numpy().T[self.numeric_inputs.numpy()].reshape(1 if self.own is None else len(self.knots), -1)
            values.sort()
            ranks = torch.linspace(0, values.shape[1] - 1, self.knots.shape[1], dtype=torch.float64).round().long()
            self.knots.copy_(torch.from_numpy(values)[:, ranks])

    def encode(self, x: Tensor) -> tuple[Tensor, Tensor]:
        numbers = x if self.categories is None else x.index_select(2, self.numeric_inputs)
        curves = [add_member_axis(self.own, 3)] if self.own is not None else []
        curves += [add_member_axis(self.shared, 2)[:, None]] if self.shared is not None else []
        states = compute_curve_basis(numbers, add_member_axis(self.knots, 2)) @ reduce(torch.add, curves)
        activity = (numbers.detach() * self.signs).mT
        if self.categories is not None:
            codes = x.detach().index_select(2, self.categories.inputs).mT
            states = torch.cat([states, self.categories(x)], 1)
            activity = torch.cat([activity, (1 - 2 * (codes % 2)) * (codes >= 0)], 1)
        states, activity = self._sum_by_node(states) + self.bias, self._sum_by_node(activity).mT
        if self.hubs is None:
            return states, activity
        hub_states, hub_activity = self.hubs.encode(x)
        return torch.cat([states, hub_states], 1), torch.cat([activity, hub_activity], 2)

    def _sum_by_node(self, values: Tensor) -> Tensor:
        """Sum (M, C, ...) over the inputs of each node."""
        if self.has_one_input_per_node:
            return values
        shape = (len(values), self.column_node_count, *values.shape[2:])
        if values.is_cpu:
            return values.new_zeros(shape).index_add(1, self.input_nodes, values)
        # On a GPU, `index_add` sums in an order that varies between runs.
        membership = self.input_nodes == torch.arange(self.column_node_count, device=values.device)[:, None]
        return (membership.to(values.dtype) @ values.flatten(2)).view(shape)


def compute_curve_basis(numbers: Tensor, knots: Tensor) -> Tensor:
    """Return (M, C, B, 1 + bins): each of `numbers` (M, B, C), then how far it is across each bin, from -0.5 to 0.5."""
    widths = knots.diff()[:, :, None]
    centres = F.pad(knots[:, :, None, :-1] + widths / 2, (1, 0))
    slopes = F.pad(widths.reciprocal().nan_to_num(posinf=0), (1, 0), value=1)
    limits = F.pad(widths.new_full(widths.shape[-1:], 0.5), (1, 0), value=torch.inf)
    return ((numbers.mT.contiguous()[..., None] - centres) * slopes).clamp(-limits, limits)
