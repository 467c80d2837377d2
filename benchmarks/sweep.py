"""The whole `srcg sweep` command on the curriculum, against plain vectorised runs that take turns on all cores."""

import time
from tempfile import TemporaryDirectory
from typing import Any

import torch
from joblib import cpu_count

from benchmarks.memory import run_srcg
from benchmarks.plain_srcg import INPUT_COUNT, PlainSRCG
from srcg.models.graph.plasticity import create_random_graph
from srcg.tasks.graph.settings import GraphSettings

# The number of seeds, and the settings that differ from the defaults.
SIZES: dict[str, tuple[int, dict[str, int]]] = {
    "small": (4, {"epochs": 10}),
    "default": (16, {}),
    "large": (160, {}),
    "odd": (11, {"epochs": 35, "num_nodes": 45, "node_dim": 22, "reasoning_steps": 3}),
}


def measure(size: str) -> list[dict[str, Any]]:
    """One whole plain run is timed before the sweep and one after it, and their mean stands for every run."""
    seed_count, overrides = SIZES[size]
    settings = GraphSettings.model_validate(overrides)
    options = [word for key, value in (overrides | {"device": "cpu"}).items() for word in ("--set", f"{key}={value}")]
    first = _time_plain_run(settings)
    with TemporaryDirectory() as directory:
        seconds, _ = run_srcg(["sweep", "--progressive", "--seeds", str(seed_count), *options], directory)
    plain = {"vectorised in turn": seed_count * (first + _time_plain_run(settings)) / 2}
    return [{"name": f"{seed_count} runs of {settings.epochs} epochs", "ours": seconds, "plain": plain}]


def _time_plain_run(settings: GraphSettings) -> float:
    """The same updates, validation rows and test rows, with no start-up and nothing saved."""
    assert settings.epochs and settings.samples_per_epoch and settings.batch_size
    torch.set_num_threads(cpu_count())
    node_count = settings.count_nodes(INPUT_COUNT)
    model = PlainSRCG(create_random_graph(node_count, node_count**2 // 10, 0.05), settings)
    start = time.perf_counter()
    for _ in range(settings.epochs):
        for x in torch.rand(settings.samples_per_epoch, INPUT_COUNT).split(settings.batch_size):
            model.train_step(x, x.mean(1, keepdim=True))
        with torch.no_grad():
            model(torch.rand(200, INPUT_COUNT))
    with torch.no_grad():
        for x in torch.rand(4 * 1000, INPUT_COUNT).split(200):
            model(x)
    return time.perf_counter() - start
