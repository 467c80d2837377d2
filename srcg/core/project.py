"""Finding the current project: the directory whose dvc.yaml runs srcg's stages."""

import os
from pathlib import Path

from srcg.core.errors import UserError

UPGRADE_STEP = (
    "To use the installed version, run in the project: mv srcg srcg.old && mv dvc.yaml dvc.yaml.old && srcg init ."
)


def is_project(directory: Path, file_name: str = "dvc.yaml") -> bool:
    return (directory / file_name).is_file() and b"-m srcg stage" in (directory / file_name).read_bytes()


def is_legacy_project(directory: Path) -> bool:
    """Return True for a project whose dvc.yaml depends on a copy of the source, as `srcg init` used to write."""
    return is_project(directory) and b"srcg/__main__.py" in (directory / "dvc.yaml").read_bytes()


def find_project() -> Path | None:
    """Return the nearest project at or above the working directory."""
    return next(filter(is_project, (Path.cwd(), *Path.cwd().parents)), None)


def require_project() -> Path:
    if project := find_project():
        return project
    raise UserError(f"{Path.cwd()}: not inside a project; change to one, or create one with `srcg init DIR`")


def find_home_project() -> Path | None:
    """Return the project that stores the records. A queued experiment runs in a temporary copy of it."""
    project = find_project()
    return Path(os.environ["DVC_ROOT"]) if project and "DVC_ROOT" in os.environ else project


def get_state_directory(name: str) -> Path:
    """Return a directory for locks and databases: in the project's .srcg/, or else in the user's cache."""
    project = find_home_project()
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    directory = (project / ".srcg" if project else cache / "srcg") / name
    directory.mkdir(parents=True, exist_ok=True)
    return directory
