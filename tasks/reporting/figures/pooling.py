"""Downsampling of adjacency matrices, for the figures and the report's animation."""

import numpy as np


def downsample_matrix(values: np.ndarray, max_pixels: int) -> np.ndarray:
    """Max-pool `values` to at most `max_pixels` a side, so that no edge disappears."""
    starts = np.arange(0, len(values), -(-len(values) // max_pixels))
    return np.maximum.reduceat(np.maximum.reduceat(values, starts, 0), starts, 1)
