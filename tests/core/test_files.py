import signal
import subprocess
import sys

import pytest

from srcg.core.files import ignore_in_git, make_private_directory, write_bytes

WRITER = """
import pathlib, sys, time
from srcg.core.files import write_atomically
with write_atomically(pathlib.Path(sys.argv[1])):
    print(flush=True)
    for _ in range(6000):  # One blocking call would miss a signal that arrives just before it.
        time.sleep(0.01)
"""


@pytest.mark.parametrize("signal_number", [signal.SIGTERM, signal.SIGKILL])
def test_only_partial_files_of_dead_writers_are_removed(tmp_path, signal_number):
    command = [sys.executable, "-c", WRITER, tmp_path / "out"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as writer:
        writer.stdout.readline()
        write_bytes(tmp_path / "out", b"first")
        assert len(list(tmp_path.iterdir())) == 2
        writer.send_signal(signal_number)
        assert writer.wait() == -signal_number
    if signal_number == signal.SIGKILL:
        write_bytes(tmp_path / "out", b"second")
    assert list(tmp_path.iterdir()) == [tmp_path / "out"]


@pytest.mark.parametrize(("file_mode", "directory_mode"), [(0o600, 0o755), (0o644, 0o700)])
def test_copies_are_no_more_readable_than_their_source(tmp_path, file_mode, directory_mode):
    source = tmp_path / "raw" / "rows.csv"
    write_bytes(source, b"")
    source.chmod(file_mode)
    source.parent.chmod(directory_mode)
    write_bytes(tmp_path / "copy", b"", [source])
    make_private_directory(tmp_path / "cache", [source.parent])
    assert [(tmp_path / name).stat().st_mode & 0o777 for name in ("copy", "cache")] == [0o600, 0o700]


def test_gitignore_keeps_existing_patterns(tmp_path):
    (tmp_path / ".gitignore").write_text("notes")
    for _ in range(2):
        ignore_in_git(tmp_path)
    assert (tmp_path / ".gitignore").read_text() == "notes\n*\n"
