"""Creating a project outside the checkout. It holds configuration only: its stages run the installed package."""

import io
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from srcg.core.errors import UserError
from srcg.core.files import write_bytes
from srcg.core.git import ensure_repository, run_git
from srcg.core.project import UPGRADE_STEP, is_legacy_project, is_project
from srcg.core.source import PACKAGE_ROOT, TEMPLATE

TEMPLATE_FILES = (
    *("params.yaml", "dvc.yaml", "prefect.yaml", "prefect.toml"),
    *(".gitignore", ".dvcignore", ".dvc/config", ".dvc/.gitignore"),
)
PLACEHOLDERS = ("data/raw/.gitkeep", "mlruns/.gitkeep", "rules/.gitkeep", "reports/sivf/.gitkeep")
QUICK_SETTINGS: dict[str, dict[str, Any]] = {
    "datasets": {"inputs": 8, "train_rows": 256, "validation_rows": 32, "test_rows": 64},
    "srcg": {"epochs": 5, "samples_per_epoch": 64, "batch_size": 16, "num_nodes": 8, "node_dim": 8}
    | {"reasoning_steps": 3, "max_edges": 16},
    "synthetic_thoughts": {"sequences": 80, "max_tokens": 8, "width": 16},
    "refnet": {"epochs": 2, "d_model": 16, "heads": 2, "layers": 1, "feedforward": 16},
}


def create_project(directory: Path, quick: bool) -> list[str]:
    """Write the project files that are missing, and return the names of those that already exist."""
    _check_directory(directory)
    existing = [name for name in TEMPLATE_FILES if (directory / name).exists(follow_symlinks=False)]
    missing = [
        name for name in (*TEMPLATE_FILES, *PLACEHOLDERS) if not (directory / name).exists(follow_symlinks=False)
    ]
    for name in missing:
        write_bytes(directory / name, _render_file(name, quick).encode())
    ensure_repository(directory, missing)
    if ".gitignore" in existing:
        _exclude_from_git(directory)
    if ".dvcignore" in existing:  # DVC also reads one in each subdirectory.
        for path in (directory / "data/.dvcignore", directory / "reports/.dvcignore"):
            if not path.exists() and (directory / ".dvcignore").read_text() != _render_file(".dvcignore", quick):
                write_bytes(path, (TEMPLATE / ".dvcignore").read_bytes())
    return existing


def _check_directory(directory: Path) -> None:
    """Raise UserError if the pipeline cannot run in `directory`, or would replace a file that is there."""
    if is_legacy_project(directory):
        raise UserError(f"{directory}: this project has its own copy of srcg. {UPGRADE_STEP}")
    if (directory / "srcg").exists() and (directory / "srcg").resolve() != PACKAGE_ROOT:
        raise UserError(
            f"{directory / 'srcg'}: would shadow the installed package; rename it or choose another directory"
        )
    if is_project(directory):
        return
    if (directory / "dvc.yaml").exists():
        raise UserError(f"{directory / 'dvc.yaml'}: another pipeline is defined here; choose another directory")
    if is_project(directory, "dvc.lock"):  # srcg wrote the existing results.
        return
    for pattern in _list_output_patterns():
        for path in directory.glob(pattern):
            if not path.is_dir() or any(path.iterdir()):
                raise UserError(f"{path}: the pipeline would replace this; move it or choose another directory")


def _list_output_patterns() -> list[str]:
    stages = [stage.get("do", stage) for stage in YAML(typ="safe").load(TEMPLATE / "dvc.yaml")["stages"].values()]
    outputs = [output for stage in stages for output in (*stage["outs"], *stage.get("metrics", ()))]
    paths = [output if isinstance(output, str) else next(iter(output)) for output in outputs]
    return [*(path.replace("${key}", "*") for path in paths), "data/environment", "mlruns/here", "dvc.lock"]


def _render_file(name: str, quick: bool) -> str:
    text = "" if name in PLACEHOLDERS else (TEMPLATE / name).read_text()
    if name == "dvc.yaml":  # Only the checkout has the study.
        return text.replace(" study,", "")
    return _apply_quick_settings(text) if quick and name == "params.yaml" else text


def _apply_quick_settings(text: str) -> str:
    yaml, buffer = YAML(), io.StringIO()
    params = yaml.load(text)
    for section, settings in QUICK_SETTINGS.items():
        for entry in [params[section]] if section == "synthetic_thoughts" else params[section].values():
            for key, value in settings.items():
                if key in entry:
                    entry[key] = value
                else:  # The comment of the next section is attached to the last key.
                    entry.insert(len(entry) - 1, key, value)
    yaml.dump(params, buffer)
    return buffer.getvalue()


def _exclude_from_git(directory: Path) -> None:
    """Add srcg's patterns to .git/info/exclude, so that data stays out of git and the user's .gitignore unchanged."""
    path = directory / (run_git(directory, "rev-parse", "--git-path", "info/exclude") or ".git/info/exclude")
    patterns, content = (TEMPLATE / ".gitignore").read_bytes(), path.read_bytes() if path.exists() else b""
    if patterns not in content + (directory / ".gitignore").read_bytes():
        write_bytes(path, content + b"\n" + patterns)
