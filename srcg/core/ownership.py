"""The rule for what srcg may replace or delete: only a file whose content proves that srcg wrote it.

The proof is one of:
- an index (`model.json` or a manifest) with a valid checksum, which covers itself and the files whose hashes it lists;
- a parquet file with a metadata key that starts with `srcg.`.
"""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from srcg.core.errors import UserError
from srcg.core.files import hash_file, hash_value, read_json, write_json

MODEL_INDEX = "model.json"
MANIFEST = ".srcg-manifest.json"


def add_checksum(index: Mapping[str, Any]) -> dict[str, Any]:
    return {**index, "checksum": hash_value(index)}


def read_index(path: Path) -> dict[str, Any] | None:
    """Return the JSON object at `path` without its checksum, or None unless the checksum is valid."""
    try:
        index = read_json(path)
    except (OSError, ValueError, RecursionError):
        return None
    return index if isinstance(index, dict) and index.pop("checksum", None) == hash_value(index) else None


def is_owned(path: Path) -> bool:
    """Return True if `path` is a file that srcg wrote."""
    if not path.is_file():
        return False
    if path.name in (MODEL_INDEX, MANIFEST):
        return read_index(path) is not None
    indexes = (read_index(path.with_name(name)) or {} for name in (MODEL_INDEX, MANIFEST))
    hashes = {index.get("files", {}).get(path.name) for index in indexes} - {None}
    return (bool(hashes) and hash_file(path) in hashes) or _has_parquet_marker(path)


def check_replaceable(*paths: Path) -> None:
    """Raise UserError if one of `paths` exists and srcg did not write it. A directory is checked file by file."""
    for path in paths:
        if path.is_dir() and not path.is_symlink():
            check_replaceable(*sorted(path.iterdir()))
        elif path.exists(follow_symlinks=False) and not is_owned(path):
            raise UserError(
                f"{path}: srcg did not write this file, or it has changed since, so srcg will not replace it; "
                "move it, or choose another output path"
            )


def record_files(paths: Iterable[Path]) -> None:
    """Add files that srcg has just written, in formats without a marker, to the manifest of their directory."""
    hashes_by_manifest: dict[Path, dict[str, str]] = {}
    for path in paths:
        hashes_by_manifest.setdefault(path.with_name(MANIFEST), {})[path.name] = hash_file(path)
    for manifest, hashes in hashes_by_manifest.items():
        hashes = (read_index(manifest) or {}).get("files", {}) | hashes
        existing = {name: hashes[name] for name in sorted(hashes) if manifest.with_name(name).exists()}
        write_json(manifest, add_checksum({"files": existing}))


def _has_parquet_marker(path: Path) -> bool:
    with path.open("rb") as file:
        if file.read(4) != b"PAR1":
            return False
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        return any(key.startswith(b"srcg.") for key in pq.read_schema(path).metadata or ())
    except (pa.ArrowException, OSError):
        return False
