"""One run while it trains in a batch: its model, data and resumable state."""

from dataclasses import dataclass, field
from math import inf

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from srcg.models.graph.members import OptimizerOptions
from srcg.models.graph.network import SRCG
from srcg.models.graph.random_streams import create_key
from srcg.models.graph.step import Member, compute_outputs
from srcg.models.graph.targets import compute_estimates, encode_truths
from srcg.models.sivf.measures import compute_graph_measures, compute_pair_recovery
from srcg.tasks.graph.levels import Level
from srcg.tasks.graph.settings import GraphSettings
from srcg.tasks.graph.snapshots import list_edges
from srcg.tasks.graph.training_data import TrainingData
from srcg.tasks.training.output import EpochRecord
from srcg.tasks.training.run import TrainingRun


@dataclass
class TrainingState:
    """All that a run needs to continue after an epoch. Parameters are flat vectors on the CPU."""

    parameters: Tensor
    average: Tensor  # the parameters that are scored: their running average, where there is one
    A: Tensor
    graphs: Tensor  # the edges of each epoch so far
    memory: dict[str, Tensor] = field(default_factory=dict)
    optimizer: list[Tensor] = field(default_factory=list)
    test_estimates: list[Tensor] = field(default_factory=list)  # of each finished level
    kept_epoch: int = 0  # the last epoch or, with early stopping, the best
    kept_loss: float = inf
    kept_tensors: list[Tensor] = field(default_factory=list)  # that epoch's `average` and `A`


class Trainee:
    def __init__(self, model: SRCG, data: TrainingData, settings: GraphSettings, run: TrainingRun) -> None:
        self.model, self.data, self.settings, self.run = model, data, settings, run
        self.error: Exception | None = None
        parameters = parameters_to_vector(model.parameters()).detach()
        initial = TrainingState(parameters, parameters, model.A, list_edges(0, model.A))
        self.state = TrainingState(**run.resumed) if run.resumed else initial
        # A table's targets come in any units, so its reward is relative to their variance.
        level = data.levels[0]
        self.reward_scale = 1.0
        if data.description["source"] == "table":
            is_number = torch.tensor([not target.classes for target in level.targets for _ in range(target.width)])
            variances = encode_truths(level.targets, level.train.y).var(0, correction=0)
            self.reward_scale = variances.where(is_number, 1).mean().item() or 1.0

    def is_due(self, epoch: int) -> bool:
        """Return True if `epoch` is the next one that this run trains."""
        has_ended = self.error is not None or len(self.state.test_estimates) == len(self.data.levels)
        return not has_ended and len(self.run.history) == epoch - 1

    def get_level(self, epoch: int) -> Level:
        return next(level for level in self.data.levels if epoch in level.epochs)

    def create_member(self) -> Member:
        settings, update_count = self.settings, len(self.run.history) * self.data.levels[0].updates_per_epoch
        self._load_model(self.state.parameters, self.state.A)
        self.model.memory = self.state.memory
        shuffle_seed = settings.signal_shuffle_seed
        return Member(
            self.model,
            OptimizerOptions(settings.learning_rate, settings.weight_decay),
            create_key(settings.seed) + update_count,
            None if shuffle_seed is None else create_key(settings.seed, shuffle_seed, 1),
        )

    def end_epoch(self, epoch: int, measures: dict[str, float], stopping_loss: float, previous_A: Tensor) -> None:
        """Record an epoch whose tensors are in `state` already, and score the test rows if it ends a level."""
        state, settings, level, A = self.state, self.settings, self.get_level(epoch), self.state.A.numpy()
        record: EpochRecord = {"epoch": epoch, "level": level.number, **measures}
        record |= compute_graph_measures(A, previous_A.numpy(), record["reward"])
        if self.data.pairs and settings.encoder == "local":
            pairs = self.data.phase_pairs[level.number - 1] if self.data.phase_pairs else self.data.pairs
            record |= compute_pair_recovery(np.nan_to_num(A), pairs)
        state.graphs = torch.cat([state.graphs[: None if settings.enable_sivf else 0], list_edges(epoch, state.A)])
        if not settings.patience or not state.kept_epoch or stopping_loss < state.kept_loss:
            state.kept_epoch, state.kept_loss, state.kept_tensors = epoch, stopping_loss, [state.average, state.A]
        if epoch == level.epochs[-1] or epoch - state.kept_epoch >= (settings.patience or inf):
            outputs = compute_outputs(self.load_kept_model().to(self.run.device), level.test.x.to(self.run.device))
            state.test_estimates.append(compute_estimates(level.targets, outputs).cpu())
        self.run.end_epoch(record, vars(state))

    def load_kept_model(self) -> SRCG:
        return self._load_model(*self.state.kept_tensors)

    def _load_model(self, parameters: Tensor, A: Tensor) -> SRCG:
        vector_to_parameters(parameters.clone(), self.model.cpu().parameters())
        self.model.A = A.clone()
        return self.model
