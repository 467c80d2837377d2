"""The usual text baseline: scikit-learn's logistic regression on TF-IDF."""

from typing import Any

import numpy as np

from srcg.tasks.refnet.examples import Examples, InputSchema, map_codes
from srcg.tasks.refnet.training_data import TrainingData

MAX_TERMS, MAX_STEP, MAX_EXAMPLES = 20_000, 20, 100_000
INPUT_SCALES = (1, 2, 4)  # Scaling the inputs by s equals setting C to s squared.


class TfidfBaseline:
    """Reads the word 1- and 2-grams of the first and the last two tokens, the last three names and the step number."""

    def __init__(self, data: TrainingData) -> None:
        from sklearn.feature_extraction.text import TfidfVectorizer

        self._schema: InputSchema = data.schema
        train, self._vectorizer = (
            data.train.sample(MAX_EXAMPLES),
            TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True, max_features=MAX_TERMS, dtype=np.float32),
        )
        # The added word keeps the vocabulary from being empty.
        self._vectorizer.fit([*_read_texts(train, np.unique(self._select_tokens(train))), "empty"])
        inputs, validation_inputs = self._build_inputs(train), self._build_inputs(data.validation)
        self._models = {
            head: _fit_model(inputs, train.labels[:, head], validation_inputs, data.validation.labels[:, head], head)
            for head in (2, 3)
        }

    def predict(self, examples: Examples) -> np.ndarray:
        """Return forecasts, which are NaN for valence, for SMD, and for a head with one class in training."""
        forecasts, inputs = (
            np.full((len(examples), 3 + len(self._schema.actions)), np.nan),
            self._build_inputs(examples),
        )
        if model := self._models[2]:
            forecasts[:, 2] = model.predict_proba(inputs)[:, 1]
        if model := self._models[3]:
            forecasts[:, 3:] = 0
            forecasts[:, 3 + model.classes_] = model.predict_proba(inputs)
        return forecasts

    @staticmethod
    def _select_tokens(examples: Examples) -> np.ndarray:
        return np.stack([examples.starts, examples.ends - 1, np.maximum(examples.starts, examples.ends - 2)])

    def _build_inputs(self, examples: Examples) -> Any:
        from scipy import sparse

        tokens, indices = np.unique(self._select_tokens(examples), return_inverse=True)
        vectors, lengths = self._vectorizer.transform(_read_texts(examples, tokens)), examples.ends - examples.starts
        names = map_codes(examples.corpus.name_codes, self._schema.names)[examples.corpus.names] + 1
        name_table = sparse.eye_array(len(self._schema.names) + 1, format="csr")
        blocks = [
            *(vectors[rows] for rows in indices),
            *(name_table[names[(examples.ends - lag).clip(0)] * (lengths >= lag)] for lag in (1, 2, 3)),
            sparse.eye_array(MAX_STEP + 1, format="csr")[examples.count_steps().clip(max=MAX_STEP)],
        ]
        return sparse.hstack(blocks, "csr", np.float32)


def _read_texts(examples: Examples, tokens: np.ndarray) -> list[str]:
    return examples.corpus.texts.take(tokens).fill_null("").to_pylist()


def _fit_model(
    inputs: Any, labels: np.ndarray, validation_inputs: Any, validation_labels: np.ndarray, head: int
) -> Any:
    """Return the model whose penalty gives the lowest validation log loss, or None for fewer than two classes."""
    import warnings

    from sklearn.linear_model import LogisticRegression
    from threadpoolctl import threadpool_limits

    rows, validation_rows = np.flatnonzero(~np.isnan(labels)), np.flatnonzero(~np.isnan(validation_labels))
    classes, validation_classes = (
        (values >= 0.5 if head == 2 else values).astype(int)
        for values in (labels[rows], validation_labels[validation_rows])
    )
    best_loss, best_model = np.inf, None
    for scale in INPUT_SCALES if len(np.unique(classes)) > 1 else ():
        with warnings.catch_warnings(action="ignore", category=UserWarning), threadpool_limits(1):  # convergence
            model = LogisticRegression(max_iter=200, tol=3e-4).fit(scale * inputs[rows], classes)
        model.coef_ *= scale
        probabilities = model.predict_proba(validation_inputs)[validation_rows]
        loss = -np.log(probabilities[validation_classes[:, None] == model.classes_].clip(1e-9)).sum()
        if loss >= best_loss:
            break
        best_loss, best_model = loss, model
    return best_model
