"""The time and peak memory of a command."""

import subprocess
import sys
from pathlib import Path

# Linux starts a child's peak at its parent's, so a small process stands between the benchmark and the command.
_MONITOR = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def run_srcg(arguments: list[str], directory: Path | str) -> tuple[float, float]:
    """Return the seconds and peak resident megabytes."""
    command = [sys.executable, "-c", _MONITOR, sys.executable, "-m", "srcg", *arguments]
    seconds, peak = map(float, subprocess.check_output(command, cwd=directory).split())
    return seconds, peak * (1 if sys.platform == "darwin" else 1024) / 1e6
