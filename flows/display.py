"""The terminal output of `srcg run`: each stage's lines, and progress bars for the pipeline and the running stages."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskID, TaskProgressColumn, TextColumn, TimeElapsedColumn


class Display:
    def __init__(self, visible: bool) -> None:
        self._console = Console(
            stderr=True, quiet=not visible, markup=False, highlight=False, emoji=False, soft_wrap=True
        )
        columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
        live = visible and sys.stderr.isatty()
        self._bars = Progress(*columns, console=self._console, transient=True, disable=not live, refresh_per_second=2)
        self._stage_bars: dict[str, TaskID] = {}

    @contextmanager
    def show_progress(self, stage_count: int) -> Iterator[None]:
        self._pipeline_bar = self._bars.add_task("pipeline", total=stage_count)
        with nullcontext() if self._bars.disable else self._bars:
            yield

    def print_message(self, text: str) -> None:
        self._console.print(text)

    def start_stage(self, name: str) -> None:
        if name not in self._stage_bars:
            self._stage_bars[name] = self._bars.add_task(name, total=None)

    def print_stage_line(self, name: str, line: str) -> None:
        if not self._bars.disable and (epoch := re.search(r": epoch (\d+)/(\d+)$", line)):
            self._bars.update(self._stage_bars[name], completed=int(epoch[1]), total=int(epoch[2]))
        else:
            self.print_message(f"{name} | {line}")

    def finish_stage(self, name: str, outcome: str | None) -> None:
        if name in self._stage_bars:
            self._bars.remove_task(self._stage_bars.pop(name))
        self._bars.advance(self._pipeline_bar)
        if outcome:
            self.print_message(f"{name}: {outcome}")
