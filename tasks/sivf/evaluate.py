"""SIVF on one run, from its history and its graph snapshots."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from srcg.core.files import read_json
from srcg.models.graph.incoming import bound_incoming
from srcg.models.sivf.measures import compute_graph_measures
from srcg.models.sivf.phases import compute_drift, compute_mean, measure_phases
from srcg.models.sivf.structure import compute_spectral_radius, measure_structure
from srcg.models.sivf.verdicts import judge_learning_from_metrics, judge_plasticity
from srcg.tasks.graph.snapshots import read_graphs
from srcg.tasks.training.model_directory import HISTORY, METRICS, read_description

History = list[dict[str, Any]]  # a row for each epoch
Graphs = Mapping[int, np.ndarray]  # adjacency matrices by epoch


def evaluate_run(directory: Path) -> dict[str, Any]:
    """`epochs` has a row for each epoch, `structure` a row for each fifth of the run, and `graph` summarises both."""
    description, metrics, graphs = read_description(directory), read_json(directory / METRICS), read_graphs(directory)
    settings, history = description["settings"], read_json(directory / HISTORY)
    for row in history:
        if row["epoch"] in graphs:
            add_graph_measures(history, row["epoch"], graphs, settings["max_incoming"])
    structures = measure_structures(history, graphs)
    verdicts = judge_learning_from_metrics(metrics)
    return {
        "key": description["key"],
        "data_hash": description["data_hash"],
        "kept_validation_loss": history[description["kept_epoch"] - 1]["validation_loss"],
        "graph": summarize_graph(history, structures),
        "verdicts": verdicts + ([judge_plasticity({})] if settings["graph"] == "plastic" else []),
        "structure": structures,
        "epochs": history,
    }


def add_graph_measures(history: History, epoch: int, graphs: Graphs, max_incoming: float | None) -> None:
    """Add the measures of `graphs[epoch]` to that epoch's row."""
    row, A, previous = history[epoch - 1], graphs[epoch], graphs.get(epoch - 1)
    row |= compute_graph_measures(A, previous, row["reward"])
    if epoch > 1 and previous is not None and np.array_equal(A, previous):  # saves an eigendecomposition
        row["spectral_radius"] = history[epoch - 2]["spectral_radius"]
    else:
        row["spectral_radius"] = compute_spectral_radius(bound_incoming(A, max_incoming))


def measure_structures(history: History, graphs: Graphs) -> History:
    epochs = sorted({max(1, len(history) * fifth // 5) for fifth in range(1, 6)} & set(graphs))
    return [{"epoch": epoch, **measure_structure(graphs[epoch])} for epoch in epochs]


def summarize_graph(history: History, structures: History) -> dict[str, Any]:
    early_edges = history[structures[0]["epoch"] - 1]["edges"]
    early_excess, last_excess = (
        row["modularity"] - row["shuffled_modularity"] for row in (structures[0], structures[-1])
    )
    return {
        "first_reward": history[0]["reward"],
        "first_efficiency": history[0]["efficiency"],
        "mean_motif_reuse": compute_mean(history, "motif_reuse"),
        "mean_turnover": compute_mean(history, "turnover"),
        "entropy_drift": compute_drift(history[len(history) // 2 :], "entropy"),
        "edge_ratio": history[-1]["edges"] / early_edges if early_edges else None,
        "spectral_radius": history[-1]["spectral_radius"],
        "modularity": structures[-1]["modularity"],
        "shuffled_modularity": structures[-1]["shuffled_modularity"],
        # A rise from below the null model's modularity up to it is no gain in structure.
        "structure_gain": last_excess - max(early_excess, 0),
        **measure_phases(history),
    }
