"""Two synthetic tasks, each with and without the part that it needs: `python -m benchmarks.refnet_tasks`."""

import json
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from srcg.tasks.refnet.settings import RefNetSettings
from srcg.tasks.refnet.train import train_model
from srcg.tasks.training.output import OutputConfig

Record = dict[str, Any]
WORDS = ("red", "green", "blue", "small", "large", "open", "closed", "first", "last", "other")


def generate_distant_cue(record_count: int, length: int, seed: int = 0) -> list[Record]:
    """Gaussian tokens. The label is the sign of a spike in one token of the record's first quarter."""
    generator, records = np.random.default_rng(seed), []
    for index in range(record_count):
        embeddings, label = generator.normal(size=(length, 4)), int(generator.integers(2))
        embeddings[generator.integers(length // 4), 0] = 6 if label else -6
        tokens = [{"embed": embed} for embed in embeddings.round(3).tolist()]
        records.append({"id": index, "tokens": tokens, "target": {"quality": label}})
    return records


def generate_two_modalities(record_count: int, seed: int = 0) -> list[Record]:
    """The label is the exclusive or of a word in the last token's text and of whether its latency is high."""
    generator, records = np.random.default_rng(seed), []
    for index in range(record_count):
        has_errors, is_slow = generator.integers(2, size=(2, 3)).tolist()
        tokens = [
            {
                "text": " ".join(["error" if has_error else "done", *generator.choice(WORDS, 2)]),
                "inputs": {"latency": round(generator.normal(900 if slow else 300, 80), 1)},
            }
            for has_error, slow in zip(has_errors, is_slow, strict=True)
        ]
        records.append({"id": index, "tokens": tokens, "target": {"quality": has_errors[-1] ^ is_slow[-1]}})
    return records


def measure_auc(records: list[Record], **settings: Any) -> float:
    with TemporaryDirectory() as directory:
        data, output = Path(directory, "thoughts.jsonl"), OutputConfig(Path(directory, "model"), quiet=True)
        data.write_text("".join(json.dumps(record) + "\n" for record in records))
        return train_model(RefNetSettings(**settings), data, output)["test"]["quality_auc"]


if __name__ == "__main__":
    distant, combined = generate_distant_cue(600, 256), generate_two_modalities(1000)
    without_text = [record | {"tokens": [{"inputs": t["inputs"]} for t in record["tokens"]]} for record in combined]
    print(f"Distant cue: AUC {measure_auc(distant):.3f}, without history {measure_auc(distant, history=False):.3f}")
    print(f"Two modalities: AUC {measure_auc(combined):.3f}, text alone {measure_auc(combined, inputs=()):.3f}", end="")
    print(f", latency alone {measure_auc(without_text):.3f}")
