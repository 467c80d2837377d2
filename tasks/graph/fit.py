"""SRCG's training loop, over a batch of runs that agree in shape and schedule."""

from collections.abc import Sequence

import torch
from torch import Tensor

from srcg.models.graph.members import MemberStack
from srcg.models.graph.step import MEASURES, MemberBatch, compute_outputs
from srcg.models.graph.targets import compute_scaled_errors, compute_task_loss
from srcg.models.optimization import compute_decay_factor, update_average
from srcg.tasks.graph.levels import Level, iterate_batches, stack_rows
from srcg.tasks.graph.trainee import Trainee


def fit_model(trainees: Sequence[Trainee]) -> None:
    """Train each of `trainees` to its end, or until it has an `error`.

    The batch is rebuilt whenever a run stops, fails, or is reached by runs that resumed from an earlier epoch.
    """
    loop = None
    earliest = min(trainees, key=lambda trainee: len(trainee.run.history))
    for epoch in earliest.run.remaining_epochs(earliest.data.levels[-1].epochs[-1]):
        if due := [trainee for trainee in trainees if trainee.is_due(epoch)]:
            if loop is None or loop.trainees != due:
                loop = _BatchLoop(due)
            loop.run_epoch(epoch)


class _BatchLoop:
    def __init__(self, trainees: list[Trainee]) -> None:
        self.trainees, self.settings, self.device = trainees, trainees[0].settings, trainees[0].run.device
        members = [trainee.create_member() for trainee in trainees]
        self.batch = MemberBatch(members, self.device, self.settings.clip)
        self.scored = self.batch.stack
        if self.settings.average:
            self.scored = MemberStack([member.model for member in members], self.device)
            self.scored.parameters.copy_(torch.stack([trainee.state.average for trainee in trainees]))
            self.scored.module.A, self.scored.module.config = self.batch.model.A, self.batch.model.config
        for trainee, views in zip(trainees, self.batch.optimizer.view_member_states(), strict=True):
            for view, saved in zip(views, trainee.state.optimizer, strict=False):
                view.copy_(saved)
        self.levels: list[Level] = []

    def run_epoch(self, epoch: int) -> None:
        if not self.levels or epoch not in self.levels[0].epochs:
            self.levels = [trainee.get_level(epoch) for trainee in self.trainees]
            reward_scales = [trainee.reward_scale for trainee in self.trainees]
            self.batch.set_targets([level.targets for level in self.levels], reward_scales)
            self.validation = stack_rows(self.levels, [level.validation for level in self.levels], self.device)
        rows = torch.cat([self._train_epoch(epoch), self._validate_epoch(epoch)], 1).tolist()
        previous_graphs = [trainee.state.A for trainee in self.trainees]
        self._copy_states()
        for index, (trainee, (*measures, stopping_loss)) in enumerate(zip(self.trainees, rows, strict=True)):
            try:
                if index in self.batch.errors:
                    raise self.batch.errors[index]
                named = dict(zip((*MEASURES, "validation_loss"), measures, strict=True))
                trainee.end_epoch(epoch, named, stopping_loss, previous_graphs[index])
            except Exception as error:
                trainee.error = error

    def _train_epoch(self, epoch: int) -> Tensor:
        """Return each member's mean `MEASURES` over the epoch."""
        batch, settings, level = self.batch, self.settings, self.levels[0]
        if epoch == level.epochs.start and settings.schedule == "decay":
            batch.optimizer.reset()
        batch.model.train()
        totals = torch.zeros(len(self.trainees), len(MEASURES), dtype=torch.float64, device=self.device)
        runs = [trainee.settings for trainee in self.trainees]
        for update, (x, truths) in iterate_batches(self.levels, runs, epoch, self.device):
            if settings.schedule == "decay":
                batch.optimizer.scale_learning_rates(compute_decay_factor(update, level.update_count))
            totals += batch.step(x, truths, is_plastic=update < (1 - settings.settle) * level.update_count)
            if settings.average:  # short at first, so that it forgets the initial weights
                age = (level.epochs.start - 1) * level.updates_per_epoch + update
                decay = min(settings.average, 1 - 9 / (10 + age))
                update_average([self.scored.parameters], [batch.stack.parameters], decay)
        return totals / level.updates_per_epoch

    def _validate_epoch(self, epoch: int) -> Tensor:
        """Return each member's squared error, and the loss that early stopping compares."""
        (x, truths), level = self.validation, self.levels[0]
        # Training's precision is enough for a curve. A loss that selects an epoch or ends a level is exact.
        outputs = compute_outputs(self.scored.module, x, epoch == level.epochs[-1] or bool(self.settings.patience))
        squared = self.batch.compute_squared_errors(compute_scaled_errors(level.targets, outputs, truths))
        return torch.stack([squared, compute_task_loss(level.targets, outputs, truths)], 1)

    def _copy_states(self) -> None:
        batch = self.batch
        parameters, graphs = (values.to("cpu", copy=True) for values in (batch.stack.parameters, batch.model.A))
        averages = parameters if self.scored is batch.stack else self.scored.parameters.to("cpu", copy=True)
        for index, (trainee, views) in enumerate(zip(self.trainees, batch.optimizer.view_member_states(), strict=True)):
            state = trainee.state
            state.parameters, state.average, state.A = parameters[index], averages[index], graphs[index]
            state.memory, state.optimizer = batch.get_memory(index), views
