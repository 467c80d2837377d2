"""Training, validation and test splits for both models. Linked rows never span two splits.

A key is a 64-bit hash of a row's group, id or inputs. Rows are linked by any chain of equal keys, and each connected
component is assigned as a whole.
"""

import hashlib
from collections.abc import Iterable, Sequence
from typing import Literal

import numpy as np

from srcg.core.errors import UserError

type SplitMode = Literal["auto", "random", "group", "time"]

NO_KEY = 0  # The key of a missing group or id. It links nothing.
SPLIT_NAMES = np.array(["train", "validation", "test", "excluded"], object)
TRAIN, VALIDATION, TEST, EXCLUDED = range(4)


def hash_keys(values: Iterable[object]) -> np.ndarray:
    """Return a stable uint64 hash of each string, and `NO_KEY` for any other value, such as None or NaN."""
    digests = (
        hashlib.blake2b(value.encode(errors="surrogatepass"), digest_size=8).digest() if isinstance(value, str) else b""
        for value in values
    )
    return np.fromiter(map(int.from_bytes, digests), np.uint64)


def resolve_mode(mode: SplitMode, has_groups: bool, is_time_ordered: bool, source_name: str) -> SplitMode:
    """Replace `auto` with `group` if there are groups, else `time` for time-ordered data, else `random`."""
    if mode == "group" and not has_groups:
        raise UserError(f"{source_name}: split: 'group' requires a group field or column, and none is set")
    if mode != "auto":
        return mode
    return "group" if has_groups else "time" if is_time_ordered else "random"


def find_components(keys: Sequence[np.ndarray], links: np.ndarray | None = None) -> np.ndarray:
    """Return, for each row, the index of the first row of its connected component.

    Each array in `keys` has one key per row. `links` (N, 2) holds further pairs of linked row indices.
    """
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    row_count = len(keys[0])
    pairs = np.concatenate([*map(pair_equal_keys, keys), *([] if links is None else [links])])
    graph = coo_array((np.ones(len(pairs), bool), tuple(pairs.T)), shape=(row_count, row_count))
    labels = connected_components(graph, directed=False)[1]
    return np.unique(labels, return_index=True)[1][labels]


def pair_equal_keys(keys: np.ndarray) -> np.ndarray:
    """Return index pairs (N, 2) that chain together the equal entries of `keys`."""
    order = np.argsort(keys, kind="stable")
    sorted_keys = keys[order]
    repeats = np.flatnonzero((sorted_keys[1:] == sorted_keys[:-1]) & (sorted_keys[1:] != NO_KEY))
    return np.stack([order[repeats], order[repeats + 1]], 1)


def compute_positions(keys: Sequence[np.ndarray], links: np.ndarray | None = None) -> np.ndarray:
    """Return a pseudo-random position in [0, 1] for each row, equal within a component.

    It comes from the first key, in the order of `keys`, that the component's first row has. Appending rows therefore
    moves no earlier row unless it joins two components.
    """
    primary_keys = np.select([key != NO_KEY for key in keys], keys)
    return primary_keys[find_components(keys, links)] / 2.0**64


def split_by_hash(
    keys: Sequence[np.ndarray],
    validation_share: float,
    test_share: float,
    source_name: str,
    unit: str = "rows",
    links: np.ndarray | None = None,
) -> np.ndarray:
    """Return each row's split name. `test_share=0` leaves the validation rows unchanged.

    A split that the hash would leave empty takes the component nearest to its end of the range.
    """
    positions, ranks = np.unique(compute_positions(keys, links), return_inverse=True)
    count = len(positions)
    required = _require_count(count, test_share, source_name, unit)
    validation_count = np.clip((positions < validation_share).sum(), 1, count - required + 1)
    test_count = np.clip((positions >= 1 - test_share).sum(), 1, count - validation_count - 1) if test_share else 0
    return SPLIT_NAMES[np.select([ranks < validation_count, ranks >= count - test_count], [VALIDATION, TEST], TRAIN)]


def split_by_time(
    times: np.ndarray,
    keys: Sequence[np.ndarray],
    validation_share: float,
    test_share: float,
    source_name: str,
    links: np.ndarray | None = None,
) -> np.ndarray:
    """Return each row's split name: the latest `times` are the test split, and those before them validate.

    Equal times share a split. Where a component spans a boundary, only its rows in the latest split are used, and
    the others are named "excluded".
    """
    _, ranks, row_counts = np.unique(times, return_inverse=True, return_counts=True)
    count = len(row_counts)
    required = _require_count(count, test_share, source_name, "time values")
    midpoints = (row_counts.cumsum() - row_counts / 2) / len(times)
    test_start = np.clip((midpoints < 1 - test_share).sum(), 2, count - 1) if test_share else count
    validation_start = np.clip((midpoints < 1 - test_share - validation_share).sum(), 1, test_start - 1)
    codes = np.digitize(ranks, np.array([validation_start, test_start]))
    components, latest_codes = find_components(keys, links), np.zeros_like(codes)
    np.maximum.at(latest_codes, components, codes)
    codes[codes < latest_codes[components]] = EXCLUDED
    if not np.isin(range(required), codes).all():
        raise UserError(
            f"{source_name}: split: 'time' leaves a split empty, because the same groups, ids or inputs recur at "
            "later times. Set split=random"
        )
    return SPLIT_NAMES[codes]


def find_test_overlap(
    keys: Sequence[np.ndarray], test_keys: Sequence[np.ndarray], links: np.ndarray | None = None
) -> np.ndarray:
    """Return a mask of the training rows that are linked to a row of an explicit test set.

    `keys` and `test_keys` list the same kinds of key in the same order. In `links`, test rows follow training rows.
    """
    row_count = len(keys[0])
    components = find_components([np.concatenate(pair) for pair in zip(keys, test_keys, strict=True)], links)
    return np.isin(components[:row_count], components[row_count:])


def _require_count(count: int, test_share: float, source_name: str, unit: str) -> int:
    """Return the number of splits, or raise if `count` units cannot fill them."""
    required = 3 if test_share else 2
    if count < required:
        raise UserError(
            f"{source_name}: too few {unit} to split: {count} distinct, and at least {required} are needed "
            "(those linked by an equal group, id or input count as one)"
        )
    return required
