"""A linear model on the TF-IDF of hashed n-grams: `stable`'s third path, for text without an encoder."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from srcg.models.refnet.batch import Batch
from srcg.models.refnet.scan import compute_running_mean, gather_recent

TEXT_VIEWS = 3  # the last token, the one before it, and the mean of all
STEP_BINS = 24  # on a logarithmic scale, on which each of the first steps has its own
MAX_TERMS, MAX_WEIGHTS = 50_000, 2_000_000


def pool_scores(scores: Tensor, batch: Batch) -> Tensor:
    """Sum each token's `scores` (T, TEXT_VIEWS, outputs) over the views of each prediction."""
    recent = gather_recent(batch, "text.recent", scores[:, :2].flatten(1), 2).unflatten(2, (2, -1))
    mean = compute_running_mean(batch, "text.mean", scores[:, 2])[batch.output_tokens]
    return recent[:, 0, 0] + recent[:, 1, 1] + 2 * mean


class TextPath(nn.Module):
    """`weight` has a row for each of `terms`, then one for each dense column. It is fitted apart, so it is a buffer."""

    terms: Tensor  # the sorted hashed n-grams of the vocabulary
    idf: Tensor
    weight: Tensor

    def __init__(self, term_count: int, feature_count: int, outputs: int) -> None:
        super().__init__()
        self.register_buffer("terms", torch.zeros(term_count, dtype=torch.long))
        self.register_buffer("idf", torch.zeros(term_count))
        self.register_buffer("weight", torch.zeros(term_count + feature_count + STEP_BINS + 1, TEXT_VIEWS, outputs))

    def forward(self, features: Tensor, batch: Batch) -> Tensor:
        """`features` are the token features other than the embedding."""
        (offsets, indices, values), weight = self.compute_tfidf(batch), self.weight.flatten(1)
        scores = functional.embedding_bag(indices, weight, offsets[:-1], mode="sum", per_sample_weights=values)
        scores = scores + self.build_dense_columns(features, batch) @ weight[len(self.terms) :]
        return pool_scores(scores.unflatten(1, (TEXT_VIEWS, -1)), batch)

    def compute_tfidf(self, batch: Batch) -> tuple[Tensor, Tensor, Tensor]:
        """Return the tokens' unit TF-IDF vectors in CSR form: row offsets, column indices and values."""
        token_count = len(batch.embeddings)
        entries = self.terms.new_zeros(0, 3) if batch.terms is None else batch.terms
        indices = torch.searchsorted(self.terms, entries[:, 1].contiguous()).clamp(max=len(self.terms) - 1)
        is_known = self.terms[indices] == entries[:, 1]
        indices, tokens, counts = indices[is_known], entries[is_known, 0], entries[is_known, 2]
        values = (1 + counts.log()) * self.idf[indices]
        norms = values.new_zeros(token_count).index_add(0, tokens, values.square()).sqrt()
        offsets = torch.searchsorted(tokens, torch.arange(token_count + 1, device=tokens.device))
        return offsets, indices, values / norms[tokens]

    @staticmethod
    def build_dense_columns(features: Tensor, batch: Batch) -> Tensor:
        bins = (4.5 * (1 + batch.positions / 2).double().log2()).long().clamp(max=STEP_BINS - 1)
        return torch.column_stack([features, functional.one_hot(bins, STEP_BINS), torch.ones_like(bins)])
