"""Examples: token windows and their labels. A window's tokens are read only when a batch needs them."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from srcg.core.errors import UserError
from srcg.core.validation import MIN_SIMILARITY, find_nearest
from srcg.tasks.refnet.dataset import METRICS, Corpus
from srcg.tasks.refnet.named_inputs import NamedInput

COLUMNS = ("records", "starts", "ends", "labels")


@dataclass(frozen=True)
class InputSchema:
    """The vocabulary and window settings that turn a corpus into a model's input. Saved with the model."""

    actions: tuple[str, ...]
    max_len: int
    derive_smd: bool
    names: tuple[str, ...] = ()
    edge_types: tuple[str, ...] = ()
    inputs: tuple[NamedInput, ...] = ()
    causal: bool = False
    history: bool = False  # whether a window reaches back to its record's start, instead of `max_len` tokens


@dataclass(frozen=True)
class Examples:
    """The windows [`starts`, `ends`) predict `labels` (N, 4). A missing label is NaN, and an action is its index."""

    corpus: Corpus
    records: np.ndarray
    starts: np.ndarray
    ends: np.ndarray
    labels: np.ndarray

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, rows: np.ndarray | slice) -> Self:
        return replace(self, **{name: getattr(self, name)[rows] for name in COLUMNS})

    def concatenate(self, other: "Examples") -> Self:
        columns = (np.concatenate([getattr(self, name), getattr(other, name)]) for name in COLUMNS)
        return type(self)(self.corpus, *columns)

    def select_tokens(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the corpus index of each token in each window, and the index of that window."""
        return concatenate_ranges(self.starts, self.ends), np.repeat(np.arange(len(self)), self.ends - self.starts)

    def select_edges(self, origins: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Return the corpus index of each edge in a window, and the index of that window, sorted by the later end.

        The earlier end may lie before the window, as far back as `origins`.
        """
        corpus, origins = self.corpus, self.starts if origins is None else origins
        first, last = corpus.first_edge_by_end[self.starts], corpus.first_edge_by_end[self.ends]
        rows, windows = corpus.edges_by_end[concatenate_ranges(first, last)], np.arange(len(self)).repeat(last - first)
        inside = corpus.edges[rows, :2].min(1) >= origins[windows]
        return rows[inside], windows[inside]

    def compute_input_masks(self) -> tuple[np.ndarray, np.ndarray]:
        """Return masks of the corpus's tokens that are in any window, and of the edges between such tokens."""
        size = len(self.corpus.names) + 1
        mask = np.cumsum(np.bincount(self.starts, minlength=size) - np.bincount(self.ends, minlength=size))[:-1] > 0
        return mask, mask[self.corpus.edges[:, :2]].all(1)

    def merge_prefixes(self, keys: np.ndarray | None = None) -> tuple[Self, np.ndarray]:
        """Return the longest window of each distinct start, and each example's index among those windows.

        `keys` replace the starts, and must differ wherever those do.
        """
        keys = self.starts if keys is None else keys
        distinct, indices = np.unique(keys, return_inverse=True)
        order = np.lexsort([self.ends, keys])
        return self[order[np.searchsorted(keys[order], distinct, "right") - 1]], indices

    def truncate(self, max_len: int) -> Self:
        return replace(self, starts=np.maximum(self.starts, self.ends - max_len))

    def count_steps(self) -> np.ndarray:
        """Return the number of tokens that each example's record has had so far."""
        return self.ends - self.corpus.bounds[self.records]

    def sample(self, max_count: int) -> Self:
        """Return a deterministic sample of at most `max_count` examples."""
        return self[np.sort(np.random.default_rng(0).permutation(len(self))[:max_count])]

    def compute_label_weights(self) -> np.ndarray:
        """Return label weights (N, 4). If a head's label is constant along every stream, each has a mean total of 1.

        In chat logs a weight is inverse to the step, because early warnings matter most. One that depended on the run's
        length would bias the probabilities, as failed runs are longer.
        """
        weights = np.ones_like(self.labels)
        for head, labels in enumerate(self.labels.T):
            rows = np.flatnonzero(~np.isnan(labels))
            _, first, record, count = np.unique(self.records[rows], True, True, True)
            if len(count) < len(rows) and (labels[rows] == labels[rows[first]][record]).all():
                values = 1 / (self.count_steps()[rows] if self.corpus.is_chat else count[record])
                weights[rows, head] = values * len(count) / values.sum()
        return weights


def concatenate_ranges(starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    lengths = ends - starts
    return np.repeat(ends - np.cumsum(lengths), lengths) + np.arange(lengths.sum())


def map_codes(codes: dict[str, int], vocabulary: tuple[str, ...]) -> np.ndarray:
    """Return a lookup table from corpus `codes` to indices in `vocabulary`. Other names and code -1 map to -1."""
    table = np.full(len(codes) + 1, -1)
    for index, name in enumerate(vocabulary):
        if name in codes:
            table[codes[name]] = index
    return table


def select_windows(corpus: Corpus, schema: InputSchema, each_step: bool = False) -> Examples:
    """Return an unlabelled example that ends at each record's last token or, with `each_step`, at every token."""
    ends = np.arange(1, corpus.bounds[-1] + 1) if each_step else corpus.bounds[1:]
    return _build_windows(corpus, schema, ends, np.full((len(ends), 4), np.nan, np.float32))


def build_examples(corpus: Corpus, schema: InputSchema) -> Examples:
    """Return the labelled examples: one per record with a target, and one per stream token after the first.

    A chat also has an example after its last message, because a monitor cannot know that the run is over.
    """
    token_records = np.repeat(np.arange(len(corpus.records)), np.diff(corpus.bounds))
    target_records = np.array(list(corpus.targets), int)
    is_predicted = ~np.isin(token_records, target_records)
    is_predicted[corpus.bounds[:-1]] = False
    tokens = np.flatnonzero(is_predicted)
    actions = map_codes(corpus.name_codes, schema.actions)[corpus.names[tokens]]
    labels = np.column_stack([corpus.metrics[tokens], np.where(actions < 0, np.nan, actions)])
    if schema.derive_smd:
        labels[:, 1] = np.where(np.isnan(labels[:, 1]), corpus.distances[tokens], labels[:, 1])
    targets = np.array([_read_target(corpus, index, schema.actions) for index in corpus.targets], float).reshape(-1, 4)
    chat_ends = corpus.bounds[1:][[record.is_chat for record in corpus.records]]
    outcomes = corpus.metrics[chat_ends - 1, 2:] * [np.nan, np.nan, 1, np.nan]
    labels = np.concatenate([labels, targets, outcomes]).astype(np.float32)
    ends = np.concatenate([tokens, corpus.bounds[target_records + 1], chat_ends])
    order = np.argsort(ends, kind="stable")
    return _build_windows(corpus, schema, ends, labels)[order[~np.isnan(labels[order]).all(1)]]


def _build_windows(corpus: Corpus, schema: InputSchema, ends: np.ndarray, labels: np.ndarray) -> Examples:
    records = np.searchsorted(corpus.bounds, ends) - 1
    examples = Examples(corpus, records, corpus.bounds[records], ends, labels)
    return examples if schema.history else examples.truncate(schema.max_len)


def _read_target(corpus: Corpus, index: int, actions: tuple[str, ...]) -> list[float | None]:
    target = corpus.targets[index]
    action = target["next_action"]
    if action is not None and action not in actions:
        hint = f"; did you mean {nearest!r}?" if (nearest := find_nearest(action, actions, MIN_SIMILARITY)) else "."
        raise UserError(
            f"{corpus.describe_record(index)}: target.next_action: unknown action {action!r:.80}{hint} "
            f"The actions are {', '.join(actions)}. Name your own with --actions A,B,... "
            "(`actions` in params.yaml)"
        )
    return [*(target[name] for name in METRICS), None if action is None else actions.index(action)]
