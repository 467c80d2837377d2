import json

import numpy as np
import pytest

from srcg.models.refnet.config import ACTIONS
from srcg.tasks.refnet.settings import RefNetSettings
from srcg.tasks.refnet.train import train_model
from srcg.tasks.training.output import OutputConfig

TINY = {"d_model": 16, "heads": 2, "layers": 1, "feedforward": 16, "epochs": 2}


@pytest.fixture(scope="session")
def generate_stream():
    def generate_stream(length, seed=0, **fields):
        """Valence drifts slowly, and each token has an edge backwards and one forwards."""
        random = np.random.default_rng(seed)
        valence = np.sin(np.arange(length) / 3 + seed) + random.normal(0, 0.1, length)
        tokens = [
            {
                "token_name": [*ACTIONS, "reflect"][random.integers(5)],
                "embed": random.normal(size=4).round(3).tolist(),
                "metrics": {"valence": valence[position].item()},
                "edges": [{"to": to, "type": "supports"} for to in (position - 3, position + 1) if 0 <= to < length],
            }
            for position in range(length)
        ]
        return {"tokens": tokens, **fields}

    return generate_stream


@pytest.fixture(scope="session")
def write_records(tmp_path_factory):
    def write_records(records, name="thoughts.jsonl"):
        path = tmp_path_factory.mktemp("data") / name
        path.write_text("".join(json.dumps(record) + "\n" for record in records))
        return path

    return write_records


@pytest.fixture(scope="session")
def train_tiny(tmp_path_factory):
    def train_tiny(data, test=None, output=None, **settings):
        output = output or OutputConfig(tmp_path_factory.mktemp("model"), quiet=True)
        train_model(RefNetSettings(**TINY | settings), data, output, test)
        return output.directory

    return train_tiny
