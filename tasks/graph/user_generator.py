"""A data set from a user's function `(row_count, random) -> (x, y)` or `(x, y, pairs)`."""

from pathlib import Path
from typing import Any

import numpy as np

from srcg.core.errors import UserError
from srcg.tasks.graph.data_settings import GeneratorSettings
from srcg.tasks.graph.generate import SPLITS, Pairs, write_generated
from srcg.tasks.graph.rules import load_function, read_source


def generate_user_dataset(settings: GeneratorSettings, output_path: Path) -> None:
    """Call the function once for all splits, so that whatever hidden structure it draws is the same in each."""
    sizes = [getattr(settings, f"{split}_rows") for split in SPLITS]
    function = load_function(settings.source, read_source(settings.source, "dataset"), "dataset")
    result = function(sum(sizes), np.random.default_rng(settings.data_seed))
    x, y, pairs = _check_result(result, sum(sizes), f"dataset: {settings.source}")
    # Equal inputs all take the split of their first row.
    _, first_rows, copies = np.unique(x, return_index=True, return_inverse=True, axis=0)
    row_splits = np.random.default_rng([settings.data_seed, 1]).permutation(np.repeat(range(len(SPLITS)), sizes))
    masks = {split: row_splits[first_rows[copies]] == index for index, split in enumerate(SPLITS)}
    for split, mask in masks.items():
        if mask.sum() < 2:
            raise UserError(f"dataset: {settings.source}: {len(first_rows)} distinct inputs leave no {split} rows")
    parts = [(x[mask], y[mask], split, 0) for split, mask in masks.items()]
    write_generated(parts, output_path, source=settings.source, pairs=pairs)


def _check_result(result: Any, row_count: int, source_name: str) -> tuple[np.ndarray, np.ndarray, Pairs]:
    try:
        inputs, target, known_pairs = result if len(result) == 3 else (*result, [])
        x, y = np.asarray(inputs, np.float32), np.asarray(target, np.float64).squeeze()
        pairs = [[int(first), int(second)] for first, second in known_pairs]
    except (TypeError, ValueError):
        raise UserError(f"{source_name}: expected it to return (x, y) or (x, y, pairs), all of numbers") from None
    if x.ndim != 2 or not x.size or len(x) != row_count or y.shape != (row_count,):
        expected = f"({row_count}, inputs) and ({row_count},)"
        raise UserError(f"{source_name}: x and y have the shapes {x.shape} and {y.shape}, not {expected}")
    for name, values in (("x", x), ("y", y)):
        for row, *_ in np.argwhere(~np.isfinite(values))[:1]:
            raise UserError(f"{source_name}: {name}[{row}] is not finite")
    for pair in pairs:
        if pair[0] == pair[1] or not all(0 <= index < x.shape[1] for index in pair):
            raise UserError(f"{source_name}: pairs: {pair} is not two different inputs from 0 to {x.shape[1] - 1}")
    return x, y, pairs
