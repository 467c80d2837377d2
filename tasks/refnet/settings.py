"""RefNet's settings. The defaults are the `stable` preset, and `paper` replaces some of them."""

from typing import Any, Literal

from pydantic import Field, field_validator, model_validator

from srcg.models.refnet.config import ACTIONS, PAPER, Architecture
from srcg.tasks.thoughts.settings import ChatSettings
from srcg.tasks.training.settings import RunSettings

MAX_WINDOW = 512
PRESETS: dict[str, dict[str, Any]] = {
    "stable": {},
    "paper": PAPER.model_dump()
    | {
        "learning_rate": 3e-4,
        "weight_decay": 0.01,
        "action_weight": 0.5,
        "patience": None,
        "gradient_clip": None,
        "average_weights": False,
        "learn_loss_weights": False,
        "calibrate": False,
        "derive_smd": False,
    },
}


class RefNetSettings(ChatSettings, Architecture, RunSettings):
    preset: Literal["stable", "paper"] = "stable"
    """`stable` is made for small real data. `paper` is the published design. Other settings override either."""
    actions: tuple[str, ...] = Field(ACTIONS, max_length=1000)
    """The actions to predict, as a list or separated by commas. Default for a chat log: its tools and `reply`."""
    encoder: str | None = None
    """The sentence encoder for tokens with `text` and no `embed`: a hub name or a directory. Unset: hashed n-grams."""
    encoder_revision: str | None = None
    """The hub encoder's commit, branch or tag. Unset: the latest. The commit that was used is saved with the model."""
    split: Literal["auto", "random", "group", "time"] = "auto"
    """`auto` holds out whole groups or records, and cuts a few long streams by time. `time` tests on the latest."""
    folds: int | None = Field(None, ge=2, le=20)
    """Also cross-validate with this many folds, and report the pooled out-of-fold scores with intervals."""
    derive_smd: bool | None = None
    """Fill in absent SMDs with the cosine distance from the token before. Unset: for text that has no SMD at all."""
    max_len: int = Field(64, ge=1, le=MAX_WINDOW)
    """How many of the latest tokens attention reads. With `history`, earlier ones are summarised."""
    epochs: int = Field(20, ge=1)
    """Passes over the training examples. The epoch with the lowest validation loss is kept."""
    patience: int | None = Field(5, ge=1)
    """Stop after this many epochs without a lower validation loss. Unset: never stop early."""
    batch_size: int = Field(32, ge=1, le=4096)
    """Examples in each update. With `causal`, up to four times as many where they share a stream."""
    learning_rate: float = Field(3e-3, gt=0)
    """AdamW's learning rate."""
    weight_decay: float = Field(0.1, ge=0)
    """AdamW's weight decay."""
    gradient_clip: float | None = Field(1.0, gt=0)
    """The largest norm that a gradient may have. Unset: no limit."""
    average_weights: bool = True
    """Validate and keep a running average of the weights, over about one epoch."""
    valence_weight: float = Field(1.0, gt=0)
    """The weight of valence's squared error in the loss."""
    smd_weight: float = Field(1.0, gt=0)
    """The weight of SMD's squared error in the loss."""
    quality_weight: float = Field(0.5, gt=0)
    """The weight of quality's cross-entropy in the loss."""
    action_weight: float = Field(1.0, gt=0)
    """The weight of the next action's cross-entropy in the loss."""
    learn_loss_weights: bool = False
    """Let training adjust the four weights, each in inverse proportion to its head's loss."""
    calibrate: bool = True
    """Fit each path's share of each head to the validation data, which also calibrates the probabilities."""
    coverage: float = Field(0.9, gt=0, lt=1)
    """The share of true values that the intervals for valence and SMD should hold."""
    false_alarm_rate: float = Field(0.1, gt=0, lt=1)
    """The share of successful runs in which the alarm may be raised. The threshold is set on validation runs."""
    class_balance: float = Field(0.0, ge=0, le=1)
    """0 selects the most probable `next_action`. More, such as 0.7, favours rare actions, to raise macro-F1."""
    fine_tune: Literal["heads", "all"] = "heads"
    """What `srcg refnet fine-tune` trains: the `heads` and the linear path, or `all` the weights."""

    @property
    def loss_weights(self) -> tuple[float, float, float, float]:
        return self.valence_weight, self.smd_weight, self.quality_weight, self.action_weight

    @model_validator(mode="before")
    @classmethod
    def _apply_preset(cls, values: Any) -> Any:
        return PRESETS.get(str(values.get("preset")), {}) | values if isinstance(values, dict) else values

    @field_validator("actions", mode="before")
    @classmethod
    def _normalize_actions(cls, value: Any) -> Any:
        from srcg.tasks.thoughts.schema import normalize_name  # imports pyarrow

        names = value.split(",") if isinstance(value, str) else value
        if not isinstance(names, list | tuple):
            return value
        actions = tuple(normalize_name(str(name)) for name in names)
        if "" in actions or len(set(actions)) < len(actions):
            raise ValueError(f"action names must be distinct and not empty, but are {list(actions)}")
        if len(actions) < 2:
            raise ValueError("name at least two actions to choose between")
        return actions
