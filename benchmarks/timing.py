"""Timing several functions in turn, so that other load on the machine affects them all alike."""

import statistics
import time
from collections.abc import Callable, Mapping


def time_interleaved(functions: Mapping[str, Callable[[], object]], rounds: int, warm_up: int = 1) -> dict[str, float]:
    """Return the median seconds of each function."""
    seconds: dict[str, list[float]] = {name: [] for name in functions}
    for _ in range(warm_up + rounds):
        for name, function in functions.items():
            start = time.perf_counter()
            function()
            seconds[name].append(time.perf_counter() - start)
    return {name: statistics.median(samples[warm_up:]) for name, samples in seconds.items()}
