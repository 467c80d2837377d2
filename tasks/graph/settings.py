"""Settings of an SRCG run: the model's, the training loop's, and where the data comes from."""

from collections.abc import Mapping
from typing import Any, ClassVar, Literal, Self

from pydantic import Field, model_validator

from srcg.models.graph.config import BUILT_IN_RULES, GraphConfig
from srcg.tasks.training.settings import RunSettings

Baseline = Literal["linear", "mlp", "trees"]

_NODE_PER_COLUMN = {"num_nodes": None, "curves": "own", "rule": "error", "initial_density": 0.0, "w_max": 0.5}
_WIRING = _NODE_PER_COLUMN | {"node_dim": 16, "reasoning_steps": 4, "bins": 0, "max_edges": 64, "evidence_rows": 6000}
_WIRING |= {"batch_size": 32, "samples_per_epoch": 3200}
STABLE_FOR: dict[str, dict[str, Any]] = {
    "spec": {"num_nodes": None, "hub_nodes": 8, "node_dim": 16, "reasoning_steps": 4, "max_edges": 200}
    | {"batch_size": 16},
    "wiring": _WIRING | {"epochs": 30, "learning_rate": 1e-2},
    # No schedule and no pause in plasticity: either would tell the run when the pairs change.
    "rewiring": _WIRING | {"epochs": 60, "learning_rate": 5e-3, "schedule": "constant", "settle": 0.0, "average": 0.99},
    "table": _NODE_PER_COLUMN
    | {"node_dim": 32, "reasoning_steps": 2, "head_dim": 256, "bins": 16, "max_edges": 128, "evidence_threshold": 3.5}
    | {"learning_rate": 5e-3, "average": 0.995},
}
LEARNING_RATE_TIMES_WIDTH = 0.256  # for `spec`: wider nodes need smaller steps
_ANY_TABLE = {
    "epochs": None,
    "batch_size": None,
    "samples_per_epoch": None,
    "patience": 50,
    "baselines": ["linear", "mlp", "trees"],
}
_PUBLISHED_TRAINING = {
    "learning_rate": 1e-3,
    "standardise": False,
    "class_loss": "squared_error",
    "schedule": "constant",
    "clip": None,
    "settle": 0.0,
}


class GraphSettings(RunSettings, GraphConfig):
    _DEFAULT_TASK: ClassVar[str] = "spec"

    tuned_for: Literal["spec", "wiring", "rewiring", "table"] = "spec"
    """Which of `stable`'s sets of defaults applies. It follows from the data unless given."""
    progressive: bool = False
    """Train on the hierarchical levels in turn: a fifth of the epochs each for 1 to 3, and the rest for 4."""
    level: int = Field(1, ge=1, le=4)
    """The hierarchical level to train on, where `progressive` is off."""
    epochs: int | None = Field(50, ge=1)
    """Epochs to train for. null: about 3,000 updates, in 10 to 200 epochs."""
    samples_per_epoch: int | None = Field(800, ge=1)
    """Rows in an epoch; none repeats until all have been used. null: all training rows."""
    batch_size: int | None = Field(8, ge=1)
    """Rows in an update. null: 32 to 256, by the number of rows."""
    learning_rate: float = Field(2e-3, gt=0)
    """AdamW's peak learning rate. For `stable` on the spec's data it falls in proportion as `node_dim` rises."""
    weight_decay: float = Field(0.0, ge=0)
    """AdamW's weight decay."""
    schedule: Literal["decay", "constant"] = "decay"
    """`decay`: each level starts a new optimiser, warms up, then decays linearly to zero."""
    clip: float | None = Field(1.0, gt=0)
    """Bound on the gradient's norm. null: none."""
    settle: float = Field(0.2, ge=0, le=1)
    """The last share of each level's updates, in which the edges are fixed so that the weights can converge."""
    average: float = Field(0.0, ge=0, lt=1)
    """Decay of a running average of the weights, which is what is scored and saved. 0: no average."""
    patience: int | None = Field(None, ge=1)
    """Keep the epoch with the best validation loss, and stop this many epochs after it. null: keep the last."""
    standardise: bool = True
    """Scale inputs and targets by the training rows' mean and standard deviation."""
    class_loss: Literal["cross_entropy", "squared_error"] = "cross_entropy"
    """The loss for 0/1 targets."""
    shuffle: bool = True
    """Off, training rows come in the file's order, which can then be a curriculum."""
    shuffle_labels: bool = False
    """A control: detach the targets from their rows, so that there is nothing to learn."""
    signal_shuffle_seed: int | None = Field(None, ge=0)
    """A control: the rule gets its signals with nodes and rows shuffled anew in each update. null: unshuffled."""
    baselines: list[Baseline] = Field(["linear", "mlp"])
    """What to score beside the constant predictor: a linear model, an MLP of equal size, gradient-boosted trees."""
    enable_sivf: bool = True
    """Save the graph at every epoch for SIVF. Off, only the last one is saved."""

    @classmethod
    def get_preset_values(cls, values: dict[str, Any]) -> dict[str, Any]:
        task = str(values.get("tuned_for", cls._DEFAULT_TASK))
        defaults: dict[str, Any] = {"tuned_for": task} | (_ANY_TABLE if task == "table" else {})
        if values.get("preset", "stable") != "stable":
            return defaults | super().get_preset_values(values) | _PUBLISHED_TRAINING
        defaults |= STABLE_FOR.get(task, {})
        if task == "spec" and isinstance(width := (defaults | values)["node_dim"], int):
            defaults["learning_rate"] = LEARNING_RATE_TIMES_WIDTH / max(width, defaults["node_dim"])
        return defaults

    @model_validator(mode="after")
    def _check_levels(self) -> Self:
        if self.rule_settings and self.rule in BUILT_IN_RULES and self.graph == "plastic":
            raise ValueError(f"rule_settings: only a rule of your own takes them, and the rule is {self.rule}")
        if self.progressive and (self.epochs or 0) < 4:
            raise ValueError("epochs: a progressive run needs at least 4, one for each level")
        if self.tuned_for == "rewiring" and (self.epochs or 3) < 3:
            raise ValueError("epochs: rewiring needs at least 3, one for each phase")
        if self.patience and (self.progressive or self.tuned_for == "rewiring"):
            raise ValueError("patience: early stopping cannot compare epochs of different levels; set it to null")
        return self

    def get_training_values(self) -> dict[str, Any]:
        """Return the settings that shape the result. A subclass's only locate the data, which has its own hash."""
        return self.model_dump(mode="json", include=set(GraphSettings.model_fields))


def compute_level_starts(epochs: int, level_count: int) -> list[int]:
    """Return the first epoch of each level, then the epoch after the last. The fourth of four is twice as long."""
    length = max(1, epochs // (5 if level_count == 4 else level_count))
    return [1 + index * length for index in range(level_count)] + [epochs + 1]


def apply_source_defaults(values: Mapping[str, Any], source: str) -> dict[str, Any]:
    """Return a run's `values` with the `tuned_for` that suits the `source` of its data, unless they set it."""
    by_source = {"synthetic": "spec", "hierarchical": "spec", "rewiring": "rewiring"}
    return {"tuned_for": by_source.get(source, "wiring"), **values}


class GeneratedRun(GraphSettings):
    dataset: str
    """The synthetic data set to train on."""
