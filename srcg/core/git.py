"""Git commands."""

import subprocess
from collections.abc import Sequence
from pathlib import Path

from srcg.core.errors import UserError


def run_git(directory: Path, *arguments: str) -> str | None:
    """Return the command's standard output, or None if it fails."""
    try:
        result = subprocess.run(["git", *arguments], cwd=directory, capture_output=True, text=True)
    except FileNotFoundError:
        return None
    return None if result.returncode else result.stdout.strip()


def ensure_repository(project: Path, paths: Sequence[str] = (".",)) -> None:
    """Create a repository with one commit of `paths`, which DVC's experiments need, unless one exists."""
    if (project / ".git").exists() or run_git(project, "ls-files", "dvc.yaml"):
        return
    if run_git(project, "init", "--quiet") is None:
        raise UserError(f"{project}: DVC needs a git repository, and `git init` failed here; is git installed?")
    run_git(project, "add", "--", *paths)
    has_author = run_git(project, "config", "user.email") and run_git(project, "config", "user.name")
    author = [] if has_author else ["-c", "user.name=srcg", "-c", "user.email=srcg@localhost"]
    run_git(project, *author, "commit", "--quiet", "--message", "Start the project")
