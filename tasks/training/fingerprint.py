"""The fingerprint of a module: a hash of the srcg source that it imports and of the libraries that shape its result.

Imports are read from the syntax tree, so nothing is executed. Comments, docstrings and formatting are not hashed.
"""

import ast
import sys
from collections.abc import Iterable
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

from srcg.core.files import hash_file, hash_value
from srcg.core.source import PACKAGE_ROOT

# Training calls these, but they cannot change a model. The `publish` and `sivf` stages redo their work.
EXCLUDED_MODULES = frozenset({"srcg.tasks.tracking.mirror", "srcg.tasks.graph.verdicts"})
DISTRIBUTIONS = {
    "matplotlib": "matplotlib",
    "numpy": "numpy",
    "pandas": "pandas",
    "pyarrow": "pyarrow",
    "scipy": "scipy",
    "sklearn": "scikit-learn",
    "torch": "torch",
}
RESOURCE_SUFFIXES = (".css", ".html", ".js", ".mplstyle")  # such a file counts for every module in its directory


def compute_fingerprint(module_name: str) -> str:
    return hash_value([hash_source(module_name), get_library_versions(module_name)])


@cache
def hash_source(module_name: str) -> str:
    """Hash `module_name` and the srcg modules that it imports, directly or not. Python's version has no effect."""
    paths = {path for name in _collect_imports([module_name], EXCLUDED_MODULES) if (path := _find_source(name))}
    hashes = {path: _parse_source(path)[0] for path in paths}
    for directory in {path.parent for path in paths}:
        hashes |= {path: hash_file(path) for path in directory.iterdir() if path.suffix in RESOURCE_SUFFIXES}
    return hash_value({path.relative_to(PACKAGE_ROOT).as_posix(): digest for path, digest in hashes.items()})


def get_library_versions(module_name: str) -> dict[str, str | None]:
    """Return the version of each of `DISTRIBUTIONS` that `module_name` imports, directly or not."""
    imported = {name.partition(".")[0] for name in _collect_imports([module_name], EXCLUDED_MODULES)}
    return {name: get_version(name) for package, name in DISTRIBUTIONS.items() if package in imported}


@cache
def get_version(distribution_name: str) -> str | None:
    """Return the version without a local label such as `+cpu`, so that machines can share results."""
    try:
        return version(distribution_name).partition("+")[0]
    except PackageNotFoundError:
        return None


def list_third_party_imports(*module_names: str) -> set[str]:
    """Return the top-level packages that the modules import, directly or not, inside functions too."""
    return {name.partition(".")[0] for name in _collect_imports(module_names)} - {"srcg", *sys.stdlib_module_names}


def _collect_imports(module_names: Iterable[str], excluded: frozenset[str] = frozenset()) -> set[str]:
    names, pending = set(), set(module_names)
    while pending:
        names |= pending
        paths = filter(None, map(_find_source, pending))
        pending = {name for path in paths for name in _parse_source(path)[1]} - names - excluded
    return names


@cache
def _find_source(module_name: str) -> Path | None:
    package, *parts = module_name.split(".")
    path = PACKAGE_ROOT.joinpath(*parts).with_suffix(".py")
    return path if package == "srcg" and parts and path.is_file() else None


@cache
def _parse_source(path: Path) -> tuple[str, set[str]]:
    """Return the hash of the file's syntax tree, and the dotted names that it imports at run time."""
    imports: set[str] = set()

    def serialize(node: Any) -> Any:
        if isinstance(node, list):
            return [serialize(item) for item in node if not _is_inert(item)]
        if not isinstance(node, ast.AST):
            return repr(node)
        if isinstance(node, ast.Import):
            imports.update(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            imports.update([str(node.module), *(f"{node.module}.{alias.name}" for alias in node.names)])
        # Fields that a later Python adds are empty in source that an earlier one can parse.
        fields = {name: value for name, value in ast.iter_fields(node) if value or isinstance(node, ast.Constant)}
        return [type(node).__name__, {name: serialize(value) for name, value in fields.items()}]

    return hash_value(serialize(ast.parse(path.read_bytes(), path))), imports


def _is_inert(node: Any) -> bool:
    """Return True for a docstring or an `if TYPE_CHECKING:` block."""
    if isinstance(node, ast.If):
        return getattr(node.test, "id", None) == "TYPE_CHECKING" and not node.orelse
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
