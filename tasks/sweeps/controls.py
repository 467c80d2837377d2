"""The control runs of a plastic run. Each has its seed, and so its initial weights and its batches."""

from dataclasses import replace
from typing import Any

import numpy as np
from safetensors import safe_open

from srcg.tasks.sweeps.trials import Trial
from srcg.tasks.training.model_directory import WEIGHTS, read_description

# Without a rule of their own, the controls of arms that differ only in the rule share batches, and some share runs.
_NO_RULE: dict[str, Any] = {"rule": "hebbian", "rule_settings": {}, "signal_shuffle_seed": None}


def plan_controls(trial: Trial, draw_count: int) -> list[Trial]:
    """Return the controls of the finished `trial`, or none if its arm has no controls or no plasticity."""
    if not trial.arm.controls or trial.is_refnet or trial.settings.graph != "plastic":
        return []
    with safe_open(trial.directory / WEIGHTS, "numpy") as weights:
        A = weights.get_tensor("A")
    settings, node_count = trial.settings.model_copy(update={"baselines": []}), len(A)

    def create_control(role: str, graph: np.ndarray | None, draw: int | None = None) -> Trial:
        changes = _NO_RULE | {"graph": "none" if graph is None else "frozen"}
        fixed_settings = settings.model_copy(update=changes)
        return replace(trial, settings=fixed_settings, rule_source=None, fixed_graph=graph, role=role, draw=draw)

    controls = []
    for draw in range(draw_count):
        rng = np.random.default_rng([settings.seed, draw, 0xC0])  # the constant separates it from the data's streams
        order = rng.permutation(node_count)
        shuffled_settings = settings.model_copy(update={"signal_shuffle_seed": int(rng.integers(2**31))})
        controls += [
            create_control("frozen", settings.w_max * _draw_signs(node_count, int(np.count_nonzero(A)), rng), draw),
            create_control("permuted", A[np.ix_(order, order)], draw),
            replace(trial, settings=shuffled_settings, role="shuffled", draw=draw),
        ]
    controls.append(create_control("none", None))
    controls.append(create_control("complete", settings.w_max * (1 - np.eye(node_count, dtype=A.dtype))))
    pairs = read_description(trial.directory).get("pairs")
    if pairs and settings.encoder == "local" and np.max(pairs) < node_count:  # only then is node i input i
        true_graph = np.zeros_like(A)
        true_graph[tuple(np.transpose(pairs))] = settings.w_max
        controls.append(create_control("true", np.maximum(true_graph, true_graph.T)))
    return controls


def _draw_signs(node_count: int, edge_count: int, rng: np.random.Generator) -> np.ndarray:
    """Return a matrix with +1 or -1 in `edge_count` random cells off the diagonal."""
    signs = np.zeros((node_count, node_count), np.float32)
    cells = rng.choice(np.flatnonzero(1 - np.eye(node_count)), edge_count, replace=False)
    signs.flat[cells] = rng.choice([-1, 1], edge_count)
    return signs
