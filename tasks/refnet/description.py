"""The description of a trained RefNet, which is saved as model.json."""

from dataclasses import asdict
from typing import Any

import torch

from srcg.models.refnet.calibration import compute_conformal_radius
from srcg.models.refnet.config import HEADS
from srcg.models.refnet.network import RefNet
from srcg.tasks.refnet.finetune import BaseModelDirectory
from srcg.tasks.refnet.forecast import compute_action_weights, compute_forecasts
from srcg.tasks.refnet.ranges import ValueRanges
from srcg.tasks.refnet.settings import RefNetSettings
from srcg.tasks.refnet.training_data import TrainingData


def describe_model(
    network: RefNet, settings: RefNetSettings, data: TrainingData, ranges: ValueRanges, base: BaseModelDirectory | None
) -> dict[str, Any]:
    """Return what prediction needs besides the weights."""
    forecasts, _ = compute_forecasts(network, data.validation, data.schema, ranges)
    errors = torch.from_numpy(forecasts[:, :2] - data.validation.labels[:, :2])
    radii = {head: compute_conformal_radius(errors[:, i], settings.coverage) for i, head in enumerate(HEADS[:2])}
    weights = compute_action_weights(data.train.labels[:, 3], len(data.schema.actions), settings.class_balance).tolist()
    heads = [head for head, has_labels in zip(HEADS, data.has_labels, strict=True) if has_labels]
    alarm_threshold = None
    if base:  # A head without new labels keeps its calibration.
        for head in set(base.list_preserved_heads(settings)) - set(heads):
            heads.append(head)
            if head in radii and radii[head] is None and settings.coverage == base.description["settings"]["coverage"]:
                radii[head] = base.description["radii"][head]
            if head == HEADS[2] and settings.false_alarm_rate == base.description["settings"].get("false_alarm_rate"):
                alarm_threshold = base.description["alarm_threshold"]
            if head == HEADS[3] and settings.class_balance:
                base_weights = dict(zip(base.description["actions"], base.description["action_bonus"], strict=True))
                weights = [base_weights[action] for action in settings.actions]
    return {
        "architecture": network.architecture.model_dump(),
        "parameters": sum(weight.numel() for weight in network.parameters()),
        "width": network.features.width,
        **asdict(data.schema),
        "hashed_text": bool(data.train.corpus.hashed_text),
        "term_count": len(network.text.terms) if network.text else 0,
        "alarm_threshold": alarm_threshold,
        "heads": [head for head in HEADS if head in heads],
        "split_by_time": data.split.validates_by_time,
        "has_test_file": data.has_test_file,
        "radii": radii,
        "action_bonus": weights,
        "fine_tuned_from": base.description["key"] if base else None,
        "ranges": ranges.to_json(),
    }
