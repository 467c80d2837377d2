"""The MLflow store: the server in MLFLOW_TRACKING_URI, or the project's mlflow.db with artifacts in mlruns/."""

import logging
import os
import sqlite3
import sys
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote, unquote

from filelock import FileLock

from srcg.core.errors import UserError, describe_error, mask_passwords
from srcg.core.files import compute_copy_mode, hash_value, make_private_directory, write_atomically
from srcg.core.project import find_home_project, find_project, get_state_directory
from srcg.tasks.tracking.view import EXPERIMENT_TAGS

if TYPE_CHECKING:
    from mlflow import MlflowClient

DATABASE, ARTIFACTS = "mlflow.db", "mlruns"
PATH_COLUMNS = {
    "experiments": ["artifact_location"],
    "runs": ["artifact_uri"],
    "logged_models": ["artifact_location"],
    "model_versions": ["source", "storage_location"],
}

# With MLflow's defaults, each call to a server that is down retries for four minutes.
os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "2")
os.environ.setdefault("MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR", "1")
os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")


def is_tracking_enabled() -> bool:
    return bool(os.environ.get("MLFLOW_TRACKING_URI") or find_project())


def get_tracking_uri() -> str:
    if uri := os.environ.get("MLFLOW_TRACKING_URI"):
        return uri
    if project := find_home_project():
        return _get_database_uri(project / DATABASE)
    raise UserError(f"{Path.cwd()}: no MLflow store: change to a project, or set MLFLOW_TRACKING_URI")


def get_lock(*name: str) -> FileLock:
    """Return a lock between this host's processes. MLflow has no atomic get-or-create."""
    return FileLock(get_state_directory("locks") / hash_value(name), is_singleton=True)


@contextmanager
def connect_mlflow() -> Iterator["MlflowClient"]:
    """Yield a client. A store error inside the block becomes a UserError without passwords."""
    from mlflow import MlflowClient, MlflowException  # deferred: the import takes seconds
    from sqlalchemy.exc import SQLAlchemyError

    uri, logger = get_tracking_uri(), logging.getLogger("mlflow")
    log_level = logger.level
    logger.setLevel(logging.CRITICAL)  # MLflow logs a traceback, with the full URI, for errors that it also raises
    try:
        if (project := find_home_project()) and uri == _get_database_uri(project / DATABASE):
            with get_lock("database"):
                _prepare_database(project)
        yield MlflowClient(uri, os.environ.get("MLFLOW_REGISTRY_URI") or uri)
    except (MlflowException, SQLAlchemyError, sqlite3.Error, OSError) as error:
        raise UserError(mask_passwords(f"MLflow at {uri}: {_describe_root_cause(error)}")) from None
    finally:
        logger.setLevel(log_level)


@contextmanager
def warn_on_error(consequence: str = "Results are on disk, and the next run completes the record") -> Iterator[None]:
    """Print a tracking error as a warning, because it must not stop training or lose a result."""
    try:
        yield
    except (UserError, OSError) as error:
        print(f"warning: {describe_error(error)}. {consequence}.", file=sys.stderr, flush=True)


def restrict_store(sources: Sequence[Path]) -> None:
    """Make the project's database and artifacts no more readable than `sources`. Permissions are never widened."""
    if (project := find_home_project()) and get_tracking_uri() == _get_database_uri(database := project / DATABASE):
        make_private_directory(project / ARTIFACTS, sources)
        current_mode, allowed_mode = database.stat().st_mode & 0o777, compute_copy_mode(database, sources)
        if current_mode & ~allowed_mode:
            database.chmod(current_mode & allowed_mode)


def get_experiment_id(client: "MlflowClient", suffix: str = "") -> str:
    """Return the id of the active experiment MLFLOW_EXPERIMENT_NAME + `suffix`, and create it if necessary."""
    name = os.environ.get("MLFLOW_EXPERIMENT_NAME", "srcg") + suffix
    with get_lock("experiment"):
        if experiment := client.get_experiment_by_name(name):
            experiment_id = experiment.experiment_id
            if experiment.lifecycle_stage == "active":
                for key in EXPERIMENT_TAGS.keys() - experiment.tags.keys():
                    client.set_experiment_tag(experiment_id, key, EXPERIMENT_TAGS[key])
                return experiment_id
            # A deleted experiment reserves its name, and only an active one can be renamed.
            client.restore_experiment(experiment_id)
            client.rename_experiment(experiment_id, f"{name} (deleted, id {experiment_id})")
            client.delete_experiment(experiment_id)
        # A database defaults to artifacts under the working directory, which may be a DVC experiment's copy.
        location = None
        if not get_tracking_uri().startswith("http") and (project := find_home_project()):
            location = _get_artifact_root(project) + hash_value(name)
        return client.create_experiment(name, location, EXPERIMENT_TAGS)


def _quote_path(path: Path) -> str:
    """MLflow and SQLAlchemy parse a local path as a URI, in which `%`, `?` and `#` are special."""
    return "".join(quote(character) if character in "%?#" else character for character in str(path))


def _get_artifact_root(project: Path) -> str:
    """Return the URI prefix of the project's artifacts."""
    root = project / ARTIFACTS
    if unquote(str(root)) != str(root):  # `load_model` decodes a path twice, so it needs one without `%XX`
        root.mkdir(exist_ok=True)
        link = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "srcg/mlruns", hash_value(str(root)))
        link.parent.mkdir(parents=True, exist_ok=True)
        with suppress(FileExistsError):
            link.symlink_to(root)
        root = link
    return f"{_quote_path(root)}/"


def _get_database_uri(database: Path) -> str:
    return f"sqlite:///{_quote_path(database)}"


def _prepare_database(project: Path) -> None:
    from mlflow import MlflowClient

    if not (project / DATABASE).exists():
        # A schema migration that is killed halfway leaves a database that never opens again.
        with write_atomically(project / DATABASE) as partial_path:
            MlflowClient(_get_database_uri(partial_path)).get_experiment("0")
    _relocate_artifacts(project / DATABASE, _get_artifact_root(project))


def _relocate_artifacts(database: Path, new_root: str) -> None:
    """Rewrite MLflow's absolute paths after a move. The default experiment's location holds the old root."""
    with closing(sqlite3.connect(database, timeout=60)) as connection, connection:
        [(location,)] = connection.execute("SELECT artifact_location FROM experiments WHERE experiment_id = 0")
        if (old_root := location.removesuffix("0")) == new_root:
            return
        for table, columns in PATH_COLUMNS.items():
            for column in columns:
                connection.execute(
                    f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1) "
                    f"WHERE substr({column}, 1, length(:old)) = :old",
                    {"old": old_root, "new": new_root},
                )


def _describe_root_cause(error: BaseException) -> str:
    while cause := error.__cause__ or error.__context__:
        error = cause
    if isinstance(error, ConnectionError | TimeoutError):
        return f"the server does not answer ({error.strerror or error})"
    return describe_error(error) if isinstance(error, OSError) else str(error).partition("\n")[0]
