"""Text features that need no download: counts of hashed word n-grams, and a dense embedding of those counts."""

from functools import cache
from typing import Any

import numpy as np

# Saved models depend on these values.
BUCKETS = 2**24
HASHED_WIDTH = 256
TOKEN_PATTERN = r"[^\W\u3040-\u9fff]+|\S"  # a word, a punctuation mark, or one Chinese or Japanese character


@cache
def _build_vectorizer() -> Any:
    from sklearn.feature_extraction.text import HashingVectorizer

    options = {"token_pattern": TOKEN_PATTERN, "ngram_range": (1, 2), "lowercase": False}
    return HashingVectorizer(n_features=BUCKETS, alternate_sign=False, norm=None, dtype=np.float32, **options)


def count_terms(texts: list[str]) -> Any:
    """Return the CSR matrix (texts, BUCKETS) of the counts of all unigrams and bigrams."""
    indices: dict[str, int] = {}
    rows = [indices.setdefault(text, len(indices)) for text in texts]
    return _build_vectorizer().transform(indices)[rows]


def embed_terms(counts: Any, width: int = HASHED_WIDTH) -> np.ndarray:
    """Fold `counts` into unit vectors (texts, width), with a sign for each bucket so that collisions cancel."""
    rows = np.repeat(np.arange(counts.shape[0]), np.diff(counts.indptr))
    values = (1 + np.log(counts.data)) * np.where(counts.indices < BUCKETS // 2, 1, -1)
    vectors = np.bincount(rows * width + counts.indices % width, values, counts.shape[0] * width).reshape(-1, width)
    return (vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-9)).astype(np.float32)
