"""Rules that change the edges, without gradients. A[j, i] is the edge from node j to node i.

The built-in rules accept a leading member axis on every tensor, and never synchronise with the host.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn.functional import normalize

from srcg.models.graph.config import GraphConfig
from srcg.models.graph.random_streams import draw_uniform

NO_EDGE = 1e-6
NEW_EDGE_WEIGHT = 0.05
BASELINE_RATE = 0.05  # of the running mean that turns a reward into an advantage


@dataclass(frozen=True)
class Signals:
    """What a rule receives from one batch."""

    states: Tensor  # (B, N, d) the nodes' final states
    reward: Tensor  # a scalar
    activity: Tensor | None  # (B, N) how strongly the input drove each node
    error: Tensor | None  # (B, outputs) target minus prediction
    config: GraphConfig
    memory: dict[str, Tensor]  # the rule's state: kept between updates, and across a resume
    target: Tensor | None = None  # (B, outputs) in the units of `error`
    random_key: Tensor | None = None  # an integer for `draw_uniform`, different for each run and update


type Rule = Callable[[Tensor, Signals], Tensor]


def apply_hebbian_rule(A: Tensor, signals: Signals) -> Tensor:
    """The published rule: strengthen edges between co-active nodes by the reward, prune, then add."""
    config, H, modulator = signals.config, signals.states.mean(-3), signals.reward
    unit = normalize(H, dim=-1)
    similarity = unit @ unit.mT
    if config.modulator == "advantage":
        baseline = signals.memory.get("baseline", signals.reward)
        modulator = signals.reward - baseline
        signals.memory["baseline"] = baseline + BASELINE_RATE * modulator

    correlation = similarity if config.correlation == "cosine" else H @ H.mT
    updated = A + config.plasticity_rate * modulator[..., None, None] * correlation
    updated = updated.clamp_(-config.w_max, config.w_max) * (updated.abs() >= config.prune_threshold)
    exists = A.abs() >= NO_EDGE
    A = torch.where(exists.mT if config.update_where == "opposite" else exists, updated, A)

    exists = A.abs() >= NO_EDGE
    is_candidate = clear_diagonal(~exists & (similarity > config.add_threshold))
    budget = A.shape[-1] ** 2 if config.max_edges is None else config.max_edges
    free_count = (budget - exists.sum((-2, -1))[..., None]).clamp_max(config.max_new_edges)
    if config.add_order == "row":
        is_added = (is_candidate.flatten(-2).cumsum(-1) <= free_count).view(A.shape)
    else:
        is_added = _select_top(similarity.where(is_candidate, -2), config.max_new_edges, free_count)
    A = torch.where(is_candidate & is_added, NEW_EDGE_WEIGHT * similarity, A).clamp_(-config.w_max, config.w_max)
    return constrain_graph(A, config) if config.update_where == "opposite" else A


def apply_error_rule(A: Tensor, signals: Signals) -> Tensor:
    """Join two nodes when their joint activity predicts the error, and part them when it stops predicting the target.

    Both tests are z-scores of a running sum of signal x activity(i) x activity(j). The error cannot justify keeping an
    edge, since the edge goes on to remove that error. Without `signals.target`, no edge is pruned.
    """
    if signals.activity is None or signals.error is None:
        raise ValueError("the error rule needs update_structure(..., activity=info['activity'], error=y - y_pred)")
    config, memory = signals.config, signals.memory
    tested = torch.stack([signals.error] if signals.target is None else [signals.error, signals.target], -1)
    activity, centred = (values - values.mean(-2, keepdim=True) for values in (signals.activity, tested.flatten(-2)))
    weighted = (centred.mT[..., None, :] * activity.mT[..., None, :, :]).flatten(-3, -2)  # (outputs x tests x N, B)
    decay = max(0.0, 1 - 2 * activity.shape[-2] / config.evidence_rows)
    memory["sum"] = decay * memory.get("sum", 0) + weighted @ activity
    memory["variance"] = decay**2 * memory.get("variance", 0) + weighted.square() @ activity.square()
    scores = memory["sum"].abs() * memory["variance"].clamp_min(1e-24).rsqrt()
    scores = scores.unflatten(-2, (-1, tested.shape[-1], A.shape[-1])).amax(-4)  # (tests, N, N)

    evidence = scores[..., 0, :, :].triu(1)
    evidence = evidence.maximum(memory.get("evidence", evidence))
    if signals.target is not None:
        evidence = evidence * (scores[..., 1, :, :] >= config.keep_threshold)
    memory["evidence"] = evidence
    joined = evidence > config.evidence_threshold
    if config.max_edges is not None:
        joined &= _select_top(evidence, config.max_edges // 2)
    return config.w_max * (joined | joined.mT).to(A.dtype)


def apply_random_rule(A: Tensor, signals: Signals) -> Tensor:
    """A control that ignores the task: add edges anywhere, and drop any to stay within the budget."""
    assert signals.random_key is not None
    config = signals.config
    weights, add_order, keep_order = draw_uniform(signals.random_key, (3, *A.shape[-2:])).unbind(-3)
    is_added = _select_top(clear_diagonal(add_order), config.max_new_edges) & (A == 0)
    A = clear_diagonal(torch.where(is_added, (2 * weights - 1) * config.w_max, A))
    return A if config.max_edges is None else A * _select_top(keep_order * (A != 0), config.max_edges)


RULES: dict[str, Rule] = {"hebbian": apply_hebbian_rule, "error": apply_error_rule, "random": apply_random_rule}


def apply_rule(rule: Rule, A: Tensor, signals: Signals) -> None:
    """Update `A` in place. The built-in rules keep the constraints themselves, and a user's rule gets them applied."""
    A.copy_(rule(A, signals) if rule in RULES.values() else constrain_graph(rule(A.clone(), signals), signals.config))


