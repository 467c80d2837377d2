"""A stretch of training on one task, with its data as tensors: the whole run, or a level of a curriculum."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from srcg.models.graph.targets import Target, scale_truths
from srcg.tasks.graph.settings import GraphSettings


class Rows(NamedTuple):
    x: Tensor  # (rows, inputs) float32
    y: Tensor  # (rows, targets) float64, in the targets' own units


@dataclass(frozen=True)
class Level:
    number: int
    epochs: range  # counted from 1 over the whole run
    samples_per_epoch: int
    batch_size: int
    targets: list[Target]
    train: Rows
    validation: Rows
    test: Rows

    @property
    def updates_per_epoch(self) -> int:
        return -(-self.samples_per_epoch // self.batch_size)

    @property
    def update_count(self) -> int:
        return len(self.epochs) * self.updates_per_epoch

    def sample_epoch(self, epoch: int, settings: GraphSettings) -> Rows:
        """Return an epoch's rows. They depend only on the seed and the epoch, so a resumed run gets the same."""
        row_count, start = len(self.train.x), (epoch - self.epochs.start) * self.samples_per_epoch
        passes = range(start // row_count, (start + self.samples_per_epoch - 1) // row_count + 1)
        generators = (np.random.default_rng([settings.seed, self.number, index]) for index in passes)
        orders = [random.permutation(row_count) if settings.shuffle else np.arange(row_count) for random in generators]
        indices = torch.from_numpy(np.concatenate(orders)[start % row_count :][: self.samples_per_epoch])
        return Rows(*(values.index_select(0, indices) for values in self.train))


def stack_rows(levels: Sequence[Level], rows: Sequence[Rows], device: torch.device) -> tuple[Tensor, Tensor]:
    """Return the inputs and the scaled truths of each member's `rows`, along a member axis."""
    truths = [scale_truths(level.targets, member_rows.y) for level, member_rows in zip(levels, rows, strict=True)]
    x = torch.stack([member_rows.x for member_rows in rows]) if len(rows) > 1 else rows[0].x[None]
    return x.to(device), torch.stack(truths).to(device)


def iterate_batches(
    levels: Sequence[Level], runs: Sequence[GraphSettings], epoch: int, device: torch.device
) -> Iterable[tuple[int, tuple[Tensor, ...]]]:
    """Yield the index within the level of each update of `epoch`, and its inputs and scaled truths."""
    rows = [level.sample_epoch(epoch, settings) for level, settings in zip(levels, runs, strict=True)]
    count = levels[0].updates_per_epoch
    batches = zip(*(values.tensor_split(count, 1) for values in stack_rows(levels, rows, device)), strict=True)
    return enumerate(batches, (epoch - levels[0].epochs.start) * count)
