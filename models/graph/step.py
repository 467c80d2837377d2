"""The training step of a batch of members (the gradient for the weights, then plasticity), and inference."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from srcg.models.graph.members import MemberOptimizer, MemberStack, OptimizerOptions, ReplayedFunction, group_adjacent
from srcg.models.graph.network import SRCG
from srcg.models.graph.plasticity import RULES, Signals, apply_rule, shuffle_signals
from srcg.models.graph.targets import Target, compute_scaled_errors, compute_task_loss, list_output_scales

MEASURES = ("reward", "task_loss", "total_loss", "energy", "instability")
INFERENCE_STATE_SIZE = {"cpu": 2**18, "cuda": 2**25}  # numbers in the states of one inference batch


@dataclass(frozen=True)
class Member:
    model: SRCG  # its weights, `A` and `memory` are the starting point; training does not change them
    optimizer: OptimizerOptions
    random_key: int = 0  # of the next update
    shuffle_key: int | None = None  # as a control, seeds the shuffling of what the rule receives


class MemberBatch:
    """Trains `members` side by side. They may differ in weights, data, `A`, plasticity and optimiser options.

    The step has static shapes and never synchronises with the host. Users' rules run after it, member by member.
    """

    def __init__(self, members: Sequence[Member], device: torch.device, clip: float | None = None) -> None:
        self.members, self.stack = members, MemberStack([member.model for member in members], device)
        self.model = self.stack.module
        self.model.config = next((m.model.config for m in members if m.model.config.graph != "none"), self.model.config)
        self.optimizer = MemberOptimizer(self.stack, [member.optimizer for member in members], clip)
        self.errors: dict[int, Exception] = {}  # by index: what a member's own rule raised
        self._random_keys = torch.tensor([member.random_key for member in members], device=device)
        self._shuffle_keys = torch.tensor([member.shuffle_key or 0 for member in members], device=device)

        # Adjacent members with the same built-in rule and settings share one call, and a memory with a member axis.
        self._shared_rules: list[tuple[slice, dict[str, Tensor]]] = []
        self._user_memories: dict[int, dict[str, Tensor]] = {}
        for rows, (config, is_built_in, _) in group_adjacent([_describe_plasticity(member) for member in members]):
            memories = [{k: v.to(device, copy=True) for k, v in m.model.memory.items()} for m in members[rows]]
            if config.graph == "plastic" and is_built_in:
                self._shared_rules.append((rows, {k: torch.stack([m[k] for m in memories]) for k in memories[0]}))
            elif config.graph == "plastic":
                self._user_memories |= dict(enumerate(memories, rows.start))

    def set_targets(self, targets: Sequence[Sequence[Target]], reward_scales: Sequence[float] | None = None) -> None:
        """Set each member's targets, and the divisor of the squared error in its reported reward."""
        options: dict[str, Any] = {"dtype": torch.float64, "device": self.model.A.device}
        self._targets = targets[0]
        self._output_scales = torch.tensor(
            [[list_output_scales(member_targets)] for member_targets in targets], **options
        )
        self._reward_scales = torch.tensor(reward_scales or [1.0] * len(targets), **options)
        self._replayed_step = ReplayedFunction(self._compute_step)

    def step(self, x: Tensor, scaled_truths: Tensor, is_plastic: bool = True) -> Tensor:
        """Learn from one batch (M, B, ...), and return its `MEASURES` (M, 5), with losses in the targets' units."""
        measures, signals = self._replayed_step(x, scaled_truths, is_plastic=is_plastic)
        for index, memory in self._user_memories.items() if is_plastic else ():
            try:
                with torch.no_grad():
                    seed_torch = torch.manual_seed if x.is_cuda else torch.default_generator.manual_seed
                    seed_torch(int(self._random_keys[index]))
                    self._update_edges(index, self.members[index], signals, memory)
            except Exception as error:
                self.errors.setdefault(index, error)
        return measures

    def compute_squared_errors(self, scaled_errors: Tensor) -> Tensor:
        """Return each member's mean squared error, in its targets' units."""
        return (scaled_errors * self._output_scales).square().mean((1, 2))

    def get_memory(self, index: int) -> dict[str, Tensor]:
        for rows, memory in self._shared_rules:
            if rows.start <= index < rows.stop:
                return {name: values[index - rows.start] for name, values in memory.items()}
        return self._user_memories.get(index, {})

    def _compute_step(self, x: Tensor, scaled_truths: Tensor, is_plastic: bool) -> tuple[Tensor, Signals]:
        model, config = self.model, self.model.config
        outputs, info = model(x)
        loss = compute_task_loss(self._targets, outputs, scaled_truths)
        energy, instability = model.compute_structure_costs(info["H_final"], info["H_prev"])
        costs = config.energy_weight * energy + config.instability_weight * instability
        self.optimizer.descend(loss + costs)

        with torch.no_grad():
            self._random_keys += 1
            error = compute_scaled_errors(self._targets, outputs, scaled_truths)
            reward = model.compute_reward(loss, energy, instability)  # from scaled targets, unlike the reported one
            states = info["H_final"].detach()
            signals = Signals(states, reward, info["activity"], error, config, {}, scaled_truths, self._random_keys)
            for rows, memory in self._shared_rules if is_plastic else ():
                self._update_edges(rows, self.members[rows.start], signals, updated := dict(memory))
                for name, values in updated.items():  # in place, as a CUDA graph requires
                    memory[name] = memory[name].copy_(values) if name in memory else values.clone()
            squared = self.compute_squared_errors(error)
            reward = model.compute_reward(squared / self._reward_scales, energy, instability)
            return torch.stack([reward, squared, squared + costs, energy, instability], 1), signals

    def _update_edges(self, rows: slice | int, member: Member, signals: Signals, memory: dict[str, Tensor]) -> None:
        selected: dict[str, Any] = {name: v[rows] for name, v in vars(signals).items() if isinstance(v, Tensor)}
        signals = replace(signals, **selected, config=member.model.config, memory=memory)
        if member.shuffle_key is not None:
            signals = shuffle_signals(signals, selected["random_key"] + self._shuffle_keys[rows])
        apply_rule(member.model.rule, self.model.A[rows], signals)


def _describe_plasticity(member: Member) -> tuple[Any, bool, bool]:
    return member.model.config, member.model.rule in RULES.values(), member.shuffle_key is None


@torch.no_grad()
def compute_outputs(model: SRCG, x: Tensor, exact: bool = True) -> Tensor:
    """Return the outputs for any number of rows, computed in batches whose states fit in the processor's cache.

    The products are in fp32 if `exact`, and otherwise in training's precision.
    """
    model.train(not exact)
    row_count = max(1, INFERENCE_STATE_SIZE[x.device.type] // (model.A[..., 0].numel() * model.config.node_dim))
    # Allocated beforehand: small results kept between the batches' large buffers would fragment the heap.
    outputs = x.new_empty(*x.shape[:-1], model.output_dim)
    for batch, batch_outputs in zip(x.split(row_count, -2), outputs.split(row_count, -2), strict=True):
        batch_outputs.copy_(model(batch)[0])
    return outputs
