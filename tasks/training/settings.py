"""Settings that every training run has."""

from typing import Literal

from pydantic import Field

from srcg.core.config import Config


class RunSettings(Config):
    seed: int = Field(0, ge=0, lt=2**32)
    """Seeds the weights, the order of the examples and everything else random."""
    threads: int = Field(1, ge=1, le=1024)
    """CPU threads. The last bits of a result depend on it. More than 1 helps a full-size graph on idle cores."""
    device: Literal["auto", "cpu", "cuda"] = "auto"
    """`auto` is CUDA where it is present and the work is large enough to be faster there."""
    precision: Literal["auto", "bf16", "fp32"] = "auto"
    """Of training's matrix products. `auto` is bf16 where the hardware has instructions for it."""
