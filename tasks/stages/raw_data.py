"""Users' files in data/raw/: versioning them with DVC, and keeping their copies as private as they are."""

import os
from collections.abc import Iterable
from pathlib import Path

from srcg.core.errors import UserError
from srcg.core.files import compute_copy_mode
from srcg.core.git import run_git
from srcg.core.project import find_home_project

RAW = Path("data/raw")
# DVC, MLflow and SQLite choose their own file modes, so these paths are restricted before each stage.
COPY_PATTERNS = (
    *(".dvc/cache", ".dvc/tmp", ".srcg", "mlflow.db*", "mlruns", "outputs", "reports"),
    *("data/tables", "data/thoughts", "data/embedded"),
    *("data/tables/*", "data/thoughts/*/*", "data/embedded/*/*", "outputs/*/*/*"),
)


def restrict_permissions() -> None:
    """Make existing copies of the raw files, and files that this process creates, no more readable than those."""
    project = find_home_project() or Path.cwd()
    sources = [path for path in (project / RAW).glob("[!.]*") if path.suffix != ".dvc"]
    if denied_bits := 0o777 & ~compute_copy_mode(project / RAW / "copy", sources):
        os.umask(os.umask(0o077) | denied_bits)
        (project / ".dvc/cache").mkdir(parents=True, exist_ok=True)
        for path in (path for pattern in COPY_PATTERNS for path in project.glob(pattern)):
            if path.exists() and (mode := path.stat().st_mode) & denied_bits:
                path.chmod(mode & ~denied_bits)


def list_unversioned_entries(raw_files: Iterable[Path]) -> list[Path]:
    """Return the entries of data/raw/ that hold one of `raw_files` and have no .dvc file.

    Entries are versioned one by one, because a forced checkout of a versioned directory deletes new files in it.
    """
    if _get_pointer_path(RAW).exists():  # The user versions the whole directory.
        return []
    entries: set[Path] = set()
    for path in raw_files:
        parts = path.relative_to(RAW).parts
        entries |= {RAW / parts[0]} if parts else {entry for entry in RAW.glob("[!.]*") if entry.suffix != ".dvc"}
    return sorted(entry for entry in entries if not _get_pointer_path(entry).exists())


def version_files(raw_files: Iterable[Path]) -> None:
    """`dvc add` the new entries of data/raw/. From then on DVC detects their changes."""
    RAW.mkdir(parents=True, exist_ok=True)
    if entries := list_unversioned_entries(raw_files):
        from dvc.exceptions import DvcException
        from dvc.repo import Repo

        try:
            with Repo() as repo:
                repo.add([str(entry) for entry in entries], relink=False)
        except DvcException as error:
            raise UserError(f"{RAW}: DVC cannot version it: {error}") from None
        stage_pointers(entries)


def stage_pointers(entries: Iterable[Path]) -> None:
    """`git add` the entries' .dvc files, without which an experiment's copy of the project would lack the data."""
    run_git(Path.cwd(), "--literal-pathspecs", "add", "--", *(str(_get_pointer_path(entry)) for entry in entries))


def _get_pointer_path(path: Path) -> Path:
    return path.with_name(f"{path.name}.dvc")
