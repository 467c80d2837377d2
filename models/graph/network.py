"""SRCG, the Self-Reflexive Cognitive Graph (Suh0161, 2025)."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from srcg.models.graph import plasticity
from srcg.models.graph.config import GraphConfig
from srcg.models.graph.encoders import DenseEncoder, LocalEncoder
from srcg.models.graph.incoming import bound_incoming
from srcg.models.graph.layers import MemberLinear, add_member_axis
from srcg.models.graph.message_passing import Rounds, propagate_messages

INITIAL_WEIGHT = 0.05
SINE_FREQUENCY = 4.0


class SRCG(nn.Module):
    """A graph network whose weights learn by gradient and whose edges, `A`, change by plasticity.

    `settings` are the fields of `GraphConfig`. `rule` may also be a function `(A, signals) -> A`. For each input,
    `columns` gives its column and `category_counts` the number of codes that it can hold, or 0 for a number.
    """

    A: Tensor

    def __init__(
        self,
        input_dim: int = 32,
        output_dim: int = 1,
        *,
        columns: Sequence[int] | None = None,
        category_counts: Sequence[int] | None = None,
        rule: str | plasticity.Rule = "hebbian",
        **settings: Any,
    ) -> None:
        super().__init__()
        config = self.config = GraphConfig(**settings, rule=rule if isinstance(rule, str) else "hebbian")
        self.rule = plasticity.RULES[rule] if isinstance(rule, str) else partial(rule, **config.rule_settings)
        self.memory: dict[str, Tensor] = {}
        self.training_dtype = torch.float32  # of the products in message passing, in training mode only
        self.output_dim, self.category_counts = output_dim, list(category_counts or [0] * input_dim)

        columns = columns or range(input_dim)
        node_count = config.count_nodes(max(columns) + 1)
        self.encoder = (
            LocalEncoder(columns, self.category_counts, node_count, config)
            if config.encoder == "local"
            else DenseEncoder(self.category_counts, node_count, config.node_dim)
        )
        self.W_self = nn.Linear(config.node_dim, config.node_dim, bias=config.self_bias)
        activation = _Sine() if config.head_activation == "sine" else nn.ReLU()
        self.head = nn.Sequential(
            MemberLinear(config.node_dim, config.head_dim), activation, MemberLinear(config.head_dim, output_dim)
        )
        # Last, so that a run and its controls start from the same weights.
        self.register_buffer("A", _create_initial_graph(node_count, config))

    def forward(self, x: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        """Return predictions (B, outputs), and `H_initial`, `H_prev`, `H_final` (B, N, d) with `activity` (B, N).

        With a leading member axis on the parameters and on `x`, the results have it too.
        """
        config, inputs = self.config, add_member_axis(x, 2)
        initial, activity = self.encoder.encode(inputs)  # (M, N, B, d)
        bias = self.W_self.bias if config.self_bias else x.new_zeros(len(inputs), config.node_dim)
        drive = add_member_axis(bias, 1)[:, None, None]
        dtype = self.training_dtype if self.training and x.dtype == torch.float32 else x.dtype
        final, earlier = propagate_messages(
            initial,
            add_member_axis(self.W_self.weight, 2).mT,
            drive + initial if config.reinject else drive,
            None if config.graph == "none" else bound_incoming(add_member_axis(self.A, 2), config.max_incoming),
            Rounds(config.reasoning_steps, config.alpha_damping, 2 if config.instability == "node" else 1, dtype),
        )
        states = {"H_initial": initial, "H_prev": earlier, "H_final": final}
        outputs, info = self.head(final.mean(1)), {name: H.transpose(1, 2) for name, H in states.items()}
        info["activity"] = activity
        return (outputs, info) if x.dim() == 3 else (outputs[0], {name: value[0] for name, value in info.items()})

    def get_num_edges(self) -> int:
        return int((self.A.abs() >= plasticity.NO_EDGE).sum())

    def compute_structure_costs(self, H_final: Tensor, H_prev: Tensor) -> tuple[Tensor, Tensor]:
        """Return the energy and instability costs."""
        axes = (-1,) if self.config.instability == "node" else (-3, -1)
        # Node-major, as the states lie in memory, so that their gradients do too.
        change = H_final.transpose(-3, -2) - H_prev.transpose(-3, -2)
        distances = torch.linalg.vector_norm(change, dim=axes, keepdim=True)
        return self.A.abs().mean((-2, -1)), distances.mean((-3, -2, -1))

    def compute_reward(self, task_loss: Tensor | float, C_energy: Tensor | float, C_inst: Tensor | float) -> Tensor:
        config, loss = self.config, torch.as_tensor(task_loss)
        success = 1 - (loss.clamp_max(1) if config.success == "clipped" else loss)
        return (success - config.energy_weight * C_energy - config.instability_weight * C_inst).detach()

    @torch.no_grad()
    def update_structure(
        self,
        H_final: Tensor,
        reward: Tensor | float,
        activity: Tensor | None = None,
        error: Tensor | None = None,
        target: Tensor | None = None,
    ) -> None:
        """Take one step of plasticity. The `error` rule needs `activity` and `error`, and prunes if given `target`."""
        if self.config.graph == "plastic":
            device = self.A.device
            key = torch.randint(2**62, (), device=device) if self.config.rule == "random" else None
            reward = torch.as_tensor(reward, device=device)
            signals = plasticity.Signals(H_final, reward, activity, error, self.config, self.memory, target, key)
            plasticity.apply_rule(self.rule, self.A, signals)


class _Sine(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return (SINE_FREQUENCY * x).sin()


def _create_initial_graph(node_count: int, config: GraphConfig) -> Tensor:
    edge_count = 0 if config.graph == "none" else round(config.initial_density * node_count * (node_count - 1))
    if config.graph == "frozen":
        edge_count = next(count for count in (config.frozen_edges, config.max_edges, edge_count) if count is not None)
        return plasticity.create_random_graph(node_count, edge_count, 1).sign() * config.w_max
    return plasticity.constrain_graph(plasticity.create_random_graph(node_count, edge_count, INITIAL_WEIGHT), config)
