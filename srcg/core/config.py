"""The base class of every settings schema."""

from pydantic import BaseModel, ConfigDict


class Config(BaseModel):
    """Immutable settings that reject unknown keys. The docstring under a field is its only description."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True, coerce_numbers_to_str=True
    )
