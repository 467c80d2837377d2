"""Logging a model directory as an MLflow pyfunc model, for `load_model` and `mlflow models serve`."""

import shutil
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import mlflow.pyfunc
import pandas as pd
from mlflow import MlflowClient
from mlflow.entities import LoggedModelOutput, LoggedModelStatus
from mlflow.models import Model, ModelSignature, infer_signature

from srcg.core.source import copy_package
from srcg.tasks.graph.snapshots import GRAPHS
from srcg.tasks.tracking.loading import load
from srcg.tasks.tracking.registry import MODEL_ARTIFACT
from srcg.tasks.tracking.requirements import list_requirements
from srcg.tasks.training.model_directory import DESCRIPTION

# Descriptions, weights and an encoder. Other files, such as test predictions, have per-record data.
MODEL_SUFFIXES = ".json", ".safetensors", ".zip"


def log_model(client: MlflowClient, run_id: str, directory: Path) -> str:
    """Log the model in `directory` as an output of the run, and return the logged model's id."""
    model_id = client.create_logged_model(client.get_run(run_id).info.experiment_id, "model", run_id).model_id
    # MLflow's warning about integer columns applies to inputs, and here it would be about class labels.
    with TemporaryDirectory() as temporary_directory, warnings.catch_warnings(action="ignore", category=UserWarning):
        model_path = save_model(directory, Path(temporary_directory), Model(run_id=run_id, model_id=model_id))
        client.log_model_artifacts(model_id, str(model_path))
    client.finalize_logged_model(model_id, LoggedModelStatus.READY)
    client.log_outputs(run_id, [LoggedModelOutput(model_id, 0)])
    return model_id


def save_model(directory: Path, work_directory: Path, metadata: Model | None = None) -> Path:
    """Write the pyfunc model under `work_directory`, and return its path."""
    predictor = load(directory)
    example = pd.DataFrame(predictor.example())
    copy_package(work_directory / "srcg")  # srcg is on no package index, where its name might be someone else's
    (work_directory / MODEL_ARTIFACT).mkdir()
    for name in (DESCRIPTION, *predictor.description["files"]):
        if name.endswith(MODEL_SUFFIXES) or name == GRAPHS:
            shutil.copyfile(directory / name, work_directory / MODEL_ARTIFACT / name)
    mlflow.pyfunc.save_model(
        str(work_directory / "model"),
        python_model=str(Path(__file__).with_name("served.py")),
        artifacts={MODEL_ARTIFACT: str(work_directory / MODEL_ARTIFACT)},
        code_paths=[str(work_directory / "srcg")],
        signature=_infer_output_signature(predictor.predict(example)),
        input_example=example,
        pip_requirements=list_requirements(predictor.description),
        mlflow_model=metadata,
    )
    return work_directory / "model"


def _infer_output_signature(predictions: Any) -> ModelSignature:
    """Given an input schema, MLflow would cast, drop or refuse columns before srcg's own conversion reads them."""
    if not isinstance(predictions, pd.DataFrame):
        record = {name: value for name, value in predictions[0].items() if value is not None}
        predictions = pd.DataFrame([record | {"warning": ""}, record | {"warning": None}])  # an optional string
    return ModelSignature(outputs=infer_signature(predictions).inputs)
