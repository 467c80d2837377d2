"""Thought JSON to parquet, against `json` plus pandas.

`python -m benchmarks.convert [GIGABYTES]` prints the peak memory for files of that size in each layout.
"""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.memory import run_srcg
from benchmarks.timing import time_interleaved
from srcg.tasks.thoughts.convert import convert_thoughts
from srcg.tasks.thoughts.settings import SyntheticThoughts
from srcg.tasks.thoughts.synthetic import generate_thoughts

SIZES = {
    "small": SyntheticThoughts(sequences=200),
    "default": SyntheticThoughts(),
    "large": SyntheticThoughts(sequences=20_000),
    # Long records with narrow embeddings and two edges a token: the work is in the tokens, not the numbers.
    "odd": SyntheticThoughts(sequences=150, min_tokens=100, max_tokens=500, width=48, signal="edges"),
}


def convert_with_pandas(source: Path, out: Path) -> None:
    """The same rows and 32-bit embeddings, with no checks and everything in memory."""
    rows = []
    with source.open() as file:
        for number, line in enumerate(file):
            record = json.loads(line)
            for position, token in enumerate(record["tokens"]):
                last = position == len(record["tokens"]) - 1
                rows.append(
                    {
                        "record": number,
                        "id": record["id"],
                        "position": position,
                        "token_name": token["token_name"],
                        "embed": np.array(token["embed"], np.float32),
                        **token["metrics"],
                        "edges": token["edges"],
                        "target": record["target"] if last else None,
                    }
                )
    pd.DataFrame(rows).to_parquet(out)


def measure_peak_mb(source: Path, out: Path) -> float:
    return run_srcg(["convert", str(source), str(out), "--overwrite"], source.parent)[1]


def write_all_digits(source: Path, out: Path) -> None:
    """As `json.dumps` writes an encoder's 32-bit output: about 17 digits a number, where `generate` writes 5."""
    with source.open() as lines, out.open("w") as file:
        for record in map(json.loads, lines):
            for token in record["tokens"]:
                token["embed"] = np.array(token["embed"], np.float32).tolist()
            print(json.dumps(record), file=file)


def measure(size: str) -> list[dict[str, Any]]:
    with TemporaryDirectory() as directory:
        short, full = Path(directory, "short.jsonl"), Path(directory, "full.jsonl")
        generate_thoughts(SIZES[size], short)
        if size == "large":
            return [_compare_converters("Thought JSON to parquet", short, rounds=1)]
        write_all_digits(short, full)
        return [
            _compare_converters("Thought JSON to parquet", short, 5),
            _compare_converters("Thought JSON to parquet, 17 digits", full, 3),
        ]


def _compare_converters(name: str, source: Path, rounds: int) -> dict[str, Any]:
    out = source.with_suffix(".parquet")
    seconds = time_interleaved(
        {"ours": lambda: convert_thoughts(source, out), "json + pandas": lambda: convert_with_pandas(source, out)},
        rounds,
    )
    return {"name": name, "ours": seconds.pop("ours"), "plain": seconds, "peak_mb": measure_peak_mb(source, out)}


def measure_memory(gigabytes: float) -> Iterator[tuple[str, float]]:
    with TemporaryDirectory() as directory:
        source, out = Path(directory, "thoughts.json"), Path(directory, "thoughts.parquet")
        generate_thoughts(SIZES["small"], source)
        records = source.read_text().splitlines()
        tokens = [json.dumps(token) for record in records for token in json.loads(record)["tokens"]]
        for layout, (start, block, separator, end) in {
            "JSON Lines": ("", "\n".join(records), "\n", "\n"),
            "one array": ("[", ",".join(records), ",", "]"),
            "one stream": ('{"tokens":[', ",".join(tokens), ",", '],"id":"stream"}'),
        }.items():
            with source.open("w") as file:
                file.write(start + block)
                while file.tell() < gigabytes * 1e9:
                    file.write(separator + block)
                file.write(end)
            yield layout, measure_peak_mb(source, out)


if __name__ == "__main__":
    for name, megabytes in measure_memory(float(sys.argv[1]) if sys.argv[1:] else 2):
        print(f"{name}: {megabytes:.0f} MB")
