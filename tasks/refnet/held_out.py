"""The examples and the loss on which promotion compares two RefNet models."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from srcg.core.errors import UserError
from srcg.models.refnet.loss import compute_head_losses
from srcg.tasks.refnet.dataset import Corpus
from srcg.tasks.refnet.examples import Examples, InputSchema, build_examples
from srcg.tasks.refnet.splitting import Split, split_examples
from srcg.tasks.refnet.training_data import require_examples


def reproduce_split(examples: Examples, description: Mapping[str, Any]) -> Split:
    """Split `examples` as the model with this `description` split its training file."""
    mode = description["settings"].get("split", "auto")
    try:
        return split_examples(examples, mode, description.get("has_test_file", False))
    except UserError:  # Format 1 did not record a test file, with which two records suffice.
        return split_examples(examples, mode, has_test_file=True)


def build_comparable_examples(corpus: Corpus, schema: InputSchema) -> Examples:
    """Return examples that depend on neither `max_len` nor, unless there are no other labels, `derive_smd`."""
    schema = replace(schema, history=True)
    examples = build_examples(corpus, replace(schema, derive_smd=False))
    return examples if len(examples) else require_examples(corpus, schema)


def compute_relative_loss(forecasts: np.ndarray, labels: np.ndarray, is_trained: list[bool]) -> float:
    """Return the mean over heads of the loss divided by that of a constant prediction. An untrained head scores 1."""
    values, targets = torch.from_numpy(forecasts), torch.from_numpy(labels).double()
    outputs = torch.cat([values[:, :2], values[:, 2:3].logit(1e-9), values[:, 3:].clamp(min=1e-9).log()], 1)
    constant = torch.zeros_like(outputs)
    constant[:, :2] = targets[:, :2].nanmean(0).nan_to_num()
    (losses, counts), (baseline, _) = compute_head_losses(outputs, targets), compute_head_losses(constant, targets)
    return (losses / baseline.where(baseline > 0, 1)).where(torch.tensor(is_trained), 1)[counts > 0].mean().item()
