"""RefNet's architecture. The defaults are the `stable` preset's, and `PAPER` is the published design."""

from typing import Literal, Self

from pydantic import Field, model_validator

from srcg.core.config import Config

ACTIONS = ("consolidate", "recall", "reframe", "evaluate_alignment")
HEADS = ("valence", "smd", "quality", "next_action")


class Architecture(Config):
    d_model: int = Field(64, ge=2, le=4096)
    """The width of the transformer."""
    heads: int = Field(4, ge=1, le=64)
    """Attention heads in each layer."""
    layers: int = Field(2, ge=1, le=64)
    """Transformer layers."""
    feedforward: int = Field(128, ge=1, le=16384)
    """The hidden width of each layer's feed-forward part."""
    dropout: float = Field(0.1, ge=0, le=0.9)
    """The dropout rate in the transformer's layers."""
    input_dropout: float = Field(0.15, ge=0, le=0.9)
    """The dropout rate on the embeddings."""
    causal: bool = True
    """Attend only to earlier tokens, so that one pass scores every step of a stream."""
    history: bool = True
    """With `causal`, summarise all earlier tokens at a coarser scale. Otherwise those beyond `max_len` are dropped."""
    norm_first: bool = True
    """Normalise what goes into each sublayer, not what comes out. It trains steadily at higher learning rates."""
    positions: Literal["start", "both_ends"] = "both_ends"
    """Where positions are counted from. A causal network always counts from the start."""
    nearness_bias: float = Field(1.0, ge=0, le=16)
    """How much the first head's attention score falls with each token of distance. Later heads look further."""
    pooling: Literal["mean", "mean_and_last"] = "mean_and_last"
    """Which of the transformer's final states the heads read."""
    token_features: bool = True
    """Read each token's name, valence, SMD and named inputs, and its record's features, as well as its embedding."""
    edge_aware: bool = True
    """Bias attention along edges, by a learned amount for each type, and read each token's edges by type."""
    standardise: bool = True
    """Centre and scale the inputs and the valence and SMD labels, by the training data."""
    linear_path: bool = True
    """Blend the transformer with linear models of the latest tokens and of means: ridge, and one on hashed text."""

    @property
    def reads_history(self) -> bool:
        return self.causal and self.history

    @model_validator(mode="after")
    def _check_head_count(self) -> Self:
        if self.d_model % self.heads:
            raise ValueError(f"d_model ({self.d_model}) must be a multiple of heads ({self.heads})")
        return self


PAPER = Architecture(
    d_model=256,
    heads=8,
    layers=6,
    feedforward=1024,
    dropout=0.1,
    input_dropout=0.0,
    causal=False,
    history=False,
    norm_first=False,
    positions="start",
    nearness_bias=0.0,
    pooling="mean",
    token_features=False,
    edge_aware=False,
    standardise=False,
    linear_path=False,
)
