"""Baselines without a model: a constant, and a count table or the last value."""

import numpy as np

from srcg.tasks.refnet.examples import Examples, InputSchema, map_codes
from srcg.tasks.refnet.forecast import compute_action_frequencies
from srcg.tasks.refnet.training_data import TrainingData

PRIOR_COUNT = 2.0  # the weight, in examples, of the shorter context's estimate in each cell


def predict_constant(data: TrainingData) -> np.ndarray:
    """Predict the training means and action frequencies."""
    labels = data.train.labels.astype(float)
    means = np.nansum(labels[:, :3], 0) / np.isfinite(labels[:, :3]).sum(0).clip(1)
    return np.tile([*means, *compute_action_frequencies(labels[:, 3], len(data.schema.actions))], (len(data.test), 1))


def predict_count_or_last(data: TrainingData) -> np.ndarray:
    """Repeat the window's last valence and SMD. Predict quality and action from counts over the last two names."""
    forecasts, test, schema = predict_constant(data), data.test, data.schema
    for head in (0, 1):
        values = test.corpus.metrics[:, head]
        known = np.isfinite(values)
        if head == 1 and schema.derive_smd:
            values = np.where(known, values, test.corpus.distances)
        latest = np.maximum.accumulate(np.where(np.isfinite(values), np.arange(len(values)), -1))[test.ends - 1]
        usable = latest >= test.starts + ~known[latest]  # a derived SMD also needs the token before
        forecasts[usable, head] = values[latest[usable]]
    quality, action = data.train.labels[:, 2:].T
    for depth in (1, 2):
        train_contexts, test_contexts = (
            _encode_contexts(data.train, schema, depth),
            _encode_contexts(test, schema, depth),
        )
        size = max(train_contexts.max(), test_contexts.max()) + 1
        for column in range(2, forecasts.shape[1]):
            labels, hits = (quality, np.nan_to_num(quality)) if column == 2 else (action, action == column - 3)
            sums, counts = (
                np.bincount(train_contexts, weights, size)[test_contexts] for weights in (hits, np.isfinite(labels))
            )
            forecasts[:, column] = (sums + PRIOR_COUNT * forecasts[:, column]) / (counts + PRIOR_COUNT)
    return forecasts


def _encode_contexts(examples: Examples, schema: InputSchema, depth: int) -> np.ndarray:
    """Return an integer for each combination of the last `depth` token names."""
    table, context = map_codes(examples.corpus.name_codes, schema.names), np.zeros(len(examples), int)
    for offset in range(1, depth + 1):
        token = examples.ends - offset
        name = np.where(token >= examples.starts, table[examples.corpus.names[token]], -1)
        context = context * (len(schema.names) + 1) + name + 1
    return context
