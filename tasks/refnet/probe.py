"""Fitting the feature scales and the linear path to a sample of the training examples that fits in memory."""

import numpy as np
import torch
from torch import Tensor

from srcg.core.errors import UserError
from srcg.models.refnet.batch import Batch
from srcg.models.refnet.features import Features
from srcg.models.refnet.linear import VIEWS, LinearPath, pool_views
from srcg.models.refnet.network import RefNet
from srcg.models.refnet.ridge import MAX_COMPONENTS, fit_linear_path
from srcg.tasks.refnet.examples import Examples
from srcg.tasks.refnet.links import RecordLinks
from srcg.tasks.refnet.training_data import TrainingData
from srcg.tasks.refnet.windows import SequenceLayout, map_batches

MAX_SAMPLE_VALUES = 16_000_000  # 64 MB
SCALING_TOKENS = 50_000
HASHED_COMPONENTS = 64  # The text path reads the rest of a hashed text.
CPU = torch.device("cpu")


def fit_scales(features: Features, data: TrainingData) -> None:
    mean_length = np.mean(data.train.ends - data.train.starts)
    sample = data.train.sample(max(256, int(SCALING_TOKENS / mean_length)))
    features.fit(SequenceLayout(data.train if data.schema.inputs else sample, data.schema).iterate_inference_batches())


def fit_label_scales(network: RefNet, data: TrainingData, heads: list[int]) -> None:
    for head in heads:
        if network.architecture.standardise and data.has_labels[head]:
            labels = data.train.labels[:, head].astype(float)
            network.label_centre[head], network.label_scale[head] = np.nanmean(labels), np.nanstd(labels) or 1


def fit_path(features: Features, data: TrainingData) -> LinearPath:
    """Return a linear path whose outputs are in the labels' units."""
    sample = _sample_by_rarity(data.train, max(256, MAX_SAMPLE_VALUES // (VIEWS * features.size)))
    views = map_batches(lambda batch: pool_views(features(batch), batch, data.schema.max_len), sample, data.schema, CPU)
    if not views.isfinite().all():
        raise UserError(f"{sample.corpus.source_name}: embed or metrics: the values are too extreme to scale")
    labels, weights, units = map(
        torch.from_numpy, (sample.labels, sample.compute_label_weights(), assign_resampling_units(sample)[0])
    )
    components = HASHED_COMPONENTS if sample.corpus.hashed_text else MAX_COMPONENTS
    return fit_linear_path(views, labels, weights, units, features.width, len(data.schema.actions), components)


def assign_resampling_units(examples: Examples, min_groups: int = 5) -> tuple[np.ndarray, bool]:
    """Return each example's unit for folds and the bootstrap, and whether the units are groups.

    With fewer than `min_groups` groups, the units are ten blocks of consecutive examples.
    """
    keys, units = np.unique(RecordLinks(examples).name_components(), return_inverse=True)
    return (units, True) if len(keys) >= min_groups else (np.arange(len(examples)) * 10 // len(examples), False)


class Probe:
    """Ridge regression on all token features, whatever the preset."""

    def __init__(self, data: TrainingData) -> None:
        schema, width = data.schema, data.train.corpus.width
        input_widths = [key.width for key in schema.inputs]
        self.features = Features(width, len(schema.names), len(schema.edge_types), True, input_widths, schema.causal)
        fit_scales(self.features, data)
        self.path, self.max_len = fit_path(self.features, data), schema.max_len

    def __call__(self, batch: Batch) -> Tensor:
        return self.path(self.features(batch), batch, self.max_len)


def _sample_by_rarity(examples: Examples, max_count: int) -> Examples:
    """Sample at most `max_count` examples, favouring those with labels of rarely labelled heads."""
    labelled = ~np.isnan(examples.labels)
    rarest = np.where(labelled, labelled.sum(0), np.inf).min(1)
    return examples[np.sort(np.argsort(rarest * np.random.default_rng(0).random(len(examples)))[:max_count])]
