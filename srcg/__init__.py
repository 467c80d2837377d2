"""SRCG and RefNet, with a reproducible pipeline around them."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from srcg.core.network import bypass_proxy_for_loopback

# Prefect, MLflow, DVC and the model hub all report usage unless they are told not to.
for _name, _value in {
    "DO_NOT_TRACK": "1",
    "DVC_NO_ANALYTICS": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
}.items():
    os.environ.setdefault(_name, _value)
bypass_proxy_for_loopback()

if TYPE_CHECKING:
    from srcg.models.graph.network import SRCG
    from srcg.models.refnet.network import RefNet
    from srcg.tasks.graph.torch_datasets import HierarchicalPatternDataset, SyntheticDataset
    from srcg.tasks.sivf.tracker import SIVF
    from srcg.tasks.tracking.loading import load

__all__ = ["SIVF", "SRCG", "HierarchicalPatternDataset", "RefNet", "SyntheticDataset", "load"]
_MODULES = {
    "SRCG": "models.graph.network",
    "RefNet": "models.refnet.network",
    "SIVF": "tasks.sivf.tracker",
    "load": "tasks.tracking.loading",
    "SyntheticDataset": "tasks.graph.torch_datasets",
    "HierarchicalPatternDataset": "tasks.graph.torch_datasets",
}


def __getattr__(name: str) -> Any:
    """Import torch only when a model is asked for, so that the command line starts at once."""
    if name not in _MODULES:
        raise AttributeError(f"module 'srcg' has no attribute {name!r}")
    return getattr(import_module(f"srcg.{_MODULES[name]}"), name)
