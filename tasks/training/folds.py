"""Cross-validation folds. As in `splits`, linked rows never span two splits of a fold."""

import math
from collections.abc import Sequence

import numpy as np

from srcg.core.errors import UserError
from srcg.tasks.training.splits import (
    SPLIT_NAMES,
    TEST,
    TRAIN,
    VALIDATION,
    compute_positions,
    find_components,
    split_by_time,
)


def split_folds_by_hash(
    keys: Sequence[np.ndarray],
    fold_count: int,
    validation_share: float,
    source_name: str,
    unit: str = "rows",
    links: np.ndarray | None = None,
    strata: np.ndarray | None = None,
    weights: np.ndarray | None = None,
) -> np.ndarray:
    """Return split names (fold_count, rows). Each row is in the test split of exactly one fold.

    Every test split gets about the same total of `weights` from each class in `strata`. A component's class is its
    rounded mean of `strata`.
    """
    _, ranks, sizes = np.unique(compute_positions(keys, links), return_inverse=True, return_counts=True)
    count = len(sizes)
    if count < max(fold_count, 3) or count - math.ceil(count / fold_count) < 2:
        raise UserError(
            f"{source_name}: folds: too few {unit} for {fold_count} folds: {count} distinct "
            "(those linked by an equal group, id or input count as one)"
        )
    means = np.zeros(count) if strata is None else np.bincount(ranks, np.nan_to_num(strata)) / sizes
    classes, totals = means.round(), np.bincount(ranks, weights)
    order, test_folds, loads = np.lexsort([-totals, classes]), np.zeros(count, int), np.zeros(fold_count)
    for members in np.split(order, np.flatnonzero(np.diff(classes[order])) + 1):
        class_loads = np.zeros(fold_count)
        for component in members:  # the largest first, each to the fold that has the least of its class
            test_folds[component] = fold = int(np.lexsort([loads, class_loads])[0])
            class_loads[fold] += totals[component]
            loads[fold] += totals[component]
    codes = np.full((fold_count, count), TRAIN)
    for fold, fold_codes in enumerate(codes):
        fold_codes[test_folds == fold] = TEST
        remaining = order[fold_codes[order] == TRAIN]
        validation_count = max(1, min(round(validation_share * count), len(remaining) // 2))
        offsets = (np.arange(validation_count) + (fold + 0.5) / fold_count) * len(remaining) / validation_count
        fold_codes[remaining[offsets.astype(int)]] = VALIDATION
    return SPLIT_NAMES[codes[:, ranks]]


def split_folds_by_time(
    times: np.ndarray,
    keys: Sequence[np.ndarray],
    fold_count: int,
    validation_share: float,
    source_name: str,
    links: np.ndarray | None = None,
) -> np.ndarray:
    """Return split names (fold_count, rows) for an expanding window.

    The later half of `times` is cut into `fold_count` test periods. Each fold trains and validates on the rows
    before its period, and the rows after it are "excluded".
    """
    components = find_components(keys, links)
    _, ranks, row_counts = np.unique(times, return_inverse=True, return_counts=True)
    midpoints = (row_counts.cumsum() - row_counts / 2) / len(times)
    periods = np.floor((2 * midpoints - 1) * fold_count)[ranks]  # negative in the earlier half
    if not np.isin(range(fold_count), periods).all() or not (periods < 0).any():
        raise UserError(f"{source_name}: folds: too few time values for {fold_count} folds: {len(row_counts)} distinct")
    names = np.full((fold_count, len(times)), "excluded", object)
    for fold, fold_names in enumerate(names):
        fold_names[periods == fold] = "test"
        earlier = (periods < fold) & ~np.isin(components, components[periods == fold])
        component_keys = components[earlier].astype(np.uint64) + 1  # never NO_KEY
        fold_names[earlier] = split_by_time(times[earlier], [component_keys], validation_share, 0, source_name)
    return names
