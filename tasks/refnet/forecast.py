"""The prediction format that RefNet, the baselines and the scores share, and the rule that selects an action.

Forecasts are (N, 3 + actions): valence, SMD, the probability of good quality, and the action probabilities.
"""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor

from srcg.core.errors import UserError
from srcg.models.refnet.batch import Batch
from srcg.models.refnet.network import RefNet
from srcg.tasks.refnet.examples import Examples, InputSchema
from srcg.tasks.refnet.ranges import INPUT_FIELDS, ValueRanges
from srcg.tasks.refnet.windows import map_batches


def convert_logits(outputs: Tensor) -> np.ndarray:
    outputs = outputs.double()
    return torch.cat([outputs[:, :2], outputs[:, 2:3].sigmoid(), outputs[:, 3:].softmax(1)], 1).numpy()


def compute_forecasts(
    network: RefNet, examples: Examples, schema: InputSchema, ranges: ValueRanges
) -> tuple[np.ndarray, np.ndarray]:
    """Return the forecasts, and which of `INPUT_FIELDS` were clipped in each example."""
    results = map_batches(partial(predict_batch, network, ranges), examples, schema, network.label_scale.device)
    return convert_results(results, ranges, lambda row: examples.corpus.describe_record(examples.records[row]))


def predict_batch(network: RefNet, ranges: ValueRanges, batch: Batch) -> Tensor:
    batch, clipped = ranges.clip_inputs(batch, network.max_len)
    return torch.cat([clipped, network.unscale_outputs(network.compute_paths(batch).sum(1))], 1)


def convert_results(
    results: Tensor, ranges: ValueRanges, describe_row: Callable[[int], str]
) -> tuple[np.ndarray, np.ndarray]:
    """Split the results of `predict_batch` into forecasts and clipping flags.

    The valence and SMD of an example with clipped inputs are limited to the range of the training labels.
    """
    non_finite = ~results.isfinite().all(1).numpy()
    if non_finite.any():
        source_name = describe_row(int(non_finite.argmax()))
        raise UserError(f"{source_name}: embed or metrics: the values are so extreme that the prediction is not finite")
    clipped, forecasts = results[:, : len(INPUT_FIELDS)].bool().numpy(), convert_logits(results[:, len(INPUT_FIELDS) :])
    forecasts[clipped.any(1), :2] = ranges.clip_labels(forecasts[clipped.any(1), :2])
    return forecasts, clipped


def compute_action_frequencies(labels: np.ndarray, actions: int) -> np.ndarray:
    """Return each action's relative frequency in `labels`, with add-one smoothing."""
    counts = np.bincount(labels[~np.isnan(labels)].astype(int), minlength=actions) + 1
    return counts / counts.sum()


def compute_action_weights(labels: np.ndarray, actions: int, class_balance: float) -> np.ndarray:
    """Return class weights for `choose_actions`. They change the selection and leave the probabilities calibrated."""
    seen = np.isin(np.arange(actions), labels)
    return np.where(seen, compute_action_frequencies(labels, actions) ** -class_balance, 1)


def choose_actions(forecasts: np.ndarray, weights: np.ndarray | Sequence[float]) -> np.ndarray:
    return (forecasts[:, 3:] * np.asarray(weights)).argmax(1)
