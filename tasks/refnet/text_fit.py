"""Fitting a `TextPath` by L2-penalised regression, with each head's penalty chosen on the validation split."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from srcg.models.refnet.batch import Batch
from srcg.models.refnet.loss import COLUMNS, compute_example_losses
from srcg.models.refnet.network import RefNet
from srcg.models.refnet.text import MAX_TERMS, MAX_WEIGHTS, TEXT_VIEWS, pool_scores
from srcg.tasks.refnet.examples import Examples, InputSchema
from srcg.tasks.refnet.training_data import TrainingData
from srcg.tasks.refnet.windows import SequenceLayout

PENALTIES = (10, 3, 1, 0.3, 0.1, 0.03)  # per example of mean weight
MAX_ITERATIONS = 40  # for each penalty, which starts from the solution for the one before
MAX_TOKENS = 250_000


def select_terms(data: TrainingData) -> tuple[Tensor, Tensor]:
    """Return the sorted hashed n-grams that occur in most training tokens, and their inverse document frequencies."""
    tokens = np.flatnonzero(data.train.compute_input_masks()[0])
    terms, counts = np.unique(data.train.corpus.term_counts[tokens].indices, return_counts=True)
    max_count = min(MAX_TERMS, MAX_WEIGHTS // (TEXT_VIEWS * (3 + len(data.schema.actions))), (counts > 1).sum())
    selected = np.sort(np.argsort(-counts, kind="stable")[:max_count])
    return torch.from_numpy(terms[selected]).long(), torch.from_numpy(
        1 + np.log(len(tokens) / counts[selected])
    ).float()


def fit_text_path(network: RefNet, data: TrainingData) -> None:
    """Set the weights of `network.text`, whose vocabulary is set already."""
    assert network.text is not None
    train, validation = (DesignMatrix(network, examples, data.schema) for examples in (data.train, data.validation))
    for head in np.flatnonzero(~train.labels.isnan().all(0).numpy()).tolist():
        best_loss, weight = np.inf, network.text.weight[..., COLUMNS[head]]
        for candidate in train.solve_penalties(head, torch.zeros(weight.shape)):
            loss = validation.compute_loss(head, validation.multiply(candidate)).item()
            if loss >= best_loss:
                break
            best_loss = loss
            weight.copy_(candidate)


class DesignMatrix:
    """One sparse row per token. Scores are pooled into views after the product, so no view is ever stored."""

    def __init__(self, network: RefNet, examples: Examples, schema: InputSchema) -> None:
        from scipy import sparse

        assert network.text is not None
        examples = _limit_tokens(examples, schema)
        layout, blocks = SequenceLayout(examples, schema), []
        for batch in layout.iterate_inference_batches():
            offsets, indices, values = (part.numpy() for part in network.text.compute_tfidf(batch))
            dense = network.text.build_dense_columns(network.features(batch)[:, network.features.width :], batch)
            tfidf = sparse.csr_array((values, indices, offsets), (len(dense), len(network.text.terms)))
            blocks.append(sparse.hstack([tfidf, sparse.csr_array(dense.numpy())], "csr"))
        self.matrix: Any = sparse.vstack(blocks, "csr")
        self.batch = Batch(
            torch.empty(0), torch.from_numpy(np.diff(layout.bounds)), steps=torch.from_numpy(layout.steps)
        )
        self.labels = network.scale_labels(torch.from_numpy(examples.labels[layout.rows]))
        self.weights = torch.from_numpy(examples.compute_label_weights()[layout.rows])

    def multiply(self, weight: Tensor) -> Tensor:
        return torch.from_numpy(self.matrix @ weight.flatten(1).numpy()).unflatten(1, weight.shape[1:])

    def compute_loss(self, head: int, scores: Tensor) -> Tensor:
        """Return the total loss of `head`, with the weights scaled to a mean of 1."""
        labelled = ~self.labels[:, head].isnan()
        losses = compute_example_losses(head, pool_scores(scores, self.batch)[labelled], self.labels[labelled, head])
        return losses @ (self.weights[labelled, head] / self.weights[labelled, head].mean())

    def solve_penalties(self, head: int, weight: Tensor) -> Iterator[Tensor]:
        """Yield `weight`, changed in place to the solution for each of `PENALTIES`."""
        for penalty in PENALTIES:

            def evaluate(penalty: float = penalty) -> Tensor:
                scores = self.multiply(weight).requires_grad_()
                loss = self.compute_loss(head, scores)
                gradient = self.matrix.T @ torch.autograd.grad(loss, scores)[0].flatten(1).numpy()
                weight.grad = torch.from_numpy(gradient).view(weight.shape) + penalty * weight
                return loss.detach() + penalty / 2 * weight.square().sum()

            torch.optim.LBFGS([weight], max_iter=MAX_ITERATIONS, history_size=10, line_search_fn="strong_wolfe").step(
                evaluate
            )
            yield weight


def _limit_tokens(examples: Examples, schema: InputSchema) -> Examples:
    """Return the examples within the first `MAX_TOKENS` tokens of the shuffled sequences."""
    sequences, indices = examples.merge_prefixes() if schema.causal else (examples, np.arange(len(examples)))
    order, lengths = np.random.default_rng(0).permutation(len(sequences)), sequences.ends - sequences.starts
    preceding = (lengths[order].cumsum() - lengths[order])[order.argsort()]
    last_tokens = preceding[indices] + examples.ends - examples.starts
    return examples[last_tokens <= max(MAX_TOKENS, last_tokens.min())]
