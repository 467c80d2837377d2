"""The pinned requirements of a served model, derived from the imports of its predictor."""

from collections.abc import Mapping
from functools import cache
from importlib.metadata import packages_distributions, version
from typing import Any

from srcg.tasks.tracking.loading import PREDICTOR_MODULES
from srcg.tasks.training.fingerprint import list_third_party_imports

ENCODER_IMPORTS = {"huggingface_hub", "sentence_transformers", "transformers"}  # imported only to embed text


def list_requirements(description: Mapping[str, Any]) -> list[str]:
    """Return `NAME==VERSION` for each installed distribution that a prediction of this model can import."""
    modules = list_third_party_imports("srcg.tasks.tracking.served", PREDICTOR_MODULES[description["kind"]])
    if not description.get("encoder"):
        modules = modules - ENCODER_IMPORTS
    names = {name for module in modules for name in _get_distributions().get(module, [])}
    # A local version label, as in 2.16.0+cpu, is on no package index.
    return sorted(f"{name}=={version(name).partition('+')[0]}" for name in names)


_get_distributions = cache(packages_distributions)
