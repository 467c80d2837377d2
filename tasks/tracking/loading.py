"""Loading a model directory of either kind."""

from importlib import import_module
from pathlib import Path
from typing import Any

from srcg.tasks.training.model_directory import read_description

PREDICTOR_MODULES = {"srcg": "srcg.tasks.graph.predictor", "refnet": "srcg.tasks.refnet.predictor"}


def load(model: str | Path) -> Any:
    """Return the predictor for a model directory, or for a registry URI such as `models:/NAME@champion`."""
    if str(model).startswith("models:/"):
        model = import_module("srcg.tasks.tracking.registry").fetch_model(str(model))
    directory = Path(model)
    description = read_description(directory)
    return import_module(PREDICTOR_MODULES[description["kind"]]).Predictor(directory, description)
