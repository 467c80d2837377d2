"""Splitting examples so that no group, input or window is in two of the training, validation and test splits."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from srcg.core.errors import UserError
from srcg.tasks.refnet.examples import Examples
from srcg.tasks.refnet.links import RecordLinks
from srcg.tasks.refnet.overlap import hash_inputs, hash_tokens, mix_columns
from srcg.tasks.training.folds import split_folds_by_hash, split_folds_by_time
from srcg.tasks.training.splits import (
    SPLIT_NAMES,
    TEST,
    TRAIN,
    SplitMode,
    find_test_overlap,
    resolve_mode,
    split_by_hash,
    split_by_time,
)

HELD_OUT_SHARE = 0.15  # Of validation, and of test. Not a setting: two models must agree on the validation data.
MIN_STREAMS = 10  # to hold out whole streams
MIN_CUT_TOKENS = 6
METHOD_NOTES = {
    "random": "Records were split by a hash of their id, or of their inputs if they have none.",
    "group": "Records were split by a hash of their group.",
    "time": "Each stream was cut by time, with no window across a cut.",
    "order": "Records were split by time, in file order.",
    "two_groups": "Of the two groups, the smaller is the test split. The other was cut by time for validation.",
}


@dataclass
class Split:
    examples: Examples
    names: np.ndarray  # each example's split, or "excluded"
    method: Literal["random", "group", "time", "order", "two_groups"]
    notes: list[str] = field(default_factory=list)

    def select(self, name: str) -> Examples:
        return self.examples[self.names == name]

    @property
    def validates_by_time(self) -> bool:
        return self.method not in ("random", "group")

    def fills_splits(self, count: int) -> bool:
        return set(SPLIT_NAMES[:count]) <= set(self.names)


def split_examples(examples: Examples, mode: SplitMode, has_test_file: bool) -> Split:
    """Split `examples` three ways, or into training and validation if `has_test_file`."""
    links, source_name = RecordLinks(examples), examples.corpus.source_name
    split = _assign_splits(examples, links, mode, has_test_file)
    split.notes.append(METHOD_NOTES[split.method])
    if linked_count := len(np.unique(links.pairs)):
        split.notes.append(f"{linked_count} records repeat or overlap another record, and were split as one with it.")
    _separate_equal_inputs(split, 2 if has_test_file else 3)
    if not split.fills_splits(2 if has_test_file else 3):
        raise UserError(f"{source_name}: too few distinct inputs to split: equal inputs must share a split")
    if excluded_count := (split.names == "excluded").sum():
        split.notes.append(f"{excluded_count} examples were left out, because they repeat or overlap another split.")
    return split


def split_around_test(examples: Examples, test: Examples, mode: SplitMode) -> Split:
    """Split `examples` into training and validation, without the records and inputs that overlap `test`."""
    links, row_count = RecordLinks(examples, test), len(np.unique(examples.records))
    keys, test_keys = zip(*(np.split(key, [row_count]) for key in links.keys), strict=True)
    overlapping = find_test_overlap(keys, test_keys, links.pairs)
    error = UserError(
        f"{test.corpus.source_name}: shares groups, ids or tokens with so much of {examples.corpus.source_name} "
        "that too little is left to train on. Give the test file other records, with other ids and groups"
    )
    if overlapping.all():
        raise error
    split = split_examples(examples[~overlapping[links.rows]], mode, has_test_file=True)
    equal = np.isin(hash_inputs(split.examples), hash_inputs(test)) & (split.names != "excluded")
    split.names[equal] = "excluded"
    if not split.fills_splits(2):
        raise error
    split.notes.append(
        f"The test file overlaps {overlapping.sum()} records by group, id or tokens, and {equal.sum()} further "
        "examples by input. None of those was trained on."
    )
    return split


def split_folds(examples: Examples, mode: SplitMode, fold_count: int) -> Iterator[Split]:
    """Yield a split for each fold: by file order if `mode` is "time", else by linked records, stratified by quality."""
    links, source_name = RecordLinks(examples), examples.corpus.source_name
    options = links.keys, fold_count, HELD_OUT_SHARE, source_name
    if mode == "time":
        folds = split_folds_by_time(np.arange(len(links.lengths)), *options, links.pairs)
    else:
        quality = examples.labels[:, 2]
        strata = np.bincount(links.rows, np.nan_to_num(quality)) / np.bincount(links.rows, np.isfinite(quality)).clip(1)
        folds = split_folds_by_hash(
            *options, "groups" if links.keys[0].any() else "records", links.pairs, strata, np.bincount(links.rows)
        )
    for names in folds:
        split = Split(examples, names[links.rows], "order" if mode == "time" else "group")
        _separate_equal_inputs(split, 3)
        if not split.fills_splits(3):
            raise UserError(f"{source_name}: folds: too few distinct inputs for {fold_count} folds")
        yield split


def _assign_splits(examples: Examples, links: RecordLinks, mode: SplitMode, has_test_file: bool) -> Split:
    corpus, has_groups = examples.corpus, bool(links.keys[0].any())
    components, sizes = np.unique(links.components[links.rows], return_counts=True)
    split_count, test_share = (2, 0.0) if has_test_file else (3, HELD_OUT_SHARE)
    resolved = resolve_mode(mode, has_groups, False, corpus.source_name)
    min_components = split_count if corpus.targets or (has_groups and mode == "auto") else MIN_STREAMS
    has_outcomes = corpus.is_chat and np.isfinite(examples.labels[:, 2]).any()  # which a cut would put in two splits
    if mode in ("auto", "time") and len(components) < min_components and not has_outcomes:
        if mode == "auto" and has_groups and len(components) == 2:
            is_test = links.components[links.rows] == components[sizes.argmin()]
            split = _cut_by_time(examples[~is_test], has_test_file=True)
            names = np.append(split.names, ["test"] * is_test.sum())
            split = Split(split.examples.concatenate(examples[is_test]), names, "two_groups")
        else:
            split = _cut_by_time(examples, has_test_file)
        if split.fills_splits(split_count):
            return split
        if not corpus.targets and len(components) < split_count:
            raise UserError(
                f"{corpus.source_name}: too few tokens to split into training, validation and test parts. That needs "
                f"a stream of {MIN_CUT_TOKENS} tokens with labels near both its start and its end, or 3 records"
            )
    shares = HELD_OUT_SHARE, test_share
    if resolved == "time":
        names = split_by_time(np.arange(len(links.lengths)), links.keys, *shares, corpus.source_name, links.pairs)
        return Split(examples, names[links.rows], "order")
    names = split_by_hash(links.keys, *shares, corpus.source_name, "groups" if has_groups else "records", links.pairs)
    return Split(examples, names[links.rows], "group" if has_groups else "random")


def _cut_by_time(examples: Examples, has_test_file: bool) -> Split:
    """Use the end of each timeline for validation and test, and truncate windows at the cuts."""
    links = RecordLinks(examples)
    timelines, offsets = links.compute_timelines()
    timeline_lengths = np.zeros_like(offsets)
    np.maximum.at(timeline_lengths, timelines, offsets + links.lengths)
    timelines = timelines[links.rows]
    lengths, origins = timeline_lengths[timelines], examples.corpus.bounds[examples.records] - offsets[links.rows]
    held_out = np.where(lengths < MIN_CUT_TOKENS, 0, np.maximum(2, np.round(HELD_OUT_SHARE * lengths).astype(int)))
    cuts = origins + np.stack([0 * lengths, lengths - 2 * held_out, lengths - held_out])
    segments = (examples.ends >= cuts[1:]).sum(0)
    examples = replace(examples, starts=np.maximum(examples.starts, np.choose(segments, cuts)))
    # Of the copies of one example on a timeline, keep the one with the longest window.
    contents = mix_columns(hash_tokens(examples.corpus)[examples.ends - 1], *examples.labels.T).view(np.int64)
    order = np.argsort(examples.starts - examples.ends, kind="stable")
    keys = np.column_stack([timelines, examples.ends - origins, contents])[order]
    rows = order[np.unique(keys, axis=0, return_index=True)[1]]
    rows = rows[examples.starts[rows] < examples.ends[rows]]
    return Split(examples[rows], SPLIT_NAMES[segments[rows].clip(max=TEST - has_test_file)], "time")


def _separate_equal_inputs(split: Split, split_count: int) -> None:
    """Keep an input that occurs in several splits, such as a shared opening, only in the first of them.

    A split that would lose most of its inputs, as in a periodic stream, takes up to its share back from training.
    """
    codes = (split.names[:, None] == SPLIT_NAMES).argmax(1)
    distinct, inputs = np.unique(hash_inputs(split.examples), return_inverse=True)
    owners = np.full(len(distinct), len(SPLIT_NAMES))
    np.minimum.at(owners, inputs, codes)
    for code in range(TRAIN + 1, split_count):
        members = np.unique(inputs[codes == code])
        candidates, owned_count = members[owners[members] == TRAIN], (owners[members] == code).sum()
        if 2 * owned_count < len(members):
            owners[candidates[: max(0, math.ceil(HELD_OUT_SHARE * len(distinct)) - owned_count)]] = code
    split.names[codes != owners[inputs]] = "excluded"
