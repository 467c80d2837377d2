"""Settings of the synthetic data sets."""

from typing import Literal, Self

from pydantic import Field, model_validator

from srcg.core.config import Config


class GeneratorSettings(Config):
    source: str
    """A function of your own that generates the data, as `FILE.py:NAME`."""
    data_seed: int = Field(0, ge=0)
    """Seeds the inputs, the noise and the hidden pairs. On the command line it follows `seed` unless given."""
    train_rows: int = Field(16000, ge=2)
    """Training rows, for each level."""
    validation_rows: int = Field(200, ge=2)
    """Validation rows, for each level."""
    test_rows: int = Field(1000, ge=2)
    """Test rows, for each level."""


class DataSettings(GeneratorSettings):
    source: Literal["synthetic", "hierarchical", "wiring", "rewiring"]
    """Which generator writes the data."""
    inputs: int = Field(32, ge=2, le=1024)
    """Number of inputs, each uniform on [0, 1)."""
    noise: float = Field(0.0, ge=0)
    """Standard deviation of Gaussian noise on numeric targets, as a share of the clean target's."""
    sparse_start: bool = False
    """Training rows start with about one input above 0.5 and grow to uniform. Validation and test stay uniform."""

    @model_validator(mode="after")
    def _check_input_count(self) -> Self:
        if self.source in ("wiring", "rewiring") and self.inputs % 2:
            raise ValueError(
                f"inputs: {self.source} pairs up its inputs, so it needs an even number, not {self.inputs}"
            )
        return self
