"""SIVF's measures of an adjacency matrix. An undefined measure, such as a ratio on an empty graph, is None."""

import numpy as np


def compute_entropy(A: np.ndarray) -> float:
    """Return the Shannon entropy, in nats, of |A| normalised to sum to 1. Equal weights give log(edges)."""
    probabilities = np.abs(A[A != 0], dtype=np.float64)
    probabilities /= probabilities.sum()
    return float(-(probabilities * np.log(probabilities)).sum()) + 0.0  # adding 0.0 turns -0.0 into 0.0


def compute_motif_reuse(A: np.ndarray, previous: np.ndarray) -> float | None:
    """Return the cosine similarity of the two matrices. A constant graph scores 1."""
    A, previous = A.astype(np.float64), previous.astype(np.float64)
    norm_product = np.sqrt((A * A).sum() * (previous * previous).sum())
    return float((A * previous).sum() / norm_product) if norm_product else None


def compute_turnover(A: np.ndarray, previous: np.ndarray) -> float | None:
    """Return the Jaccard distance between the two edge sets."""
    union_size = np.count_nonzero((A != 0) | (previous != 0))
    return np.count_nonzero((A != 0) ^ (previous != 0)) / union_size if union_size else None


def compute_graph_measures(A: np.ndarray, previous: np.ndarray | None, reward: float) -> dict[str, float | None]:
    """Return one epoch's measures. `previous` is the adjacency matrix of the epoch before."""
    edge_count = int(np.count_nonzero(A))
    return {
        "edges": edge_count,
        "entropy": compute_entropy(A),
        "motif_reuse": None if previous is None else compute_motif_reuse(A, previous),
        "turnover": None if previous is None else compute_turnover(A, previous),
        "efficiency": reward / edge_count if edge_count else None,
    }


def compute_pair_recovery(A: np.ndarray, pairs: list[list[int]]) -> dict[str, float | None]:
    """Return the recall and precision of the connected node pairs, in either direction, against `pairs`."""
    connected = {tuple(pair) for pair in np.argwhere(np.triu((A != 0) | (A.T != 0))).tolist()}
    true_positives = len(connected & {tuple(sorted(pair)) for pair in pairs})
    return {"recall": true_positives / len(pairs), "precision": true_positives / len(connected) if connected else None}
