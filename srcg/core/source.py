"""The location of srcg's own source, and copies of it."""

import shutil
from pathlib import Path

PACKAGE_ROOT = Path(__file__).resolve().parents[1]
IS_CHECKOUT = (PACKAGE_ROOT / "tasks").is_symlink()
TEMPLATE = PACKAGE_ROOT.parent if IS_CHECKOUT else PACKAGE_ROOT / "template"  # holds dvc.yaml, params.yaml and so on


def copy_package(target: Path) -> None:
    """Write the package to `target` with its symlinks resolved, as it is when installed."""
    shutil.copytree(PACKAGE_ROOT, target, ignore=shutil.ignore_patterns("__pycache__", "template", ".*"))
