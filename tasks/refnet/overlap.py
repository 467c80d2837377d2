"""Detecting copied data by hashing: equal windows, and records that are exports of one stream."""

import numpy as np

from srcg.tasks.refnet.dataset import Corpus
from srcg.tasks.refnet.examples import Examples, concatenate_ranges
from srcg.tasks.training.splits import hash_keys, pair_equal_keys

BASE = 0x9E3779B97F4A7C15  # of the polynomial hash modulo 2**64. It is odd, so it has an inverse.
COPY_LENGTH = 16  # A shared run of this many tokens, half of them distinctive, is a copy even if the records diverge.
LONG_RUN = 32  # An overlap of this many tokens needs no distinctive token.
MIN_TEMPLATE_RECORDS = 20  # A run in more records than this, and in most of the corpus, is a template.
CHUNK_EXAMPLES = 4096


class RangeHasher:
    """Hashes any range of `tokens` in constant time, independently of its offset."""

    def __init__(self, tokens: np.ndarray) -> None:
        powers, self._inverses = (
            np.full(len(tokens), base, np.uint64).cumprod() for base in (BASE, pow(BASE, -1, 2**64))
        )
        self._prefixes = np.cumulative_sum(tokens * powers, include_initial=True)

    def __call__(self, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
        return (self._prefixes[ends] - self._prefixes[starts]) * self._inverses[starts]


def mix_columns(*columns: np.ndarray) -> np.ndarray:
    """Return a uint64 hash of each row of the integer or float32 `columns`, using SplitMix64's finalizer."""
    hashes = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        if column.dtype == np.float32:  # one bit pattern for NaN, and one for zero
            column = (np.nan_to_num(column, nan=np.inf) + 0).view(np.uint32)
        hashes += column.astype(np.uint64) + np.uint64(BASE)
        for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
            hashes = (hashes ^ hashes >> shift) * np.uint64(factor)
    return hashes


def hash_tokens(corpus: Corpus) -> np.ndarray:
    """Hash each token's name, content, valence and SMD."""
    return mix_columns(corpus.checksums, *corpus.metrics[:, :2].T)


def hash_inputs(examples: Examples) -> np.ndarray:
    """Hash each example's input: its window's tokens and the edges between them."""
    corpus = examples.corpus
    hashes, type_hashes = RangeHasher(hash_tokens(corpus))(examples.starts, examples.ends), hash_keys(corpus.type_codes)
    sequences, indices = examples.merge_prefixes()
    for offset in range(0, len(sequences), CHUNK_EXAMPLES):
        chunk = sequences[offset : offset + CHUNK_EXAMPLES]
        rows, windows = chunk.select_edges()
        positions = corpus.edges[rows, :2] - chunk.starts[windows, None]
        edge_hashes = mix_columns(*positions.T, type_hashes[corpus.edges[rows, 2]], corpus.edge_weights[rows])
        # An example's edges are a prefix of its sequence's, which are sorted by their later end.
        totals, stride = np.cumulative_sum(edge_hashes, include_initial=True), len(corpus.names) + 1
        members = np.flatnonzero((indices >= offset) & (indices < offset + len(chunk)))
        keys, first_keys = windows * stride + positions.max(1), (indices[members] - offset) * stride
        last_keys = first_keys + examples.ends[members] - examples.starts[members]
        hashes[members] += totals[np.searchsorted(keys, last_keys)] - totals[np.searchsorted(keys, first_keys)]
    return hashes


def hash_contexts(examples: Examples) -> np.ndarray:
    """Hash the last `COPY_LENGTH` tokens up to each example's label. Ids, groups, cuts and `max_len` have no effect."""
    bounds = examples.corpus.bounds
    ends = np.minimum(examples.ends + 1, bounds[examples.records + 1])
    return RangeHasher(hash_tokens(examples.corpus))(np.maximum(bounds[examples.records], ends - COPY_LENGTH), ends)


def align_records(tokens: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Return rows (record a, record b, the position in a at which b starts) for records that are copies in part.

    `tokens` holds the token hashes of distinct records with these `lengths`. Two records align if they agree wherever
    they overlap, as growing or sliding exports of one stream do, or if they share a long run. Records that share a
    short opening and then diverge do not align, and neither do chance matches within a small vocabulary.
    """
    hasher, records = RangeHasher(tokens), np.repeat(np.arange(len(lengths)), lengths)
    positions = concatenate_ranges(np.zeros_like(lengths), lengths)
    remaining = lengths[records] - positions
    distinctive = _find_distinctive(tokens, records, positions)

    def pair_runs(starts: np.ndarray, length: int) -> np.ndarray:
        return starts[pair_equal_keys(hasher(starts, starts + length))]

    anchors = np.concatenate(
        [pair_runs(np.flatnonzero(distinctive), 1), pair_runs(np.flatnonzero(remaining >= LONG_RUN), LONG_RUN)]
    )
    before, after = positions[anchors].min(1, keepdims=True), remaining[anchors].min(1, keepdims=True)
    overlaps = anchors[np.equal(*hasher(anchors - before, anchors + after).T)]

    starts, totals = np.flatnonzero(remaining >= COPY_LENGTH), np.cumulative_sum(distinctive, include_initial=True)
    starts = starts[totals[starts + COPY_LENGTH] - totals[starts] >= COPY_LENGTH // 2]
    _, runs, counts = np.unique(hasher(starts, starts + COPY_LENGTH), return_inverse=True, return_counts=True)
    copies = pair_runs(starts[counts[runs] <= max(MIN_TEMPLATE_RECORDS, len(lengths) // 2)], COPY_LENGTH)

    pairs = np.concatenate([overlaps, copies])
    alignments = np.column_stack([records[pairs], positions[pairs[:, 0]] - positions[pairs[:, 1]]])
    return np.unique(alignments[alignments[:, 0] != alignments[:, 1]], axis=0)


def _find_distinctive(tokens: np.ndarray, records: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Mark tokens that identify their context: they always follow the same token, and never repeat within a record."""
    pairs, following = pair_equal_keys(tokens), np.flatnonzero(positions > 0)
    repeated = pairs[records[pairs[:, 0]] == records[pairs[:, 1]], 0]
    pairs = following[pair_equal_keys(tokens[following])]
    ambiguous = pairs[tokens[pairs[:, 0] - 1] != tokens[pairs[:, 1] - 1], 0]
    return ~np.isin(tokens, tokens[np.concatenate([repeated, ambiguous])])
