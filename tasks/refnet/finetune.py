"""Fine-tuning: adapting a trained RefNet to a few new examples."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from srcg.core.errors import UserError
from srcg.core.validation import validate_settings
from srcg.models.refnet.config import HEADS
from srcg.models.refnet.network import RefNet
from srcg.models.refnet.remap import fit_mapping
from srcg.tasks.refnet.examples import InputSchema
from srcg.tasks.refnet.probe import CPU, fit_label_scales
from srcg.tasks.refnet.saved import build_network, load_encoder, load_network, load_schema, read_refnet_description
from srcg.tasks.refnet.settings import RefNetSettings
from srcg.tasks.refnet.text_encoder import Encoder
from srcg.tasks.refnet.training_data import TrainingData
from srcg.tasks.refnet.windows import map_batches

# A small data set gives few updates per epoch.
DEFAULTS = {"epochs": 100, "patience": 20, "batch_size": 16, "weight_decay": 0.0, "fine_tune": "heads"}
LEARNING_RATES = {"heads": 1e-3, "all": 3e-4}
MAPPING_EXAMPLES = 2000


class BaseModelDirectory:
    """The trained model that fine-tuning starts from."""

    def __init__(self, directory: Path) -> None:
        self.directory, self.description = directory, read_refnet_description(directory)

    def merge_settings(self, overrides: Mapping[str, Any]) -> RefNetSettings:
        """Return the model's settings, overridden by the fine-tuning defaults and then by `overrides`."""
        saved = self.description["settings"]
        fixed = {*self.description["architecture"], "preset", "derive_smd"} - {"dropout", "input_dropout"}
        for name in sorted(fixed & set(overrides)):
            if overrides[name] != saved[name]:
                raise UserError(
                    f"{name}: fine-tuning cannot change it from {saved[name]!r}, which {self.directory} has"
                )
        learning_rate = LEARNING_RATES["all" if overrides.get("fine_tune") == "all" else "heads"]
        values = saved | self.description["chat"] | DEFAULTS | {"learning_rate": learning_rate, "folds": None}
        values["actions"] = self.description["actions"]
        if self.description["format_version"] == 1:  # whose default was to balance classes
            values["class_balance"] = 0.0
        if overrides.get("encoder", saved["encoder"]) != saved["encoder"]:
            values["encoder_revision"] = None
        return validate_settings(RefNetSettings, values | dict(overrides), "settings")

    def load_encoder(self, device: str) -> Encoder | None:
        return load_encoder(self.directory, self.description, device)

    def build_schema(self, settings: RefNetSettings) -> InputSchema:
        return replace(load_schema(self.description), actions=settings.actions, max_len=settings.max_len)

    def list_preserved_heads(self, settings: RefNetSettings) -> list[str]:
        """Return the heads that remain valid without new labels, because their inputs and meaning are unchanged."""
        same = set(settings.actions) == set(self.description["actions"])
        heads = [head for head in self.description["heads"] if same or head != HEADS[3]]
        return heads if settings.fine_tune == "heads" and not settings.weight_decay else []

    def build_networks(self, settings: RefNetSettings, data: TrainingData) -> tuple[RefNet, RefNet]:
        """Return the base network under the new action names, and a copy with outputs mapped to the new labels."""
        base, base_actions = load_network(self.directory, self.description), self.description["actions"]
        trained = torch.tensor(
            [HEADS[min(row, 3)] in self.description["heads"] for row in range(3 + len(base_actions))]
        )
        rows = [
            0,
            1,
            2,
            *(3 + base_actions.index(action) if action in base_actions else -1 for action in settings.actions),
        ]
        same = (torch.tensor(rows)[:, None] == torch.arange(len(trained))) & trained
        identity = functional.pad(same.float(), (0, 1))  # the last column is an offset
        fit_label_scales(base, data, [head for head in (0, 1) if not trained[head]])
        sample = data.train.sample(MAPPING_EXAMPLES)
        outputs = map_batches(lambda batch: base.compute_paths(batch).sum(1), sample, data.schema, CPU).where(
            trained, 0
        )
        labels, weights = (
            base.scale_labels(torch.from_numpy(sample.labels)),
            torch.from_numpy(sample.compute_label_weights()),
        )
        mapping = fit_mapping(functional.pad(outputs, (0, 1), value=1), labels, weights, identity)
        return _map_outputs(base, identity, settings, data.schema), _map_outputs(base, mapping, settings, data.schema)


def _map_outputs(base: RefNet, mapping: Tensor, settings: RefNetSettings, schema: InputSchema) -> RefNet:
    network, state = (
        build_network(settings, base.features.width, schema, len(base.text.terms) if base.text else 0),
        base.state_dict(),
    )
    for name, weight in network.named_parameters():
        is_output_layer = name.startswith(("heads.", "linear."))
        weight.requires_grad_(is_output_layer or settings.fine_tune == "all")
        if is_output_layer:
            state[name] = torch.tensordot(mapping[:, :-1], state[name], 1)
    if base.text:
        state["text.weight"] = base.text.weight @ mapping[:, :-1].T
    state["heads.bias"] += mapping[:, -1]
    network.load_state_dict(state)
    return network.eval()
