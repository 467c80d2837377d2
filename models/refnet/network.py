"""RefNet: a transformer over thought tokens that predicts valence, SMD, quality and the next action."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from srcg.models.refnet.batch import Batch
from srcg.models.refnet.causal import HistorySummary, SlidingWindow
from srcg.models.refnet.config import ACTIONS, PAPER, Architecture
from srcg.models.refnet.dropout import dropout
from srcg.models.refnet.encoder import EncoderLayer, compute_slopes, encode_positions, pack_rows
from srcg.models.refnet.features import Features
from srcg.models.refnet.linear import LinearPath
from srcg.models.refnet.scan import compute_window_mean, prepend_memory
from srcg.models.refnet.text import TextPath

# Adam changes a weight by about the learning rate per step. These gains raise the effective rate.
EDGE_GAIN = 8.0  # an attention score must move by several units
INPUT_GAIN = 8.0  # a standardised token has a length near 1, however wide it is


class RefNet(nn.Module):
    """Without arguments, the published network. `overrides` are `Architecture` fields, such as `layers=2`."""

    label_centre: Tensor
    label_scale: Tensor

    def __init__(
        self,
        input_dim: int = 256,
        architecture: Architecture = PAPER,
        *,
        actions: int = len(ACTIONS),
        names: int = 0,
        edge_types: int = 0,
        input_widths: Sequence[int] = (),
        terms: int = 0,
        max_len: int = 64,
        **overrides: Any,
    ) -> None:
        super().__init__()
        values = architecture.model_dump(include=set(Architecture.model_fields))
        self.architecture = architecture = Architecture(**values | overrides)
        edge_types *= architecture.edge_aware
        self.max_len, reads_all = max_len, architecture.token_features
        self.features = Features(
            input_dim, names * reads_all, edge_types, reads_all, input_widths if reads_all else (), architecture.causal
        )
        self.projection = nn.Linear(self.features.size, architecture.d_model)
        self.layers = nn.ModuleList(EncoderLayer(architecture) for _ in range(architecture.layers))
        self.norm = nn.LayerNorm(architecture.d_model) if architecture.norm_first else nn.Identity()
        # Indexed by edge type, direction and head. Mostly positive at first, so that heads attend along edges.
        self.edge_bias = nn.Parameter((1 + torch.randn(edge_types, 2, architecture.heads)) / 4) if edge_types else None
        # The four linear heads, as the rows of one matrix.
        self.heads = nn.Linear(architecture.d_model * (1 if architecture.pooling == "mean" else 2), 3 + actions)
        self.linear = LinearPath(self.features.size, 3 + actions) if architecture.linear_path else None
        self.text = TextPath(terms, self.features.size - input_dim, 3 + actions) if terms else None
        # Attention alone is slow to single out the previous token, which matters most to the next one.
        self.previous = nn.Linear(architecture.d_model, architecture.d_model) if architecture.causal else None
        self.history = HistorySummary(architecture.d_model) if architecture.reads_history else None
        if architecture.standardise:
            nn.init.normal_(self.projection.weight, std=0.5 / INPUT_GAIN)
        self.register_buffer("label_centre", torch.zeros(4))
        self.register_buffer("label_scale", torch.ones(4))

    def forward(self, embeddings: Tensor | Batch, lengths: Tensor | None = None) -> dict[str, Tensor]:
        """Map (B, L, width) to valence, SMD and quality (0 to 1), each (B,), and action logits (B, actions)."""
        batch = embeddings if isinstance(embeddings, Batch) else Batch.from_padded(embeddings, lengths)
        outputs = batch.embeddings.new_zeros(len(batch.lengths), self.heads.out_features)
        if (has_tokens := batch.lengths > 0).any():
            outputs[has_tokens] = self.compute_paths(replace(batch, lengths=batch.lengths[has_tokens])).sum(1)
        outputs = self.unscale_outputs(outputs)
        valence, smd, quality = outputs[:, :3].unbind(1)
        return {"valence": valence, "smd": smd, "quality": quality.sigmoid(), "next_action": outputs[:, 3:]}

    def compute_paths(self, batch: Batch, dtype: torch.dtype = torch.float32, transformer_only: bool = False) -> Tensor:
        """Return (S, paths, 3 + actions): the outputs of the transformer, then of any linear path and text path."""
        features = self.features(batch)
        states = self.encode(features, batch, dtype)
        if self.architecture.causal:
            pooled = compute_window_mean(batch, "pooling", states, self.max_len)
        else:
            zeros = states.new_zeros(len(batch.lengths), states.shape[1])
            pooled = zeros.index_add(0, batch.token_positions[0], states) / batch.lengths[:, None]
        if self.architecture.pooling == "mean_and_last":
            pooled = torch.cat([pooled, states.index_select(0, batch.output_tokens)], 1)
        paths = [self.heads(pooled)]
        if self.linear and not transformer_only:
            paths.append(self.linear(features, batch, self.max_len))
        if self.text and not transformer_only:
            paths.append(self.text(features[:, self.features.width :], batch))
        return torch.stack(paths, 1)

    def encode(self, features: Tensor, batch: Batch, dtype: torch.dtype, maps: list[Tensor] | None = None) -> Tensor:
        """Return the final states (T, d_model). Matrix products use `dtype`, and `maps` collects attention weights."""
        encode = self._encode_causally if self.architecture.causal else self._encode_windows
        with torch.autocast(features.device.type, torch.bfloat16, enabled=dtype == torch.bfloat16):
            states = encode(features.to(dtype), batch, maps)
        return self.norm(states.to(features.dtype))

    def compute_attention(self, batch: Batch) -> Tensor:
        """Return attention weights (layers, heads, query, key) for a `batch` of one sequence."""
        (length,) = batch.lengths.tolist()
        maps: list[Tensor] = []
        self.encode(self.features(batch), batch, torch.float32, maps)
        return torch.stack(maps)[..., :length, :length]

    def unscale_outputs(self, outputs: Tensor) -> Tensor:
        return torch.cat([outputs[:, :2] * self.label_scale[:2] + self.label_centre[:2], outputs[:, 2:]], 1)

    def scale_labels(self, labels: Tensor) -> Tensor:
        return (labels - self.label_centre) / self.label_scale

    @torch.no_grad()
    def rescale(self, gains: Tensor) -> None:
        """Multiply each path's output weights in place by `gains` (paths, 3 + actions)."""
        for path, gain in zip([self.heads, self.linear], gains, strict=False):
            if path is not None:
                path.weight.view(len(gain), -1).mul_(gain[:, None])
                path.bias.mul_(gain)
        if self.text:
            self.text.weight.mul_(gains[2])

    def _encode_windows(self, features: Tensor, batch: Batch, maps: list[Tensor] | None) -> Tensor:
        """Every token attends to its whole sequence."""
        starts, rows, size = pack_rows(batch.lengths.tolist())
        (sequence, from_start, from_end), dtype = batch.token_positions, features.dtype
        slots, offsets = sequence.new_tensor(starts)[sequence] + from_start, torch.arange(size, device=features.device)

        def scatter_to_slots(values: Tensor, fill_value: float) -> Tensor:
            return values.new_full((rows * size, *values.shape[1:]), fill_value).index_copy_(0, slots, values)

        width, from_start = self.architecture.d_model, scatter_to_slots(from_start, 0)
        if self.architecture.positions == "start":
            positions = encode_positions(offsets, width).to(dtype)[from_start]
        else:
            table = encode_positions(offsets, (width + 1) // 2).to(dtype)
            positions = torch.cat([table[scatter_to_slots(from_end, 0)], table[from_start]], 1)[:, :width]
        slot_sequence = scatter_to_slots(sequence, -1).view(rows, 1, size)  # padding attends only to padding
        bias = torch.where(slot_sequence[..., None] == slot_sequence[:, :, None], 0, -torch.inf).to(dtype)
        slopes = compute_slopes(self.architecture, features.device)
        bias = bias - (slopes[:, None, None] * (offsets[:, None] - offsets).abs()).to(dtype)
        if (scores := self._compute_edge_scores(batch)) is not None and batch.edges is not None:
            ends = slots[batch.edges[:, :2], None]  # (E, 2, 1): the query is the source, then the target
            head = torch.arange(len(slopes), device=bias.device)
            indices = ((ends // size * len(slopes) + head) * size + ends % size) * size + ends.flip(1) % size
            bias = bias.flatten().index_add(0, indices.flatten(), scores.flatten().to(dtype)).view(bias.shape)
        states = self._project(scatter_to_slots(features, 0), positions)
        for layer in self.layers:
            states, attention = layer(states, bias.flatten(0, 1))
            if maps is not None:
                maps.append(attention)
        return states.index_select(0, slots)

    def _encode_causally(self, features: Tensor, batch: Batch, maps: list[Tensor] | None) -> Tensor:
        assert self.previous is not None
        window, count = SlidingWindow(batch, self.max_len), len(features)
        bias = window.build_bias(compute_slopes(self.architecture, features.device)).to(features.dtype)
        if (scores := self._compute_edge_scores(batch)) is not None and batch.edges is not None:
            bias = window.add_edge_scores(bias, batch.edges, scores)
        # Clamped, so that a stream longer than those of training has no unseen position.
        positions = encode_positions(batch.positions.clamp(max=self.max_len - 1), self.architecture.d_model)
        pad_rows = partial(functional.pad, pad=(0, 0, 0, window.padding))
        states = self._project(features, positions.to(features.dtype))
        previous = prepend_memory(batch, "previous", states, 1)[:-1].where(batch.positions[:, None] > 0, 0)
        states = pad_rows(states + self.previous(previous))
        for index, layer in enumerate(self.layers):
            if self.history and layer is self.layers[-1]:
                states = states + pad_rows(self.history(states[:count], batch))
            states, attention = layer(states, bias.flatten(0, 1), partial(window.gather_keys, f"layers.{index}"))
            if maps is not None:
                maps.append(window.expand_attention(attention))
        return states[:count]

    def _project(self, features: Tensor, positions: Tensor) -> Tensor:
        width, rate = self.features.width, self.architecture.input_dropout
        if self.training and rate:
            features = torch.cat([dropout(features[:, :width], rate), features[:, width:]], 1)
        return positions.add(self.projection(features), alpha=INPUT_GAIN if self.architecture.standardise else 1)

    def _compute_edge_scores(self, batch: Batch) -> Tensor | None:
        """Return the attention bias (E, 2 directions, heads) between the two ends of each edge."""
        if self.edge_bias is None or batch.edges is None or batch.edge_weights is None:
            return None
        return EDGE_GAIN * self.edge_bias.index_select(0, batch.edges[:, 2]) * batch.edge_weights.asinh()[:, None, None]
