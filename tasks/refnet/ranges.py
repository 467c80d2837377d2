"""The numeric ranges of the training data. Inputs far outside them are clipped and reported."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from srcg.models.refnet.batch import Batch
from srcg.models.refnet.features import METRIC_STD
from srcg.models.refnet.network import RefNet
from srcg.models.refnet.scan import compute_window_mean
from srcg.tasks.refnet.examples import Examples, InputSchema

INPUT_FIELDS = ("embed", "valence", "smd", "edge weight", "a named input")
CHUNK_TOKENS = 4096
MAX_INPUT_STDS, MAX_LABEL_STDS = 20, 3  # the ranges of a format 1 model, which saved only means and scales


@dataclass(frozen=True)
class ValueRanges:
    """Row 0 holds the lower bounds and row 1 the upper. NaN means no bound."""

    inputs: np.ndarray  # (2, width + 3): the embedding, valence, SMD and the edge weight
    labels: np.ndarray  # (2, 2): valence and SMD
    named: np.ndarray = field(default_factory=lambda: np.empty((2, 0)))  # (2, columns): the named inputs

    @classmethod
    def fit(cls, train: Examples, schema: InputSchema) -> Self:
        """Input bounds are the training range, extended on each side by its width. Hashed text is never clipped."""
        corpus, (token_mask, edge_mask) = train.corpus, train.compute_input_masks()
        chunk_ranges, named_ranges = [], []
        for start in range(0, len(token_mask), CHUNK_TOKENS):
            mask = token_mask[start : start + CHUNK_TOKENS]
            embeddings = corpus.read_embeddings(np.array([start]), np.array([start + len(mask)]))
            chunk_ranges.append(_compute_range(embeddings[mask]))
            named_ranges.append(
                _compute_range(corpus.named_inputs.read_values(start + mask.nonzero()[0], schema.inputs))
            )
        metrics = corpus.metrics[token_mask, :2]
        if schema.derive_smd:
            metrics[:, 1] = np.where(np.isnan(metrics[:, 1]), corpus.distances[token_mask], metrics[:, 1])
        columns = np.concatenate(chunk_ranges), metrics, corpus.edge_weights[edge_mask, None]
        bounds = np.concatenate([_compute_range(values) for values in columns], 1)
        margins = bounds[1] - bounds[0]
        # Allow for rounding noise in a nearly constant dimension, and for any smaller weight if all weights are equal.
        margins[:-3] = margins[:-3].clip(2 if corpus.hashed_text else 0.01 * margins[:-3].max(initial=0))
        margins[-1] = np.maximum(margins[-1], np.abs(bounds[:, -1]).max())
        named = _compute_range(np.concatenate(named_ranges))
        named += np.outer([-1, 1], named[1] - named[0])
        named[
            :,
            np.repeat([key.kind == "text" for key in schema.inputs], [key.width for key in schema.inputs]).astype(bool),
        ] = np.nan
        return cls(bounds + np.outer([-1, 1], margins), _compute_range(train.labels[:, :2]), named)

    @classmethod
    def estimate(cls, network: RefNet) -> Self:
        """Derive ranges from the standardization of `network`. Without standardization there are no bounds."""
        features, signs = network.features, np.array([[-1.0], [1.0]])
        inputs, labels = np.full((2, features.width + 3), np.nan), np.full((2, 2), np.nan)
        if network.architecture.standardise:
            columns = [
                *range(features.width),
                *(features.width + features.names + i for i in range(2 * features.metrics)),
            ]
            scales = features.scale[columns].numpy()
            deviations = 1 / np.where(scales > 0, scales, np.nan)
            deviations[features.width :] *= METRIC_STD
            inputs[:, : len(columns)] = features.centre[columns].numpy() + signs * MAX_INPUT_STDS * deviations
            labels = network.label_centre[:2].numpy() + signs * MAX_LABEL_STDS * network.label_scale[:2].numpy()
        return cls(inputs, labels)

    def merge(self, other: "ValueRanges") -> Self:
        merged = {
            name: _compute_range(np.concatenate([bounds, getattr(other, name)])) for name, bounds in vars(self).items()
        }
        return replace(self, **merged)

    def to_json(self) -> dict[str, Any]:
        return {
            name: np.where(np.isnan(bounds), np.array(None), bounds).tolist() for name, bounds in vars(self).items()
        }

    def clip_inputs(self, batch: Batch, max_len: int) -> tuple[Batch, Tensor]:
        """Return the clipped `batch`, and which `INPUT_FIELDS` were clipped in each step's last `max_len` tokens."""
        assert batch.edges is not None
        limits = np.concatenate([self.inputs, self.named], 1)
        bounds = torch.from_numpy(np.where(np.isnan(limits), [[-np.inf], [np.inf]], limits)).to(batch.embeddings)
        clipped, changes, widths = {}, {}, [self.inputs.shape[1] - 3, 2, 1, self.named.shape[1]]
        for name, (low, high) in zip(
            ("embeddings", "metrics", "edge_weights", "inputs"), bounds.split(widths, 1), strict=True
        ):
            values = getattr(batch, name)
            clipped[name], changes[name] = values.clamp(low, high), (values < low) | (values > high)
        edges = bounds.new_zeros(len(batch.embeddings)).index_add(
            0, batch.edges[:, :2].amax(1), changes["edge_weights"].float()
        )
        flags = torch.column_stack([changes["embeddings"].any(1), changes["metrics"], edges, changes["inputs"].any(1)])
        return replace(batch, **clipped), compute_window_mean(batch, "clipped", (flags > 0).float(), max_len) > 0

    def clip_labels(self, values: np.ndarray) -> np.ndarray:
        return np.fmin(np.fmax(values, self.labels[0]), self.labels[1])


def _compute_range(values: np.ndarray) -> np.ndarray:
    """Return each column's minimum and maximum (2, columns), which are NaN for a column without numbers."""
    return np.stack([function.reduce(values, initial=np.nan) for function in (np.fmin, np.fmax)]).astype(float)
