"""Spectral measures of a graph, and its modularity against a null model."""

import numpy as np

SHUFFLE_COUNT = 10


def compute_spectral_radius(A: np.ndarray) -> float:
    return float(np.abs(np.linalg.eigvals(A.astype(np.float64))).max())


def compute_modularity(weights: np.ndarray) -> float:
    """Return the modularity of a symmetric matrix, partitioned by Newman's (2006) leading-eigenvector method."""
    total_weight = weights.sum()
    if not total_weight:
        return 0.0
    degrees = weights.sum(0)
    modularity_matrix = (weights - np.outer(degrees, degrees) / total_weight) / total_weight
    modularity, communities = 0.0, [np.flatnonzero(degrees)]
    while communities:
        community = communities.pop()
        submatrix = modularity_matrix[np.ix_(community, community)]
        is_positive = np.linalg.eigh(submatrix - np.diag(submatrix.sum(0)))[1][:, -1] > 0
        gain = -2 * submatrix[np.ix_(is_positive, ~is_positive)].sum()
        if gain > 1e-9:
            modularity += gain
            communities += [community[is_positive], community[~is_positive]]
    return float(modularity)


def measure_structure(A: np.ndarray) -> dict[str, float]:
    """Return the modularity of |A|, and its mean over graphs that have the same weights on random node pairs."""
    weights = np.abs(A, dtype=np.float64) + np.abs(A.T)
    rng, pairs, null_modularities = np.random.default_rng(0), np.triu_indices(len(A), 1), []
    for _ in range(SHUFFLE_COUNT):
        shuffled = np.zeros_like(weights)
        shuffled[pairs] = rng.permutation(weights[pairs])
        null_modularities.append(compute_modularity(shuffled + shuffled.T))
    return {"modularity": compute_modularity(weights), "shuffled_modularity": float(np.mean(null_modularities))}
