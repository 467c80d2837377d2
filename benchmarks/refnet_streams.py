"""The CPU time of an epoch on streams of 500 tokens, and of each token of a live stream.

Run `python benchmarks/refnet_streams.py`. It uses only the command line and `srcg.load`, so it measures any release.
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

import srcg

STREAMS, LENGTH, WIDTH, LIVE_LENGTH = 40, 500, 256, 3000
NAMES = ("consolidate", "recall", "reframe", "evaluate_alignment")


def generate_tokens(generator: np.random.Generator, count: int) -> list[dict[str, Any]]:
    return [
        {"embed": embed, "token_name": NAMES[generator.integers(4)], "metrics": {"valence": generator.normal()}}
        for embed in generator.normal(size=(count, WIDTH)).round(3).tolist()
    ]


def time_training(data: Path, model: Path, epochs: int) -> float:
    options = ["--output-dir", str(model), "--overwrite", "--epochs", str(epochs), "--set", "patience=null"]
    start = os.times()
    subprocess.run(
        [sys.executable, "-m", "srcg", "refnet", "train", str(data), *options],
        check=True,
        capture_output=True,
        cwd=data.parent,
    )
    return sum(os.times()[2:4]) - sum(start[2:4])


def measure_streams(extra_epochs: int) -> None:
    """An epoch's time is the difference between two trainings, which cancels reading, the ridge path and scoring."""
    generator = np.random.default_rng(0)
    with TemporaryDirectory() as directory:
        data, model = Path(directory, "streams.jsonl"), Path(directory, "model")
        data.write_text(
            "".join(json.dumps({"tokens": generate_tokens(generator, LENGTH)}) + "\n" for _ in range(STREAMS))
        )
        short, long = time_training(data, model, 1), time_training(data, model, 1 + extra_epochs)
        print(f"Epoch: {(long - short) / extra_epochs:.2f} s. The whole command with 1 epoch: {short:.1f} s")
        stream, durations = srcg.load(model).stream(), []
    for token in generate_tokens(generator, LIVE_LENGTH):
        start = time.thread_time()
        stream.push(token)
        durations.append(1000 * (time.thread_time() - start))
    for first in (0, 100, 500, LIVE_LENGTH - 50):
        print(f"Tokens {first + 1} to {first + 50}: {np.median(durations[first : first + 50]):.2f} ms each")


if __name__ == "__main__":
    measure_streams(int(sys.argv[1]) if len(sys.argv) > 1 else 20)
