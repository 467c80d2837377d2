"""The model directory: safetensors weights beside readable JSON, written atomically."""

import os
import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from srcg.core.errors import UserError
from srcg.core.files import (
    compute_copy_mode,
    encode_json,
    hash_file,
    hash_value,
    ignore_in_git,
    make_private_directory,
    read_json,
    reserve_partial_path,
)
from srcg.core.ownership import MODEL_INDEX, add_checksum, check_replaceable, is_owned, read_index

FORMAT_VERSION = 2
DESCRIPTION = MODEL_INDEX
WEIGHTS = "weights.safetensors"
HISTORY = "history.json"
METRICS = "metrics.json"
TEST_PREDICTIONS = "test_predictions.parquet"
_GITIGNORE = ".gitignore"


def check_writable(directory: Path, overwrite: bool) -> None:
    """Raise UserError, before any training, if writing a model to `directory` would lose something."""
    if directory.resolve() == Path.cwd():
        raise UserError(f"{directory}: the model needs a directory of its own, not the current one")
    if not directory.exists() or (directory.is_dir() and all(map(_is_log, directory.iterdir()))):
        return
    if not any((directory / name).is_file() for name in (DESCRIPTION, WEIGHTS)):
        raise UserError(f"{directory}: exists and is not a model directory; choose a new or empty directory")
    check_replaceable(*(directory / name for name in (DESCRIPTION, WEIGHTS, HISTORY, METRICS)))
    if not overwrite:
        raise UserError(f"{directory}: already holds results; pass --overwrite to replace them")


def write_model_directory(
    directory: Path, description: Mapping[str, Any], files: Mapping[str, Any], sources: Iterable[Path] = ()
) -> None:
    """Replace the model in `directory` with one that is no more readable than `sources`. Other files are kept.

    A value of `files` is bytes or a JSON value.
    """
    directory, sources = directory.resolve(), list(sources)
    backup = directory.with_name(f".{directory.name}.replaced")
    if backup.exists() and not directory.exists():  # A writer was killed between its two renames.
        backup.rename(directory)
    shutil.rmtree(backup, ignore_errors=True)
    check_replaceable(*(directory / name for name in (DESCRIPTION, *files)))
    previous_names = {DESCRIPTION, *files, *(read_index(directory / DESCRIPTION) or {}).get("files", ())}
    obsolete_names = [name for name in previous_names if is_owned(directory / name)]
    mode = compute_copy_mode(directory, sources) & 0o666

    with reserve_partial_path(directory) as partial:
        make_private_directory(partial, sources)
        if directory.exists():
            shutil.copytree(directory, partial, symlinks=True, copy_function=_link_or_copy, dirs_exist_ok=True)
            make_private_directory(partial, sources)  # copytree also copies the directory's mode.
        for name in obsolete_names:
            (partial / name).unlink()
        names = list(files)
        if TEST_PREDICTIONS in files:  # It holds the ids and labels of users' records.
            names += [] if (partial / _GITIGNORE).exists() else [_GITIGNORE]
            ignore_in_git(partial, TEST_PREDICTIONS)
        for name, content in files.items():
            _create_file(partial / name, content, mode)
        hashes = {name: hash_file(partial / name) for name in names}
        index = add_checksum({"format_version": FORMAT_VERSION, **description, "files": hashes})
        _create_file(partial / DESCRIPTION, index, mode)
        if directory.exists():
            directory.rename(backup)
        partial.rename(directory)
    shutil.rmtree(backup, ignore_errors=True)


def _is_log(path: Path) -> bool:
    """Return True for a `.log` file, or the file to which stdout or stderr is redirected."""
    return path.is_file() and (
        path.suffix == ".log" or any(os.path.samestat(path.stat(), os.fstat(descriptor)) for descriptor in (1, 2))
    )


def _link_or_copy(source: str, destination: str) -> None:
    """A hard link keeps the inode, so a process that has the file open keeps writing to it."""
    try:
        os.link(source, destination)
    except OSError:  # The file system has no hard links.
        shutil.copy2(source, destination)


def _create_file(path: Path, content: Any, mode: int) -> None:
    path.touch(mode, exist_ok=False)
    path.write_bytes(content if isinstance(content, bytes) else encode_json(content))


def read_description(directory: Path) -> dict[str, Any]:
    """Return the contents of model.json, after verifying its checksum and the hash of the weights."""
    path = directory / DESCRIPTION
    if not path.is_file():
        raise UserError(f"{directory}: not a model directory: it has no {DESCRIPTION}")
    try:
        description = read_json(path)
        is_newer = description["format_version"] > FORMAT_VERSION
    except (ValueError, KeyError, TypeError):
        raise UserError(f"{path}: damaged: not JSON with a format_version") from None
    if is_newer:
        raise UserError(
            f"{path}: format_version {description['format_version']} comes from a newer srcg "
            f"(this one reads up to {FORMAT_VERSION}); upgrade srcg"
        )
    if description.pop("checksum", None) != hash_value(description):
        raise UserError(f"{path}: damaged: its contents do not match its checksum")
    weights = directory / WEIGHTS
    if not weights.is_file() or hash_file(weights) != description["files"][WEIGHTS]:
        raise UserError(f"{weights}: damaged: missing, or not the file that {DESCRIPTION} describes")
    return description
