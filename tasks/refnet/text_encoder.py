"""A pretrained sentence encoder, pinned to one revision."""

import io
import os
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from srcg.core.errors import UserError
from srcg.core.files import hash_file, hash_value, write_atomically

SUGGESTED_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
ARCHIVE = "encoder.zip"  # a local encoder's copy in the model directory


def hash_directory(directory: Path) -> str:
    """Hash the names and contents of the files in `directory`, except hidden ones."""
    names = sorted(path.relative_to(directory) for path in directory.rglob("*") if path.is_file())
    visible = [name for name in names if not any(part.startswith(".") for part in name.parts)]
    return hash_value([[name.as_posix(), hash_file(directory / name)] for name in visible])


class Encoder:
    """`name` is a hub model or a directory, unless `archive` holds the model. It is loaded on first use."""

    def __init__(
        self, name: str, revision: str | None = None, device: str = "auto", archive: Path | None = None
    ) -> None:
        self.name, self._requested_revision, self._device, self._archive = name, revision, device, archive
        self.is_local = archive is not None or Path(name).is_dir()

    @property
    def public_name(self) -> str:
        """The name to save with a model, which reveals no local path."""
        return Path(self.name).resolve().name if self.is_local else self.name

    @cached_property
    def revision(self) -> str:
        """A hub model's commit hash, or a local model's content hash."""
        if self._archive:
            return str(self._requested_revision)
        if not self.is_local:
            return self._resolve_hub_revision()
        revision = hash_directory(Path(self.name))
        if self._requested_revision not in (None, revision):
            raise UserError(
                f"encoder: the files in {self.name} have the hash {revision}, but encoder_revision is "
                f"{self._requested_revision}. Restore them, or embed and train again"
            )
        return revision

    def encode(self, texts: list[str]) -> np.ndarray:
        """Embed `texts`. A text beyond the token limit gets the length-weighted mean of its chunks' embeddings."""
        chunks = [list(self._split_text(text)) for text in texts]
        flat_chunks = [chunk for text_chunks in chunks for chunk in text_chunks]
        vectors = self._model.encode(flat_chunks, show_progress_bar=False).astype(np.float32)
        groups = np.split(vectors, np.cumsum([len(text_chunks) for text_chunks in chunks[:-1]], dtype=int))
        return np.stack([_average_chunks(*pair) for pair in zip(groups, chunks, strict=True)])

    def encode_cached(self, texts: list[str]) -> np.ndarray:
        """As `encode`, with the vectors (never the text) stored in a cache that only this user can read."""
        directory = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "srcg" / "embeddings"
        path = directory / f"{hash_value([self.public_name, self.revision, self._device, texts])}.npy"
        with suppress(OSError, ValueError, EOFError):
            return np.load(path)
        vectors = self.encode(texts)
        with suppress(OSError):
            directory.mkdir(parents=True, exist_ok=True)
            directory.chmod(0o700)
            with write_atomically(path) as partial, partial.open("wb") as file:
                np.save(file, vectors)
        return vectors

    def build_archive(self) -> bytes:
        """Return the model as a reproducible ZIP file, with its weights as safetensors."""
        buffer = io.BytesIO()
        with TemporaryDirectory() as directory, zipfile.ZipFile(buffer, "w") as archive:
            self._model.save(directory, create_model_card=False)
            for path in sorted(path for path in Path(directory).rglob("*") if path.is_file()):
                archive.writestr(zipfile.ZipInfo(path.relative_to(directory).as_posix()), path.read_bytes())
        return buffer.getvalue()

    def check_installed(self) -> None:
        if find_spec("sentence_transformers") is None:
            raise UserError(f'encoder: {self.name} needs the optional extra for text: pip install ".[text]" in srcg')

    def _split_text(self, text: str) -> Iterator[str]:
        """Halve `text`, at a space where possible, until each chunk is within the model's token limit."""
        model = self._model
        limit, prompt = model.max_seq_length, model.prompts.get(model.default_prompt_name) or ""
        if (
            limit in (None, np.inf)
            or len(text) < 2
            or len(model.tokenizer.encode(prompt + text, verbose=False)) <= limit
        ):
            yield text
            return
        space = text.rfind(" ", len(text) // 4, len(text) // 2 + 1)
        middle = space if space > 0 else len(text) // 2
        yield from self._split_text(text[:middle])
        yield from self._split_text(text[middle:])

    def _resolve_hub_revision(self) -> str:
        self.check_installed()
        from huggingface_hub import resolve_revision
        from huggingface_hub.errors import RepositoryNotFoundError, RevisionResolutionError

        with self._report_errors():
            if "/" not in self.name:  # sentence-transformers prefixes a short name with its organization
                with suppress(RepositoryNotFoundError, RevisionResolutionError):
                    return resolve_revision(
                        f"sentence-transformers/{self.name}", revision=self._requested_revision
                    ).resolved
            return resolve_revision(self.name, revision=self._requested_revision).resolved

    @cached_property
    def _model(self) -> Any:
        self.check_installed()
        revision, device = self.revision, "cpu" if self._device == "cpu" else None
        from sentence_transformers import SentenceTransformer
        from transformers.utils import logging

        logging.disable_progress_bar()
        with self._report_errors():
            if self._archive is None:
                return SentenceTransformer(self.name, device=device, revision=None if self.is_local else revision)
            with TemporaryDirectory() as directory, zipfile.ZipFile(self._archive) as archive:
                archive.extractall(directory)
                return SentenceTransformer(directory, device=device)

    @contextmanager
    def _report_errors(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # tokenizers raises a bare Exception for a damaged file
            cause = str(error).strip().partition("\n")[0]
            raise UserError(
                f"encoder: cannot load {self._archive or self.name}, which must be a hub model or a directory with "
                f"complete model files: {cause}"
            ) from None


def _average_chunks(vectors: np.ndarray, chunks: list[str]) -> np.ndarray:
    """Return the weighted mean of `vectors`, rescaled to their mean norm so that a long text is not a short vector."""
    if len(chunks) == 1:
        return vectors[0]
    weights = [len(chunk) for chunk in chunks]
    mean, norm = np.average(vectors, 0, weights), np.average(np.linalg.norm(vectors, axis=1), 0, weights)
    return (mean * norm / (np.linalg.norm(mean) or 1)).astype(np.float32)
