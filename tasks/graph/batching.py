"""Requests to train, and their grouping into batches of members. Nothing here imports torch."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from srcg.models.graph.config import BUILT_IN_RULES, PLASTICITY_FIELDS
from srcg.tasks.graph.settings import GraphSettings
from srcg.tasks.training.output import OutputConfig

MEMBER_FIELDS = PLASTICITY_FIELDS | {
    *("preset", "tuned_for", "seed", "learning_rate", "weight_decay", "shuffle", "shuffle_labels"),
    *("signal_shuffle_seed", "baselines", "enable_sivf"),
}
# Numbers in one round's states of a whole batch. Past the CPU's limit they leave the cache, and batching gains nothing.
MAX_STATE_SIZE = {"cpu": 2**18, "cuda": 2**22}
MAX_MEMBERS = {"cpu": 16, "cuda": 128}
# One core's cost of a step: fixed for a batch, and for each floating-point operation of message passing.
STEP_SECONDS, OPERATION_SECONDS = 1.5e-3, 5e-11
GPU_START_SECONDS = 5.0  # work that takes one core less than this is over before a GPU catches up
TYPICAL_COLUMNS, TYPICAL_UPDATES, TYPICAL_BATCH_SIZE = 32, 3000, 64  # where only the data can tell


@dataclass(frozen=True)
class TrainingRequest:
    settings: GraphSettings
    data_path: Path
    output: OutputConfig
    rule_source: bytes | None = None  # replaces the file of a user's rule, on a machine that lacks it
    fixed_graph: np.ndarray | None = None  # (nodes, nodes): with `graph: frozen`, replaces the random graph


def get_batch_key(settings: GraphSettings) -> str:
    """Return a value that is equal for runs that can be members of one batch, if their data agree in shape too."""
    return settings.model_dump_json(include=set(GraphSettings.model_fields) - MEMBER_FIELDS)


def plan_batches(runs: Sequence[GraphSettings], worker_count: int, on_gpu: bool = False) -> list[list[int]]:
    """Group the indices of `runs` into the batches that `worker_count` processes finish soonest, longest first."""
    groups, device = defaultdict(list), "cuda" if on_gpu else "cpu"
    # Members with the same plasticity are adjacent, so that they share each call of their rule.
    order = [(run.model_dump_json(include=set(PLASTICITY_FIELDS)), run.signal_shuffle_seed is None) for run in runs]
    for index in sorted(range(len(runs)), key=order.__getitem__):
        groups[get_batch_key(runs[index])].append(index)
    total_seconds = sum(_estimate_cpu_seconds([runs[index] for index in group]) for group in groups.values())
    batches: list[list[int]] = []
    for group in groups.values():
        members = [runs[index] for index in group]
        size = min(MAX_MEMBERS[device], max(1, MAX_STATE_SIZE[device] // _count_state_numbers(members[0])))
        workers = max(1, round(worker_count * _estimate_cpu_seconds(members) / total_seconds))
        batch_count = min(len(group), -(-len(group) // (size * workers)) * workers)
        batches += [part.tolist() for part in np.array_split(group, batch_count)]
    return sorted(batches, key=lambda batch: -_estimate_cpu_seconds([runs[index] for index in batch]))


def prefers_gpu(
    runs: Sequence[GraphSettings], column_count: int = TYPICAL_COLUMNS, update_count: int | None = None
) -> bool:
    """Return True if `runs` should train on a GPU where there is one: by their `device`, or because it is faster.

    A user's rule may create tensors on the CPU, so `auto` keeps it there.
    """
    if any(run.device == "cuda" for run in runs):
        return True
    movable = [run for run in runs if run.device == "auto" and run.rule in BUILT_IN_RULES]
    return len(movable) == len(runs) > 0 and _estimate_cpu_seconds(runs, column_count, update_count) > GPU_START_SECONDS


def _count_state_numbers(run: GraphSettings, column_count: int = TYPICAL_COLUMNS) -> int:
    return run.count_nodes(column_count) * run.node_dim * (run.batch_size or TYPICAL_BATCH_SIZE)


def _estimate_cpu_seconds(
    runs: Sequence[GraphSettings], column_count: int = TYPICAL_COLUMNS, update_count: int | None = None
) -> float:
    seconds = 0.0
    for run in runs:
        updates = (run.epochs or 0) * (run.samples_per_epoch or 0) // (run.batch_size or TYPICAL_BATCH_SIZE)
        per_number = 2 * run.reasoning_steps * (3 * run.node_dim + 2 * run.count_nodes(column_count)) + 6 * run.bins
        step = STEP_SECONDS / len(runs) + OPERATION_SECONDS * per_number * _count_state_numbers(run, column_count)
        seconds += (update_count or updates or TYPICAL_UPDATES) * step
    return seconds
