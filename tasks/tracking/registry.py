"""Reading MLflow's model registry."""

import re
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import unquote

from mlflow import MlflowClient
from mlflow.artifacts import download_artifacts, list_artifacts
from mlflow.entities.model_registry import ModelVersion

from srcg.core.errors import UserError
from srcg.core.files import hash_value
from srcg.core.project import get_state_directory
from srcg.core.validation import find_nearest
from srcg.tasks.tracking.store import connect_mlflow, get_lock

CHAMPION = "champion"
MODEL_ARTIFACT = "folder"  # the model directory's name inside a logged model; stored versions depend on it


def fetch_model(model_uri: str) -> Path:
    """Return the model directory of `models:/NAME@ALIAS` or `models:/NAME/VERSION`, without running its code."""
    if not (match := re.fullmatch(r"models:/([^/@]+)(?:@([^/@]+)|/(\d+|latest))", model_uri)):
        raise UserError(f"{model_uri}: expected models:/NAME@{CHAMPION} or models:/NAME/VERSION")
    name, alias, number = match.groups()
    with connect_mlflow() as client:
        if not (versions := list_versions(client, name)):
            names = {model.name for model in client.search_registered_models(max_results=1000)} - {name}
            hint = f"did you mean {find_nearest(name, names)!r}?" if names else "the pipeline has registered none yet"
            raise UserError(f"{model_uri}: the registry has no model named {name!r}; {hint}")
        if alias:
            version = find_aliased_version(client, name, alias)
        else:
            version = next((version for version in versions if number in (str(version.version), "latest")), None)
        if version is None:
            raise UserError(f"{model_uri}: {name} has no {'alias' if alias else 'version'} {alias or number}")
        if not has_artifacts(client, version):
            raise UserError(f"{model_uri}: the files of version {version.version} were deleted from the artifact store")
        return download_model_directory(client, version)


def list_versions(client: MlflowClient, name: str) -> list[ModelVersion]:
    """Return the versions of the registered model `name`, newest first."""
    if not re.fullmatch(r"[\w. -]+", name):  # it is quoted in a query
        return []
    return client.search_model_versions(f"name = '{name}'", order_by=["version_number DESC"])


def find_aliased_version(client: MlflowClient, name: str, alias: str) -> ModelVersion | None:
    number = client.get_registered_model(name).aliases.get(alias)
    return client.get_model_version(name, number) if number else None


def has_artifacts(client: MlflowClient, version: ModelVersion) -> bool:
    """Return False if the version's files were deleted. An unreachable store raises an error instead."""
    uri = _get_directory_uri(client, version)
    if uri.startswith("/"):
        return Path(unquote(uri)).is_dir()
    return bool(list_artifacts(uri, tracking_uri=client.tracking_uri))


def download_model_directory(client: MlflowClient, version: ModelVersion) -> Path:
    """Return the version's model directory: in place for a local store, and otherwise a cached download."""
    uri = _get_directory_uri(client, version)
    if uri.startswith("/"):
        return Path(unquote(uri))
    cache_directory = get_state_directory("models")
    cache_directory.chmod(0o700)  # the server's access control does not cover this copy
    directory = cache_directory / hash_value([client.tracking_uri, uri])
    with get_lock("download", uri):
        if not directory.exists():
            with TemporaryDirectory(dir=cache_directory) as temporary_directory:
                Path(download_artifacts(uri, dst_path=temporary_directory, tracking_uri=client.tracking_uri)).rename(
                    directory
                )
    return directory


def _get_directory_uri(client: MlflowClient, version: ModelVersion) -> str:
    return f"{client.get_model_version_download_uri(version.name, version.version)}/artifacts/{MODEL_ARTIFACT}"
