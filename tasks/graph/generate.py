"""The seeded synthetic data sets: `synthetic`, the four `hierarchical` levels, `wiring` and `rewiring`."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from srcg.tasks.graph.data_settings import DataSettings
from srcg.tasks.graph.dataset import Layout, write_dataset

type Formula = Callable[[np.ndarray], np.ndarray]
type Pairs = list[list[int]]

SPLITS = "train", "validation", "test"
REWIRING_PHASES = 3
LEVELS: dict[int, Formula] = {
    1: lambda x: x.sum(1),
    2: lambda x: x[:, ::2].sum(1) - x[:, 1::2].sum(1),
    3: lambda x: (x > 0.5).sum(1) % 2,
    4: lambda x: (x > 0.5).sum(1) > x.shape[1] / 2,
}


def generate_dataset(settings: DataSettings, output_path: Path) -> None:
    formulas, pairs = create_formulas(settings)
    parts = [
        (*generate_rows(settings, formula, level, split), split, level)
        for level, formula in formulas.items()
        for split in SPLITS
    ]

    write_generated(
        parts,
        output_path,
        source=settings.source,
        pairs=pairs[-1] if pairs else [],
        phase_pairs=pairs if len(pairs) > 1 else [],
    )


def write_generated(parts: Iterable[tuple[np.ndarray, np.ndarray, str, int]], output_path: Path, **layout: Any) -> None:
    """Write `parts` of (inputs, target, split, level) as a prepared data set. Level 0 means that there are none."""
    inputs, targets, splits, levels = zip(*parts, strict=True)
    names, sizes = [f"x{index}" for index in range(inputs[0].shape[1])], list(map(len, targets))
    columns = dict(zip(names, np.concatenate(inputs).T, strict=True))
    columns |= {"y": np.concatenate(targets), "split": pd.array(splits).repeat(sizes)}
    level = "level" if any(levels) else None
    frame = pd.DataFrame(columns | ({level: np.repeat(levels, sizes)} if level else {}))
    write_dataset(frame, Layout(inputs=names, targets=["y"], level=level, **layout), output_path)


def create_formulas(settings: DataSettings) -> tuple[dict[int, Formula], list[Pairs]]:
    """Return the target's formula by level, and the hidden pairs of each level where there are any."""
    if settings.source in ("synthetic", "hierarchical"):
        return LEVELS if settings.source == "hierarchical" else {0: _compute_waves}, []
    random = np.random.default_rng(settings.data_seed)
    levels = range(1, REWIRING_PHASES + 1) if settings.source == "rewiring" else [0]
    formulas, pairs = zip(*(_draw_hidden_products(settings.inputs, random) for _ in levels), strict=True)
    return dict(zip(levels, formulas, strict=True)), list(pairs)


def generate_rows(settings: DataSettings, formula: Formula, level: int, split: str) -> tuple[np.ndarray, np.ndarray]:
    """Each split has its own random stream, so the splits share no row and one's size does not change another."""
    random = np.random.default_rng([settings.data_seed, level, SPLITS.index(split) + 1])
    x = random.random((getattr(settings, f"{split}_rows"), settings.inputs), dtype=np.float32)
    if settings.sparse_start and split == "train":
        x = _apply_sparse_start(x, random)
    y = formula(x.astype(np.float64))
    if y.dtype.kind == "f":
        y = y + settings.noise * y.std() * random.standard_normal(len(y))
    return x, y.astype(np.float64)


def _compute_waves(x: np.ndarray) -> np.ndarray:
    half = x.shape[1] // 2
    return np.sin(x[:, :half].sum(1)) + np.cos(x[:, half:].sum(1))


def _draw_hidden_products(input_count: int, random: np.random.Generator) -> tuple[Formula, Pairs]:
    """A signed sum of products of centred inputs, with variance 1. No input is informative without its partner."""
    pairs = np.sort(random.permutation(input_count).reshape(-1, 2))
    weights = random.choice([-12, 12], len(pairs)) / np.sqrt(len(pairs))
    return lambda x: ((x - 0.5)[:, pairs].prod(2) * weights).sum(1), pairs.tolist()


def _apply_sparse_start(x: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """The probability that an input is above 0.5 grows geometrically, and is 0.5 for the last fifth of the rows."""
    row_count, input_count = x.shape
    ramp = np.geomspace(1 / input_count, 0.5, row_count * 4 // 5 + 1)
    probability = ramp[np.arange(row_count).clip(max=len(ramp) - 1), None]
    return (x + (random.random(x.shape) < probability)) / np.float32(2)
