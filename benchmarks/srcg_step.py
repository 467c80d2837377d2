"""One SRCG training step on a full graph, alone and as a member of a batch, on the GPU if there is one."""

from collections.abc import Callable
from typing import Any

import torch
from joblib import cpu_count

from benchmarks.plain_srcg import INPUT_COUNT, PlainSRCG
from benchmarks.timing import time_interleaved
from srcg.models.graph.config import GraphConfig
from srcg.models.graph.members import OptimizerOptions
from srcg.models.graph.network import SRCG
from srcg.models.graph.step import Member, MemberBatch
from srcg.models.graph.targets import Target
from srcg.models.hardware import select_device, select_precision
from srcg.tasks.graph.settings import GraphSettings

SIZES: dict[str, dict[str, Any]] = {
    "small": {"preset": "stable"},
    "default": {"preset": "paper"},
    "large": {"preset": "paper", "num_nodes": 1000},
    "odd": {"preset": "stable", "num_nodes": 57, "node_dim": 90, "reasoning_steps": 13, "batch_size": 21},
}
MEMBER_COUNTS = {"cpu": {"small": (1, 8, 80)}, "cuda": {"small": (1, 32, 320), "default": (1, 32), "odd": (1, 32)}}
STEP_COUNT = 6  # in a row, as in training, so that each version runs with its own data in the cache


def measure(size: str) -> list[dict[str, Any]]:
    settings, device = GraphSettings(**SIZES[size]), select_device()
    config = GraphConfig(**settings.model_dump(include=set(GraphConfig.model_fields)))
    core_count, node_count, row_count = cpu_count(), config.count_nodes(INPUT_COUNT), settings.batch_size or 1
    dtype = select_precision("auto", device)
    # Too weak to overflow at any size, and restored before each step so that no version's graph thins out.
    full_graph = torch.full((node_count, node_count), 0.5 / node_count, device=device).fill_diagonal_(0)

    def repeat_step(model: Any, step: Callable[[], object], thread_count: int) -> Callable[[], None]:
        def run() -> None:
            torch.set_num_threads(thread_count)
            for _ in range(STEP_COUNT):
                model.A.copy_(full_graph)
                step()
            if device.type == "cuda":
                torch.cuda.synchronize()

        return run

    def prepare_batch(member_count: int, thread_count: int) -> Callable[[], None]:
        model = SRCG(**config.model_dump())
        model.training_dtype = dtype
        batch = MemberBatch([Member(model, OptimizerOptions(1e-3))] * member_count, device, settings.clip)
        batch.set_targets([[Target("y")]] * member_count)
        x, y = (torch.rand(member_count, row_count, width, device=device) for width in (INPUT_COUNT, 1))
        return repeat_step(batch.model, lambda: batch.step(x, y), thread_count)

    def prepare_plain(uses_loops: bool) -> Callable[[], None]:
        model = PlainSRCG(full_graph, config, uses_loops).to(device)
        x, y = (torch.rand(row_count, width, device=device) for width in (INPUT_COUNT, 1))
        return repeat_step(model, lambda: model.train_step(x, y), core_count)

    baselines = {"vectorised": prepare_plain(False)}
    if size == "default" and device.type == "cpu":
        baselines["loops"] = prepare_plain(True)
    variants = [(count, 1) for count in MEMBER_COUNTS[device.type].get(size, (1,))]
    variants += [(1, core_count)] if device.type == "cpu" else []
    names = {f"{config.preset} on {device}, a run among {m}, {t} thread(s)": (m, t) for m, t in variants}
    functions = baselines | {name: prepare_batch(*variant) for name, variant in names.items()}
    seconds = time_interleaved(functions, 2 if size == "large" and device.type == "cpu" else 9)
    width = config.node_dim
    return [
        {
            "name": name,
            "ours": seconds[name] / STEP_COUNT / member_count,
            "plain": {baseline: seconds[baseline] / STEP_COUNT for baseline in baselines},
            "flop": (device.type == "cpu")
            * 2
            * config.reasoning_steps
            * row_count
            * node_count
            * width
            * (3 * width + 2 * node_count),
            "dtype": "bf16" if dtype == torch.bfloat16 else "fp32",
        }
        for name, (member_count, _) in names.items()
    ]