def shuffle_signals(signals: Signals, key: Tensor) -> Signals:
    """Permute the nodes, and the rows of the error and the target, so that no signal says where an edge belongs."""
    assert signals.activity is not None and signals.error is not None and signals.target is not None
    row_count, node_count = signals.activity.shape[-2:]
    rows, nodes = (
        draws.argsort() for draws in draw_uniform(key, (row_count + node_count,)).tensor_split([row_count], -1)
    )
    return replace(
        signals,
        states=signals.states.gather(-2, nodes[..., None, :, None].expand_as(signals.states)),
        activity=signals.activity.gather(-1, nodes[..., None, :].expand_as(signals.activity)),
        error=signals.error.gather(-2, rows[..., None].expand_as(signals.error)),
        target=signals.target.gather(-2, rows[..., None].expand_as(signals.target)),
    )


def create_random_graph(node_count: int, edge_count: int, bound: float) -> Tensor:
    """Return `edge_count` edges between random nodes, with weights uniform on [-bound, bound]."""
    weights = clear_diagonal((torch.rand(node_count, node_count) * 2 - 1) * bound)
    return weights.where(_select_top(torch.rand(node_count, node_count).fill_diagonal_(-1), edge_count), 0)


def constrain_graph(A: Tensor, config: GraphConfig) -> Tensor:
    """Return `A` with bounded weights, no self-loops, and only the strongest edges within the budget."""
    A = clear_diagonal(A.clamp(-config.w_max, config.w_max))
    return A if config.max_edges is None else A.where(_select_top(A.abs(), config.max_edges), 0)


def clear_diagonal(matrices: Tensor) -> Tensor:
    matrices.diagonal(dim1=-2, dim2=-1).zero_()
    return matrices


def _select_top(priority: Tensor, count: int, limit: Tensor | None = None) -> Tensor:
    """Return a mask of the `count` highest cells of each matrix, or of the `limit` (..., 1) highest if that is less."""
    cells = priority.flatten(-2)
    indices = cells.topk(min(count, cells.shape[-1]), sorted=limit is not None).indices
    mask = torch.zeros_like(cells, dtype=torch.bool)
    if limit is None:
        return mask.scatter_(-1, indices, True).view(priority.shape)
    return mask.scatter_(-1, indices, torch.arange(indices.shape[-1], device=cells.device) < limit).view(priority.shape)
