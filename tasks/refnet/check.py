"""Validating training data without importing torch or embedding any text."""

from pathlib import Path

from srcg.tasks.refnet.dataset import Corpus
from srcg.tasks.refnet.examples import InputSchema
from srcg.tasks.refnet.settings import RefNetSettings
from srcg.tasks.refnet.training_data import build_training_data
from srcg.tasks.thoughts.parquet import resolve_chat_settings
from srcg.tasks.thoughts.reader import read_batches


def check_training_data(
    settings: RefNetSettings, data_path: Path, test_path: Path | None = None, base_schema: InputSchema | None = None
) -> None:
    """Raise the UserError that training on these thought files, embedded or not, would raise."""

    chat = resolve_chat_settings(data_path, settings)

    def read_corpus(path: Path) -> Corpus:
        batches = read_batches(path, chat=chat)
        return Corpus(batches, str(path), embeddings=False, hashed_text=False if settings.encoder else None)

    corpus, test_corpus = read_corpus(data_path), read_corpus(test_path) if test_path else None
    if test_corpus and corpus.width and test_corpus.width:
        test_corpus.require_width(corpus.width, str(data_path))
    build_training_data(settings, corpus, test_corpus, base_schema)
