"""The best expected scores on synthetic thoughts."""

from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

from srcg.models.refnet.config import ACTIONS
from srcg.tasks.refnet.scores import PREDICTIONS, compute_scores
from srcg.tasks.thoughts.settings import SyntheticThoughts
from srcg.tasks.thoughts.synthetic import best_possible


def compute_best_possible_scores(directory: Path, synthetic: SyntheticThoughts) -> dict[str, float | None]:
    """Score the generator's conditional expectations on the test examples of the model in `directory`."""
    best, labels, predictions = best_possible(synthetic), [], []
    for row in pq.read_table(directory / PREDICTIONS).to_pylist():
        expected = best[row["id"]]
        labels.append(
            [row["true_valence"], row["true_smd"], row["true_quality"], ACTIONS.index(row["true_next_action"])]
        )
        predictions.append(
            [expected["valence"], expected["smd"], expected["quality"], np.argmax(expected["next_action"])]
        )
    return compute_scores(np.array(predictions, float), np.array(labels, float))
