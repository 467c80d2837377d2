"""SRCG's settings. The defaults are the `stable` preset; the other presets say where they differ."""

from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from srcg.core.config import Config

MAX_NODES = 2048
MAX_COLUMN_NODES = 128
BUILT_IN_RULES = ("hebbian", "error", "random")
# The settings that decide only how `A` starts and changes.
PLASTICITY_FIELDS = frozenset(
    {"graph", "frozen_edges", "rule", "rule_settings", "initial_density", "max_edges", "w_max"}
    | {"plasticity_rate", "prune_threshold", "add_threshold", "max_new_edges", "correlation", "modulator"}
    | {"update_where", "add_order", "evidence_threshold", "keep_threshold", "evidence_rows"}
)


class GraphConfig(Config):
    preset: Literal["stable", "paper", "written"] = "stable"
    """`stable` learns, `paper` gives the published figures, and `written` follows the published text exactly."""

    num_nodes: int | None = Field(100, ge=1, le=MAX_NODES)
    """Nodes in the graph. null: one for each input column, up to 128, and `hub_nodes` more."""
    hub_nodes: int = Field(0, ge=0, le=MAX_NODES - MAX_COLUMN_NODES)
    """Where `num_nodes` is null: nodes beyond the columns', which read all inputs."""
    node_dim: int = Field(128, ge=1, le=4096)
    """Width of a node's state."""
    reasoning_steps: int = Field(20, ge=1, le=1000)
    """Rounds of message passing."""
    alpha_damping: float = Field(0.5, gt=0, le=1)
    """Share of a node's state that each round replaces."""
    head_dim: int = Field(64, ge=1, le=16384)
    """Width of the output head's hidden layer."""
    head_activation: Literal["relu", "sine"] = "relu"
    """Of the head's hidden layer. `sine` suits a periodic target."""
    encoder: Literal["dense", "local"] = "local"
    """`dense`: every node reads every input. `local`: node i reads column i alone, and further nodes read all."""
    bins: int = Field(32, ge=0, le=1024)
    """Quantile bins for each input, in which the `local` encoder learns a piecewise-linear curve."""
    curves: Literal["own", "shared", "both"] = "both"
    """Whether each input has its `own` curve, all have one `shared` curve and are interchangeable, or `both` add up."""
    self_bias: bool = True
    """Whether the self-transformation has a bias."""
    reinject: bool = True
    """Whether a node's initial state is added to its input in every round."""
    max_incoming: float | None = Field(0.5, gt=0)
    """A node's incoming absolute weights are scaled to sum to at most this. null: no bound."""

    graph: Literal["plastic", "frozen", "none"] = "plastic"
    """`frozen` is a fixed random graph and `none` has no edges: the controls for plasticity."""
    frozen_edges: int | None = Field(None, ge=0)
    """Edges of a frozen graph. null: `max_edges`, or else as many as `initial_density` gives."""
    rule: str = "hebbian"
    """How edges change: `hebbian`, `error`, `random` (a control), or a function of your own as `FILE.py:NAME`."""
    rule_settings: dict[str, Any] = Field({})
    """Keyword arguments for a rule of your own. `rule_settings.NAME` sets one of them."""
    initial_density: float = Field(0.1, ge=0, le=1)
    """Share of the possible edges that a plastic graph starts with."""
    max_edges: int | None = Field(1000, ge=0)
    """The edge budget. null: no limit."""
    w_max: float = Field(0.1, gt=0)
    """Bound on the size of an edge's weight."""
    plasticity_rate: float = Field(0.01, ge=0)
    """`hebbian`: the learning rate of edge weights."""
    prune_threshold: float = Field(0.02, ge=0)
    """`hebbian`: an updated edge that is weaker than this is removed."""
    add_threshold: float = Field(0.8, ge=-1, le=1)
    """`hebbian`: two nodes whose cosine similarity is above this are candidates for an edge."""
    max_new_edges: int = Field(10, ge=0)
    """`hebbian` and `random`: the most edges added in one update."""
    correlation: Literal["cosine", "dot"] = "cosine"
    """`hebbian`: how two nodes' co-activity is measured."""
    modulator: Literal["advantage", "reward"] = "advantage"
    """`hebbian`: `advantage` is the reward minus its running mean."""
    update_where: Literal["existing", "opposite"] = "existing"
    """`hebbian`: `opposite` updates the cell (j, i) wherever the edge (i, j) exists, which multiplies edges."""
    add_order: Literal["similarity", "row"] = "similarity"
    """`hebbian`: which candidates are added first."""
    evidence_threshold: float = Field(5.0, gt=0)
    """`error`: the z-score at which two nodes are joined."""
    keep_threshold: float = Field(2.5, ge=0)
    """`error`: an edge is pruned when its pair predicts the target with a z-score below this. 0: never."""
    evidence_rows: int = Field(16000, ge=1)
    """`error`: the samples that the running evidence spans. Training caps it at the number of training rows."""

    success: Literal["clipped", "linear"] = "clipped"
    """The reward's success term: 1 - min(loss, 1), or 1 - loss."""
    instability: Literal["node", "graph"] = "node"
    """`node`: a node's mean movement over the last two rounds. `graph`: the whole state's over the last one."""
    energy_weight: float = Field(0.1, ge=0)
    """Weight of the mean absolute edge weight, in the loss and the reward."""
    instability_weight: float = Field(0.05, ge=0)
    """Weight of instability, in the loss and the reward."""

    def count_nodes(self, column_count: int) -> int:
        return self.num_nodes or min(column_count, MAX_COLUMN_NODES) + self.hub_nodes

    @classmethod
    def get_preset_values(cls, values: dict[str, Any]) -> dict[str, Any]:
        """Return the defaults of the preset that `values` names."""
        paper = {
            "encoder": "dense",
            "reinject": False,
            "max_incoming": None,
            "max_edges": None,
            "correlation": "dot",
            "modulator": "reward",
            "update_where": "opposite",
            "add_order": "row",
        }
        written = {"self_bias": False, "update_where": "existing", "success": "linear", "instability": "graph"}
        return {"paper": paper, "written": paper | written}.get(str(values.get("preset")), {})

    @model_validator(mode="before")
    @classmethod
    def _fill_in_preset(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        values = cls.get_preset_values(values) | values
        for key in [key for key in values if str(key).startswith("rule_settings.")]:
            values["rule_settings"] = {**values.get("rule_settings", {}), key.partition(".")[2]: values.pop(key)}
        return values

    @field_validator("rule")
    @classmethod
    def _check_rule(cls, rule: str) -> str:
        if rule not in BUILT_IN_RULES and ".py:" not in rule:
            raise ValueError(f"{rule!r} is not one of {', '.join(BUILT_IN_RULES)}, nor of the form FILE.py:NAME")
        return rule

    @model_validator(mode="after")
    def _check_size(self) -> Self:
        if (self.num_nodes or 1) * self.node_dim * self.reasoning_steps > 2**26:
            raise ValueError("num_nodes x node_dim x reasoning_steps is past the limit of 67,108,864")
        return self
