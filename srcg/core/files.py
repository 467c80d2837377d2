"""Atomic writes, permissions for copies of users' data, and hashes."""

import hashlib
import itertools
import json
import os
import re
import shutil
import signal
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

_HOST_ID = hashlib.sha256(os.uname().nodename.encode()).hexdigest()[:8]
# A process id identifies a writer only on its own host. Release 0.1 wrote no host id.
_LOCAL_PARTIAL = re.compile(rf"\..+\.(?:{_HOST_ID}-\d+-)?(\d{{1,9}})\.partial")
_active_partials: set[Path] = set()
_serial_numbers = itertools.count()


@contextmanager
def write_atomically(path: Path, sources: Iterable[Path] = ()) -> Iterator[Path]:
    """Yield an empty temporary file, no more readable than `sources`, that replaces `path` if the block succeeds."""
    with reserve_partial_path(path) as partial:
        partial.touch(compute_copy_mode(path, sources) & 0o666)
        yield partial
        partial.replace(path)


@contextmanager
def reserve_partial_path(path: Path) -> Iterator[Path]:
    """Yield an unused name beside `path`. Whatever has that name is deleted on exit and on SIGTERM."""
    path.parent.mkdir(parents=True, exist_ok=True)
    _remove_stale_partials(path.parent)
    partial = path.with_name(f".{path.name[:48]}.{_HOST_ID}-{next(_serial_numbers)}-{os.getpid()}.partial")
    handles_sigterm = (
        threading.current_thread() is threading.main_thread() and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
    )
    _active_partials.add(partial)
    if handles_sigterm:
        signal.signal(signal.SIGTERM, _handle_sigterm)
    try:
        yield partial
    except OSError as error:
        if error.filename in (None, str(partial)):
            error.filename = str(path)
        raise
    finally:
        _remove_partial(partial)
        _active_partials.discard(partial)
        if handles_sigterm:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)


def _handle_sigterm(signal_number: int, _frame: object) -> None:
    for partial in list(_active_partials):
        if partial.name.endswith(f"-{os.getpid()}.partial"):  # A forked child inherits its parent's set.
            _remove_partial(partial)
    signal.signal(signal_number, signal.SIG_DFL)
    signal.raise_signal(signal_number)


def _remove_stale_partials(directory: Path) -> None:
    """Delete the partial files in `directory` whose writer process no longer exists."""
    for partial in directory.glob(".*.partial"):
        if match := _LOCAL_PARTIAL.fullmatch(partial.name):
            try:
                with suppress(PermissionError):  # The process belongs to another user.
                    os.kill(int(match[1]), 0)
            except ProcessLookupError:
                _remove_partial(partial)


def _remove_partial(partial: Path) -> None:
    shutil.rmtree(partial, ignore_errors=True)
    with suppress(OSError):
        partial.unlink()


def compute_copy_mode(destination: Path, sources: Iterable[Path]) -> int:
    """Return 0o777 without the bits of each user class that cannot read all of `sources` (files or directories)."""
    mode = 0o777
    for source in filter(Path.exists, map(Path.resolve, sources)):
        shared_parents = destination.resolve().parents
        requirements = [(path, os.R_OK) for path in (source, *source.rglob("*")) if path.exists()]
        requirements += [(parent, os.X_OK) for parent in source.parents if parent not in shared_parents]
        for path, permission in requirements:
            status = path.stat()
            if not status.st_mode & permission:
                is_group_readable = status.st_mode & permission << 3 and status.st_gid == os.getegid()
                mode &= 0o770 if is_group_readable else 0o700
    return mode


def make_private_directory(directory: Path, sources: Iterable[Path]) -> None:
    """Create `directory`, or restrict an existing one, so that it is no more readable than `sources`."""
    mode = compute_copy_mode(directory, sources)
    directory.mkdir(mode, parents=True, exist_ok=True)
    if (current_mode := directory.stat().st_mode) & 0o777 & ~mode:
        directory.chmod(current_mode & (0o7000 | mode))


def ignore_in_git(directory: Path, pattern: str = "*") -> None:
    """Add `pattern` to the .gitignore of `directory`. The default pattern ignores the whole directory."""
    path = directory / ".gitignore"
    lines = path.read_bytes().splitlines() if path.exists() else []
    if pattern.encode() not in lines:
        write_bytes(path, b"\n".join([*lines, pattern.encode(), b""]))


def write_bytes(path: Path, content: bytes, sources: Iterable[Path] = ()) -> None:
    with write_atomically(path, sources) as partial:
        partial.write_bytes(content)


def encode_json(value: Any) -> bytes:
    """Return strict JSON: an undefined score must be None, never NaN."""
    return (json.dumps(value, indent=1, ensure_ascii=False, allow_nan=False) + "\n").encode()


def write_json(path: Path, value: Any, sources: Iterable[Path] = ()) -> None:
    write_bytes(path, encode_json(value), sources)


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


def hash_value(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]
