"""`srcg train --progressive` with the defaults, against `stable` at the published size, with the scores of both."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.memory import run_srcg
from srcg.core.files import read_json

PUBLISHED_SIZE = (
    "num_nodes=100 node_dim=128 head_dim=64 bins=32 reasoning_steps=20 max_edges=1000 batch_size=8 learning_rate=0.002"
)


def measure(size: str) -> list[dict[str, Any]]:
    if size != "default":
        return []
    (seconds, scores), (published_seconds, published_scores) = _train(""), _train(PUBLISHED_SIZE)
    return [{"name": scores, "ours": seconds, "plain": {f"published size, {published_scores}": published_seconds}}]


def _train(overrides: str) -> tuple[float, str]:
    options = [word for pair in f"device=cpu {overrides}".split() for word in ("--set", pair)]
    with TemporaryDirectory() as directory:
        seconds, _ = run_srcg(["train", "--progressive", "--output-dir", "model", *options], directory)
        levels = read_json(Path(directory, "model/metrics.json"))["levels"]
    return seconds, f"R² {levels['1']['r2']:.4f} and {levels['2']['r2']:.4f}, accuracy {levels['4']['accuracy']:.1%}"
