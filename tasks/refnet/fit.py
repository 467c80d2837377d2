"""RefNet's training loop."""

import copy
import math
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from srcg.core.errors import UserError
from srcg.models.optimization import AdamW, ParameterGroup, update_average
from srcg.models.refnet.batch import Batch
from srcg.models.refnet.calibration import fit_gains
from srcg.models.refnet.config import HEADS
from srcg.models.refnet.loss import LossWeights, compute_head_losses
from srcg.models.refnet.network import RefNet
from srcg.tasks.refnet.settings import RefNetSettings
from srcg.tasks.refnet.training_data import TrainingData
from srcg.tasks.refnet.windows import SequenceLayout, map_batches
from srcg.tasks.training.run import TrainingRun

LOSS_WEIGHT_LEARNING_RATE = 0.01  # the loss weights are logarithms, which must be able to change by whole units


@dataclass
class BestEpoch:
    epoch: int = 0
    loss: float = math.inf
    gains: Tensor = field(default_factory=torch.Tensor)
    weights: dict[str, Tensor] = field(default_factory=dict)


class TrainingState:
    """A network with its optimizer, weight average and best epoch. Frozen parameters are not updated.

    A new transformer is trained on the labels alone, because the linear path's residuals are mostly noise.
    A `pretrained` network's paths are already blended, so their sum is trained.
    """

    def __init__(self, network: RefNet, settings: RefNetSettings, dtype: torch.dtype, pretrained: bool = False) -> None:
        self.network, self.settings, self.dtype, self.pretrained = network.train(), settings, dtype, pretrained
        self.device = network.label_scale.device
        self.average = copy.deepcopy(network) if settings.average_weights else network
        self.loss_weights = LossWeights(settings.loss_weights, settings.learn_loss_weights).to(self.device)
        self.trainable: list[Tensor] = [weight for weight in network.parameters() if weight.requires_grad]
        self.optimizer = AdamW(
            ParameterGroup(self.trainable, settings.learning_rate, settings.weight_decay),
            ParameterGroup([self.loss_weights.log_variance], LOSS_WEIGHT_LEARNING_RATE),
        )
        self.best = BestEpoch()

    def state_dict(self) -> dict[str, Any]:
        return {"best": vars(self.best), **{name: getattr(self, name).state_dict() for name in self._list_components()}}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.best = BestEpoch(**state["best"])
        for name in self._list_components():
            getattr(self, name).load_state_dict(state[name])

    def step(self, batch: Batch, labels: Tensor) -> tuple[Tensor, Tensor]:
        """Apply one update. Return each head's mean loss and label count."""
        outputs = self.network.compute_paths(batch, self.dtype, transformer_only=not self.pretrained).sum(1)
        losses, counts = compute_head_losses(outputs, self.network.scale_labels(labels))
        self.optimizer.zero_grad()
        self.loss_weights(losses, counts).backward()
        if self.settings.gradient_clip:
            torch.nn.utils.clip_grad_norm_(self.trainable, self.settings.gradient_clip, foreach=True)
        self.optimizer.step()
        return losses.detach(), counts

    def _list_components(self) -> list[str]:
        return ["network", "optimizer", "loss_weights", *["average"] * self.settings.average_weights]


def fit_model(
    network: RefNet, data: TrainingData, settings: RefNetSettings, run: TrainingRun, pretrained: bool, is_fold: bool
) -> int:
    """Train `network`, restore and calibrate its best epoch's weights, and return that epoch.

    A `pretrained` network is validated as epoch 0, so it is unchanged unless training lowers its loss.
    """
    state = TrainingState(network, settings, run.dtype, pretrained)
    if run.resumed and not is_fold:
        state.load_state_dict(run.resumed)
    elif pretrained:
        _validate_epoch(state, data, 0)
    for epoch in range(1, settings.epochs + 1) if is_fold else run.remaining_epochs(settings.epochs):
        if settings.patience and epoch - state.best.epoch > settings.patience:
            break
        row = {"epoch": epoch, **_train_epoch(state, data), **_validate_epoch(state, data, epoch)}
        if settings.learn_loss_weights:
            weights = state.loss_weights.compute_weights().tolist()
            row |= {f"{head}_weight": weight for head, weight in zip(HEADS, weights, strict=True)}
        if not is_fold:
            run.end_epoch(row, state.state_dict())
    if not state.best.weights:
        raise UserError(
            f"{run.output.directory}: training diverged in a fold. Lower learning_rate. Nothing was written."
        )
    network.eval().load_state_dict(state.best.weights)
    network.rescale(state.best.gains.to(run.device))
    return state.best.epoch


def _train_epoch(state: TrainingState, data: TrainingData) -> dict[str, float]:
    layout = SequenceLayout(data.train, data.schema, shuffle=True)
    cuts = layout.cut_updates(state.settings.batch_size)
    sums, totals = torch.zeros(2, 4, device=state.device)
    averages: list[Tensor] = list(state.average.parameters())
    parameters: list[Tensor] = list(state.network.train().parameters())
    for batch, rows in layout.iterate_batches(cuts):
        if not len(rows):  # only the memory for the next batch is needed
            with torch.no_grad():
                state.network.compute_paths(batch.to(state.device), state.dtype, not state.pretrained)
            continue
        losses, counts = state.step(batch.to(state.device), torch.from_numpy(data.train.labels[rows]).to(state.device))
        sums, totals = sums + losses * counts, totals + counts
        if state.settings.average_weights:
            update_average(averages, parameters, max(0, 1 - 2 / len(cuts)))
    return _name_losses("train", sums / totals.clamp(min=1), totals, state.loss_weights.fixed)


def _validate_epoch(state: TrainingState, data: TrainingData, epoch: int) -> dict[str, float]:
    """Fit the gains that blend and calibrate the paths, return the resulting losses, and update `state.best`."""
    network, settings = state.average.eval(), state.settings
    paths = map_batches(network.compute_paths, data.validation, data.schema, state.device)
    labels = network.scale_labels(torch.from_numpy(data.validation.labels).to(state.device)).cpu()
    labels[:, ~data.has_labels] = torch.nan
    weights = torch.from_numpy(data.validation.compute_label_weights())
    gains = torch.ones_like(paths[0]) / (1 if state.pretrained else paths.shape[1])
    if settings.calibrate and paths.isfinite().all():
        gains = fit_gains(paths, labels, weights, gains[:, 0])
    losses, counts = compute_head_losses((paths * gains).sum(1), labels)
    # Down-weight a head whose labels repeat along each stream: they are few independent observations.
    mean_weights = weights.where(~labels.isnan(), 0).sum(0) / counts.clamp(min=1)
    row = _name_losses("validation", losses, counts, torch.tensor(settings.loss_weights) * mean_weights)
    if row["validation_loss"] <= state.best.loss:
        state.best = BestEpoch(epoch, row["validation_loss"], gains, copy.deepcopy(network.state_dict()))
    return row


def _name_losses(split: str, losses: Tensor, counts: Tensor, weights: Tensor) -> dict[str, float]:
    """Return history entries. The total uses fixed `weights`, so that it is comparable across epochs."""
    entries = zip(HEADS, losses.tolist(), counts.tolist(), strict=True)
    head_losses = {f"{split}_{head}_loss": loss for head, loss, count in entries if count}
    return {f"{split}_loss": (weights @ losses).item(), **head_losses}
