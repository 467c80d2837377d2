"""Reading examples from a corpus as network input.

For a causal network, windows with the same start are prefixes of one sequence, which is read once for all of them.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from srcg.models.refnet.batch import Batch
from srcg.tasks.refnet.examples import Examples, InputSchema, concatenate_ranges, map_codes

BATCH_TOKENS = 2048  # per inference batch, which keeps the activations in the CPU cache
MAX_UPDATE_TOKENS = 16_384  # of a causal training batch
MAX_BATCH_FACTOR = 4  # a batch has up to this many times `batch_size` examples, if they share sequences
PASS_EXAMPLES, MAX_PASS_TOKENS = 24, 960  # examples in one pass over a sequence; tokens in all its passes
MIN_UPDATES = 16  # per epoch, below which that factor shrinks to 1


def read_windows(examples: Examples, schema: InputSchema, origins: np.ndarray | None = None) -> Batch:
    """Return the windows as a batch. `origins` are the starts of their sequences, by default their own starts.

    An edge to a token before the origin is left out, and so is an SMD derived from such a token.
    """
    corpus, starts, ends = examples.corpus, examples.starts, examples.ends
    origins = starts if origins is None else origins
    tokens, offsets = concatenate_ranges(starts, ends), np.cumsum(ends - starts) - (ends - starts)
    metrics = corpus.metrics[tokens, :2]
    if schema.derive_smd:
        derived = corpus.distances[tokens]
        derived[offsets[starts == origins]] = np.nan
        metrics[:, 1] = np.where(np.isnan(metrics[:, 1]), derived, metrics[:, 1])
    rows, windows = examples.select_edges(origins)
    edges = corpus.edges[rows]
    edges[:, :2] += (offsets - starts)[windows, None]
    edges[:, 2] = map_codes(corpus.type_codes, schema.edge_types)[edges[:, 2]]
    known = edges[:, 2] >= 0
    names = map_codes(corpus.name_codes, schema.names)[corpus.names[tokens]]
    arrays = corpus.read_embeddings(starts, ends), ends - starts, names, metrics, edges[known]
    optional = corpus.named_inputs.read_values(tokens, schema.inputs), corpus.read_terms(tokens)
    tensors = map(torch.from_numpy, (*arrays, corpus.edge_weights[rows[known]], *optional))
    return Batch(*tensors, offset=int(starts[0] - origins[0]))  # type: ignore[arg-type, misc]


class SequenceLayout:
    """The sequences that `examples` need, concatenated in the order of their starts or, with `shuffle`, at random."""

    def __init__(self, examples: Examples, schema: InputSchema, shuffle: bool = False) -> None:
        self.schema = schema
        sequences, indices = examples.merge_prefixes() if schema.causal else (examples, np.arange(len(examples)))
        if shuffle and schema.causal:
            sequences, indices = examples.merge_prefixes(_assign_passes(sequences, indices))
        order = torch.randperm(len(sequences)).numpy() if shuffle else np.arange(len(sequences))
        self.sequences, indices = sequences[order], order.argsort()[indices]
        self.bounds = np.cumulative_sum(self.sequences.ends - self.sequences.starts, include_initial=True)
        steps = self.bounds[indices] + examples.ends - examples.starts - 1
        self.rows = steps.argsort(kind="stable")  # the examples, in the order of their predictions
        self.steps, self._sequence_indices = steps[self.rows], indices[self.rows]

    def iterate_inference_batches(self) -> Iterator[Batch]:
        if self.schema.causal:
            cuts = np.arange(0, self.bounds[-1], BATCH_TOKENS)
        else:
            cuts = self.bounds[np.flatnonzero(np.diff(self.bounds[1:] // BATCH_TOKENS)) + 1]
        return (batch for batch, _ in self.iterate_batches(cuts))

    def cut_updates(self, batch_size: int) -> np.ndarray:
        """Return the index of the first token of each training batch."""
        shared_cost = np.clip(MIN_UPDATES * batch_size / len(self.steps), 1 / MAX_BATCH_FACTOR, 1)
        costs = np.where(np.diff(self._sequence_indices, prepend=-1) > 0, 1, shared_cost)
        last_examples = np.flatnonzero(np.diff((costs.cumsum() - costs) // batch_size))
        cuts = np.unique([0, *(self.steps[last_examples] + 1), self.bounds[-1]])
        step = MAX_UPDATE_TOKENS if self.schema.causal else self.bounds[-1]
        return np.concatenate([np.arange(start, end, step) for start, end in pairwise(cuts)])

    def iterate_batches(self, cuts: np.ndarray) -> Iterator[tuple[Batch, np.ndarray]]:
        """Yield each batch and the indices of its examples. A batch within a long sequence may have none."""
        memory: dict[str, Tensor] = {}
        for start, end in pairwise(np.unique([0, *cuts, self.bounds[-1]]).tolist()):
            first, last = np.searchsorted(self.bounds, [start, end - 1], "right") - 1
            sequences, bounds = self.sequences[first : last + 1], self.bounds[first : last + 2]
            shifts, bounds = sequences.starts - bounds[:-1], bounds.clip(start, end)
            parts = replace(sequences, starts=bounds[:-1] + shifts, ends=bounds[1:] + shifts)
            selected = slice(*np.searchsorted(self.steps, [start, end]))
            batch = read_windows(parts, self.schema, sequences.starts)
            yield (
                replace(batch, steps=torch.from_numpy(self.steps[selected] - start), memory=memory),
                self.rows[selected],
            )


def _assign_passes(sequences: Examples, indices: np.ndarray) -> np.ndarray:
    """Spread each sequence's examples at random over several passes, so that a training batch mixes more sequences.

    Labels can be constant along a stream, so few streams make a noisy batch. Returns a sequence key for each example.
    """
    limits = np.maximum(1, MAX_PASS_TOKENS // (sequences.ends - sequences.starts))
    counts = np.minimum(limits, np.ceil(np.bincount(indices) / PASS_EXAMPLES))[indices]
    passes = (torch.rand(len(indices)).numpy() * counts).astype(int) if counts.max() > 1 else 0
    return indices * MAX_PASS_TOKENS + passes


def map_batches(
    function: Callable[[Batch], Tensor], examples: Examples, schema: InputSchema, device: torch.device
) -> Tensor:
    """Apply `function` in inference mode, and return its result for each example, on the CPU."""
    layout = SequenceLayout(examples, schema)
    with torch.inference_mode():
        rows = [function(batch.to(device)).cpu() for batch in layout.iterate_inference_batches()]
    return torch.cat(rows)[layout.rows.argsort()]
