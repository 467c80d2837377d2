import numpy as np
import pytest

from srcg.models.sivf.measures import compute_graph_measures, compute_pair_recovery
from srcg.models.sivf.structure import compute_modularity, compute_spectral_radius, measure_structure


def test_measures_of_a_known_graph():
    A, previous = np.array([[0, 1, -1], [0, 0, 2], [0, 0, 0.0]]), np.array([[0, 1, 0], [1, 0, 0], [0, 0, 0.0]])
    expected = {"edges": 3, "entropy": 1.5 * np.log(2), "motif_reuse": 12**-0.5, "turnover": 0.75, "efficiency": 0.2}
    assert compute_graph_measures(A, previous, 0.6) == pytest.approx(expected)
    assert compute_pair_recovery(A, [[1, 0]]) == {"recall": 1, "precision": 1 / 3}
    assert compute_spectral_radius(3 * previous) == pytest.approx(3)


def test_an_empty_graph_has_no_ratios():
    empty = np.zeros((3, 3))
    assert compute_graph_measures(empty, empty, 1) == dict.fromkeys(["motif_reuse", "turnover", "efficiency"]) | {
        "edges": 0,
        "entropy": 0,
    }
    assert measure_structure(empty) == {"modularity": 0, "shuffled_modularity": 0}


def test_only_a_block_graph_exceeds_its_shuffled_modularity():
    blocks = np.kron(np.eye(4), np.ones((10, 10))) - np.eye(40)
    random_graph = (np.random.default_rng(0).random((40, 40)) < 0.2) * (1 - np.eye(40))
    assert compute_modularity(blocks) == pytest.approx(0.75)
    assert measure_structure(blocks)["shuffled_modularity"] < 0.3
    structure = measure_structure(random_graph)
    assert structure["modularity"] == pytest.approx(structure["shuffled_modularity"], abs=0.03)
