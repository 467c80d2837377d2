"""A graph's epochs as a vertical sprite sheet, which the report shows one frame at a time."""

import io
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from matplotlib import colormaps
from PIL import Image

from srcg.tasks.reporting.figures.pooling import downsample_matrix

MAX_FRAMES, MAX_PIXELS, PALETTE_SIZE = 61, 128, 32


class SpriteSheet(NamedTuple):
    png: bytes
    labels: list[str]  # one for each frame
    max_magnitude: float  # the value of the brightest colour


def render_sprite_sheet(graphs: Mapping[int, np.ndarray]) -> SpriteSheet | None:
    """Return None if all of `graphs`, which are keyed by epoch, are equal."""
    epochs = list(graphs)
    if all(np.array_equal(A, graphs[epochs[0]]) for A in graphs.values()):
        return None
    epochs = [epochs[index] for index in np.unique(np.linspace(0, len(epochs) - 1, MAX_FRAMES).round().astype(int))]
    frames = np.concatenate([downsample_matrix(np.abs(graphs[epoch]), MAX_PIXELS) for epoch in epochs])
    max_magnitude = float(frames.max()) or 1
    # Rounding up keeps the weakest edge distinct from no edge.
    image = Image.fromarray(np.ceil(frames / max_magnitude * (PALETTE_SIZE - 1)).astype(np.uint8))
    image.putpalette(colormaps["magma"](np.linspace(0, 1, PALETTE_SIZE), bytes=True)[:, :3].tobytes())
    image.save(buffer := io.BytesIO(), "png")
    labels = [f"epoch {epoch}, {np.count_nonzero(graphs[epoch]):,} edges" for epoch in epochs]
    return SpriteSheet(buffer.getvalue(), labels, max_magnitude)
