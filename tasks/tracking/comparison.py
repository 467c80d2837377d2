"""Scoring a new model and the champion on the same rows: the validation split of the new model's data."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from mlflow import MlflowClient, MlflowException
from mlflow.entities.model_registry import ModelVersion

from srcg.core.errors import UserError
from srcg.tasks.graph.dataset import read_dataset, write_dataset
from srcg.tasks.graph.row_hashes import hash_dataset_rows
from srcg.tasks.tracking.loading import load
from srcg.tasks.tracking.registry import download_model_directory
from srcg.tasks.training.model_directory import read_description

TRAINING_ROWS = "training_row_hashes.npy"  # an artifact of the run, never of the registered model


class IncomparableError(Exception):
    """The champion has no valid loss on the current data."""


@dataclass(frozen=True)
class Challenger:
    run_id: str
    directory: Path
    data_path: Path
    unembedded_path: Path | None = None  # the same thoughts before their text was embedded


def log_training_rows(client: MlflowClient, challenger: Challenger) -> None:
    """Log the hashes of the training rows, because a later result's data may be split differently."""
    description = read_description(challenger.directory)
    if description["kind"] == "refnet":
        hashes = load(challenger.directory).hash_training_examples(challenger.data_path)
    elif description["source"] == "table":
        frame, layout = read_dataset(challenger.data_path)
        hashes, split = hash_dataset_rows(challenger.data_path, description), frame[layout.split]
        hashes = np.setdiff1d(hashes[split == "train"], hashes[split == "validation"])
    else:  # a generator draws each split from its own random stream
        return
    with TemporaryDirectory() as temporary_directory:
        np.save(Path(temporary_directory, TRAINING_ROWS), hashes)
        client.log_artifact(challenger.run_id, str(Path(temporary_directory, TRAINING_ROWS)))


def compare_losses(client: MlflowClient, challenger: Challenger, champion: ModelVersion) -> tuple[float, float]:
    """Return the challenger's and the champion's validation loss."""
    new_model, data_path = load(challenger.directory), challenger.data_path
    try:
        old_model = load(download_model_directory(client, champion))
    except (ValueError, KeyError, TypeError, RuntimeError) as error:  # damaged, or from an edited architecture
        raise IncomparableError(f"it does not load: {error}") from None
    new, old = new_model.description, old_model.description
    if _get_task(new) != _get_task(old):
        raise IncomparableError("it predicts something else")
    if any(new.get(key) != old.get(key) for key in ("encoder", "encoder_revision")):
        data_path = challenger.unembedded_path or data_path  # each model embeds the text with its own encoder
    with TemporaryDirectory() as temporary_directory:
        hashes = _download_training_rows(client, champion, temporary_directory)
        options = {"excluded": hashes, "split_as": new} if new["kind"] == "refnet" else {}
        try:
            if new["kind"] == "srcg" and hashes is not None:
                data_path = _exclude_rows(data_path, hashes, old, Path(temporary_directory, "unseen.parquet"))
            old_loss = old_model.held_out_loss(data_path, **options)
        except UserError as error:
            raise IncomparableError(str(error).replace(f"{data_path}: ", "")) from None
        return new_model.held_out_loss(data_path, **options), old_loss


def _get_task(description: Mapping[str, Any]) -> Any:
    settings = description["settings"]
    if description["kind"] == "refnet":
        return sorted(description["actions"])
    return description["source"], 4 if settings["progressive"] else settings["level"]


def _download_training_rows(client: MlflowClient, version: ModelVersion, output_directory: str) -> np.ndarray | None:
    """Return None if the version's run has no hashes, or was permanently deleted."""
    try:
        paths = {artifact.path for artifact in client.list_artifacts(version.run_id)} if version.run_id else set()
    except MlflowException as error:
        if error.error_code != "RESOURCE_DOES_NOT_EXIST":
            raise
        return None
    if not version.run_id or TRAINING_ROWS not in paths:
        return None
    return np.load(client.download_artifacts(version.run_id, TRAINING_ROWS, output_directory))


def _exclude_rows(data_path: Path, hashes: np.ndarray, description: Mapping[str, Any], output_path: Path) -> Path:
    """Write the validation rows whose hash, over the columns of `description`, is not in `hashes`."""
    frame, layout = read_dataset(data_path)
    is_unseen = ~np.isin(hash_dataset_rows(data_path, description), hashes)
    frame = frame[(frame[layout.split] == "validation") & is_unseen]
    if frame.empty:
        raise IncomparableError("it was trained on every validation row")
    write_dataset(frame, layout, output_path)
    return output_path
