import json

import numpy as np
import pytest

from srcg.tasks.thoughts.reader import read_batches
from srcg.tasks.thoughts.settings import SyntheticThoughts
from srcg.tasks.thoughts.synthetic import ACTIONS, LABEL_NOISE, NAMES, best_possible, generate_thoughts


def generate_records(directory, **values):
    settings = SyntheticThoughts(**{"sequences": 1500, "width": 12} | values)
    generate_thoughts(settings, directory / "made.jsonl")
    return [json.loads(line) for line in (directory / "made.jsonl").read_text().splitlines()], best_possible(settings)


@pytest.fixture(scope="module", params=["order", "edges"])
def data(request, tmp_path_factory):
    return request.param, *generate_records(tmp_path_factory.mktemp("synthetic"), signal=request.param)


def compute_explained_share(inputs, outputs):
    inputs = np.column_stack([inputs, np.ones(len(inputs))])
    return 1 - (outputs - inputs @ np.linalg.lstsq(inputs, outputs)[0]).var(0) / outputs.var(0)


def test_the_seed_decides_everything_and_more_records_move_none(tmp_path):
    few, more, other = (
        generate_records(tmp_path, sequences=count, seed=seed)[0] for count, seed in [(5, 0), (9, 0), (5, 1)]
    )
    assert few == more[:5]
    assert few[0]["tokens"] != other[0]["tokens"]
    assert sum(map(len, read_batches(tmp_path / "made.jsonl"))) == sum(len(record["tokens"]) for record in other)


def test_the_best_predictions_are_calibrated(data):
    _, records, best = data
    assert list(best) == [record["id"] for record in records]
    for name in ("valence", "smd"):
        errors = np.array([record["target"][name] - best[record["id"]][name] for record in records])
        assert np.sqrt(np.mean(errors**2)) == pytest.approx(LABEL_NOISE, rel=0.08)
    chances = np.array([[row["quality"], *row["next_action"]] for row in best.values()])
    targets = [record["target"] for record in records]
    observed = np.array(
        [[target["quality"], *(target["next_action"] == name for name in ACTIONS)] for target in targets]
    )
    for half in (chances > chances.mean(0), chances <= chances.mean(0)):
        deviation = np.sqrt((chances * (1 - chances) * half).sum(0))
        assert (abs(((observed - chances) * half).sum(0)) <= 4 * deviation).all()


def test_an_embedding_shows_its_token_exactly(data):
    tokens = [token for record in data[1][:100] for token in record["tokens"]]
    shown = np.array([[*token["metrics"].values(), *(token["token_name"] == n for n in NAMES)] for token in tokens])
    assert (compute_explained_share([token["embed"] for token in tokens], shown) > 0.99999).all()


def test_the_mean_embedding_tells_part_of_the_order_and_nothing_of_the_edges(data):
    signal, records, best = data
    means = [np.mean([token["embed"] for token in record["tokens"]], 0) for record in records]
    expected = np.array([[row["valence"], row["smd"], row["quality"], *row["next_action"]] for row in best.values()])
    if signal == "order":
        assert (compute_explained_share(means, expected) > 0.3).all() and (
            compute_explained_share(means, expected) < 0.8
        ).all()
        return
    openings = [record["tokens"][0]["embed"] + record["tokens"][1]["embed"] for record in records]
    assert (compute_explained_share(np.hstack([means, openings]), expected[:, :4]) < 0.05).all()
    for record in records:
        supported = next(edge["to"] for edge in record["tokens"][-1]["edges"] if edge["type"] == "supports")
        assert best[record["id"]]["valence"] == 0.6 * record["tokens"][supported]["metrics"]["valence"]
