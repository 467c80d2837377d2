"""The links between records that keep them in one split: equal groups, ids or inputs, and overlapping tokens.

Chats without a group are also linked by their first user message, which normally states the task.
"""

from collections import Counter, defaultdict

import numpy as np

from srcg.tasks.refnet.examples import Examples, concatenate_ranges
from srcg.tasks.refnet.overlap import align_records, hash_tokens
from srcg.tasks.training.splits import find_components, hash_keys, pair_equal_keys

MAX_PROMPT_SHARE = 0.1  # A first user message in more of the runs than this is a greeting or a template, not a task.


class RecordLinks:
    """Arrays have one row per record that has an example, in the order of `example_sets`."""

    def __init__(self, *example_sets: Examples) -> None:
        self.identifiers: list[tuple[str | None, str | None, str]] = []  # group, id and input hash
        rows, tokens, lengths, prompts = [], [], [], []
        for examples in example_sets:
            corpus = examples.corpus
            records, inverse = np.unique(examples.records, return_inverse=True)
            rows.append(len(self.identifiers) + inverse)
            self.identifiers += [
                (corpus.records[index].group or None, corpus.records[index].id or None, corpus.hash_record(index))
                for index in records
            ]
            prompts += [None if corpus.records[index].group else corpus.records[index].prompt for index in records]
            starts, ends = corpus.bounds[records], corpus.bounds[records + 1]
            tokens.append(hash_tokens(corpus)[concatenate_ranges(starts, ends)])
            lengths.append(ends - starts)
        self.rows = rows[0]  # of each example in the first set
        self.lengths = np.concatenate(lengths)
        self.keys = [hash_keys(column) for column in zip(*self.identifiers, strict=True)]
        counts, max_count = Counter(prompts), max(2, MAX_PROMPT_SHARE * len(prompts))
        self.keys.append(hash_keys(str(key) if key and counts[key] <= max_count else None for key in prompts))
        duplicates = pair_equal_keys(self.keys[2])
        # Only one of each set of duplicates is aligned, so that many copies of an opening link few other records.
        is_first = ~np.isin(np.arange(len(self.lengths)), duplicates[:, 1])
        alignments = align_records(np.concatenate(tokens)[is_first.repeat(self.lengths)], self.lengths[is_first])
        alignments[:, :2] = np.flatnonzero(is_first)[alignments[:, :2]]
        self.alignments = np.concatenate([alignments, np.pad(duplicates, ((0, 0), (0, 1)))])
        self.pairs = self.alignments[:, :2]
        self.components = find_components(self.keys, self.pairs)

    def name_components(self) -> np.ndarray:
        """Return, for each example, the group, else the id, else the input hash of its component's first record."""
        names = np.array([group or record_id or digest for group, record_id, digest in self.identifiers], object)
        return names[self.components[self.rows]]

    def compute_timelines(self) -> tuple[np.ndarray, np.ndarray]:
        """Merge aligned records into timelines. Return each record's timeline and its first token's position on it."""
        neighbors = defaultdict(list)
        for first, second, shift in self.alignments.tolist():
            neighbors[first].append((second, shift))
            neighbors[second].append((first, -shift))
        timelines, offsets = np.full_like(self.lengths, -1), np.zeros_like(self.lengths)
        for root in range(len(timelines)):
            if timelines[root] >= 0:
                continue
            timelines[root], members = root, [root]
            for record in members:  # a breadth-first search: `members` grows
                for neighbor, shift in neighbors[record]:
                    if timelines[neighbor] < 0:
                        timelines[neighbor], offsets[neighbor] = root, offsets[record] + shift
                        members.append(neighbor)
            offsets[members] -= offsets[members].min()
        return timelines, offsets
