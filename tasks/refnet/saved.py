"""Loading the parts of a RefNet model directory."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.torch import load

from srcg.core.errors import UserError
from srcg.models.refnet.config import Architecture
from srcg.models.refnet.network import RefNet
from srcg.tasks.refnet.examples import InputSchema
from srcg.tasks.refnet.named_inputs import NamedInput
from srcg.tasks.refnet.ranges import ValueRanges
from srcg.tasks.refnet.text_encoder import ARCHIVE, Encoder
from srcg.tasks.thoughts.settings import ChatSettings
from srcg.tasks.training.model_directory import WEIGHTS, read_description


def build_network(architecture: Architecture, width: int, schema: InputSchema, term_count: int = 0) -> RefNet:
    return RefNet(
        width,
        architecture,
        actions=len(schema.actions),
        names=len(schema.names),
        edge_types=len(schema.edge_types),
        input_widths=[key.width for key in schema.inputs],
        terms=term_count,
        max_len=schema.max_len,
    )


def read_refnet_description(directory: Path) -> dict[str, Any]:
    description = read_description(directory)
    if description["kind"] != "refnet":
        raise UserError(f"{directory}: not a RefNet model")
    return migrate_description(description)


def migrate_description(description: Mapping[str, Any]) -> dict[str, Any]:
    """Add the keys that format 1 lacks, with the values that describe its behaviour."""
    windowed = {"causal": False, "history": False}
    defaults = {"inputs": [], "chat": {}, "hashed_text": False, "term_count": 0, "alarm_threshold": None}
    return {
        **defaults,
        **windowed,
        **description,
        **{key: windowed | description[key] for key in ("architecture", "settings")},
    }


def load_schema(description: Mapping[str, Any]) -> InputSchema:
    actions, names, edge_types = (tuple(description[key]) for key in ("actions", "names", "edge_types"))
    inputs, options = (
        tuple(NamedInput(*key) for key in description["inputs"]),
        (description["causal"], description["history"]),
    )
    return InputSchema(actions, description["max_len"], description["derive_smd"], names, edge_types, inputs, *options)


def load_chat_settings(description: Mapping[str, Any]) -> ChatSettings:
    """Return the settings for reading the model's input, which select only the named inputs that it was trained on."""
    names = {field: [key[1] for key in description["inputs"] if key[0] == field] for field in ("inputs", "features")}
    return ChatSettings.model_validate(description["chat"] | names)


def load_network(directory: Path, description: Mapping[str, Any]) -> RefNet:
    architecture, schema = Architecture(**description["architecture"]), load_schema(description)
    network = build_network(architecture, description["width"], schema, description["term_count"])
    network.load_state_dict(load((directory / WEIGHTS).read_bytes()))
    return network.eval()


def load_ranges(description: Mapping[str, Any], network: RefNet) -> ValueRanges:
    if "ranges" not in description:  # format 1
        return ValueRanges.estimate(network)
    return ValueRanges(**{name: np.array(bounds, float) for name, bounds in description["ranges"].items()})


def load_encoder(directory: Path, description: Mapping[str, Any], device: str) -> Encoder | None:
    if not description["encoder"]:
        return None
    path = description.get("encoder_folder")  # Format 1 saved a local encoder's path instead of a copy.
    name = path if path and Path(path).is_dir() else description["encoder"]
    archive = directory / ARCHIVE if ARCHIVE in description["files"] else None
    return Encoder(name, description.get("encoder_revision"), device, archive)
