"""Link the installed package and libraries into the project, where DVC can detect an edit or an upgrade."""

import os
import shutil
from importlib.metadata import distribution
from itertools import pairwise
from pathlib import Path

from srcg.core.files import write_json
from srcg.core.source import PACKAGE_ROOT
from srcg.tasks.training.fingerprint import DISTRIBUTIONS, get_version

ENVIRONMENT = Path("data/environment")
ENCODER_DISTRIBUTIONS = ("sentence-transformers", "transformers")


def run() -> None:
    versions = {name: get_version(name) for name in (*DISTRIBUTIONS.values(), *ENCODER_DISTRIBUTIONS)}
    write_json(ENVIRONMENT / "recorded/versions.json", versions)
    directory = ENVIRONMENT.resolve()
    is_inside_project = PACKAGE_ROOT.is_relative_to(Path.cwd())
    _replace_symlink(
        directory / "srcg", os.path.relpath(PACKAGE_ROOT, directory) if is_inside_project else PACKAGE_ROOT
    )
    # dvc.yaml declares the output as current/versions.json. `current` leads to `recorded` by way of each
    # library's NAME-VERSION.dist-info, so an upgrade breaks the link, and DVC reports the output as deleted.
    metadata_directories = [_find_metadata_directory(name) for name, version in versions.items() if version]
    route = [directory, PACKAGE_ROOT, *filter(Path.is_dir, metadata_directories), directory / "recorded"]
    _replace_symlink(directory / "current", "/".join(os.path.relpath(end, start) for start, end in pairwise(route)))


def _find_metadata_directory(name: str) -> Path:
    metadata = distribution(name)
    return Path(str(metadata.locate_file(f"{name.replace('-', '_')}-{metadata.version}.dist-info"))).resolve()


def _replace_symlink(path: Path, target: Path | str) -> None:
    if path.is_dir() and not path.is_symlink():  # The project was copied by a tool that follows links.
        shutil.rmtree(path)
    path.unlink(missing_ok=True)
    path.symlink_to(target)
