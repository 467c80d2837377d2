"""Child processes that exit when their parent does, even if it is killed. `wait_for_exit` is the one mechanism."""

import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import psutil

POLL_SECONDS = 0.2


def is_running(pid: int) -> bool:
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def wait_for_exit(pid: int) -> None:
    while is_running(pid):
        time.sleep(POLL_SECONDS)


def exit_with_parent(parent_pid: int) -> None:
    """Start a thread that ends this process as soon as process `parent_pid` has exited."""

    def watch_parent() -> None:
        wait_for_exit(parent_pid)
        os._exit(1)

    threading.Thread(target=watch_parent, daemon=True).start()


class ProcessGroup:
    """Arbitrary commands and their descendants, which get SIGTERM when the block or this process ends."""

    def __enter__(self) -> Self:
        self._leader = subprocess.Popen([sys.executable, "-P", __file__, str(os.getpid())], process_group=0)
        self._children: list[subprocess.Popen[str]] = []
        self._lock = threading.Lock()
        self.is_stopped = False
        return self

    def __exit__(self, *_exception: object) -> None:
        self.stop()

    def stop(self) -> None:
        with self._lock:
            if not self.is_stopped:
                self.is_stopped = True
                with suppress(ProcessLookupError):
                    os.killpg(self._leader.pid, signal.SIGTERM)
        self._leader.wait()
        for child in self._children:
            child.wait()

    def start(self, command: Sequence[str], env: Mapping[str, str], **options: Any) -> subprocess.Popen[str]:
        """Start `command`, in which `python` is this interpreter whether or not its environment is activated."""
        search_path = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", os.defpath)])
        options |= {"env": {**os.environ, "PATH": search_path, **env}, "process_group": self._leader.pid}
        with self._lock:
            if self.is_stopped:
                raise InterruptedError("the run was stopped")
            self._children.append(subprocess.Popen(command, stdin=subprocess.DEVNULL, text=True, **options))
            return self._children[-1]

    def run(self, command: str, env: Mapping[str, str], on_line: Callable[[str], None]) -> int:
        """Run a shell command, call `on_line` with each non-empty line of its output, and return its exit status."""
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "errors": "replace"}
        with self.start(["sh", "-c", command], env, **pipes) as child:
            for line in child.stdout or ():
                if line.strip():
                    on_line(line.rstrip())
        return child.returncode


if __name__ == "__main__":  # the leader of a ProcessGroup
    wait_for_exit(int(sys.argv[1]))
    os.killpg(0, signal.SIGTERM)
