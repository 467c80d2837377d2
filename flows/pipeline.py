"""The pipeline as a Prefect flow: a named task for each DVC stage, with independent stages in parallel."""

import re
import time
from collections import deque
from collections.abc import Iterable
from contextlib import chdir
from dataclasses import dataclass, field
from pathlib import Path
from queue import SimpleQueue
from typing import Any

from joblib import cpu_count
from prefect import flow, get_run_logger, task
from prefect.artifacts import create_table_artifact
from prefect.cache_policies import NO_CACHE
from prefect.futures import PrefectFuture, wait
from prefect.states import Completed, Failed, State
from prefect.task_runners import ThreadPoolTaskRunner

from srcg.core.errors import UserError, describe_error, mask_passwords
from srcg.core.processes import ProcessGroup
from srcg.flows.display import Display
from srcg.flows.dvc_adapter import RAN, UP_TO_DATE, DvcException, InputsChangedError, StageGraph
from srcg.flows.project import open_project
from srcg.tasks.reporting.overview import list_verdicts

RETRIES = 2
EXPECTED_ERRORS = UserError, DvcException, OSError  # These fail a task with their message and no traceback.


class StageKilledError(UserError):
    """A signal ended the stage, as when memory runs out. Training resumes, so a retry may finish."""


@flow(name="srcg", persist_result=False, task_runner=ThreadPoolTaskRunner(max_workers=1024))
def pipeline(project: str = ".", jobs: int | None = None, show_progress: bool = False) -> State:
    """Bring the project's results up to date, with at most `jobs` stages at a time: by default, one for each core."""
    display = Display(show_progress)

    def log_warning(message: str) -> None:
        get_run_logger().warning("%s", message)
        display.print_message(message)

    try:
        with chdir(project), open_project(log_warning) as graph, ProcessGroup() as processes:
            with display.show_progress(len(graph.dependencies)):
                states = _run_stages(_StageRunner(graph, processes, display), jobs or cpu_count())
            graph.sort_lock_file()
            if not all(state.is_completed() for state in states.values()):
                causes = [f"stage {name}: {state.message}" for name, state in states.items() if _is_root_failure(state)]
                return Failed(message="\n".join(causes))
            if rows := list_verdicts():
                create_table_artifact(rows, "verdicts", "SIVF's verdicts")
    except EXPECTED_ERRORS as error:
        return Failed(message=describe_error(error))
    update_count = sum(state.message != UP_TO_DATE for state in states.values())
    return Completed(message=f"{update_count} of {len(states)} stages updated." if update_count else "Nothing new.")


@dataclass
class _StageRunner:
    graph: StageGraph
    processes: ProcessGroup
    display: Display
    retryable_stages: set[str] = field(default_factory=set)  # Invalid input would only fail again.

    def reproduce(self, name: str) -> State:
        start_time = time.monotonic()
        self.retryable_stages.discard(name)
        try:
            outcome = self.graph.reproduce(name, lambda command: self._run_command(name, command))
            if name == "publish" and outcome == UP_TO_DATE:  # DVC cannot detect a different or emptied MLflow store.
                self._run_command(name, "python -m srcg stage publish")
        except EXPECTED_ERRORS as error:
            if isinstance(error, StageKilledError | InputsChangedError) and not self.processes.is_stopped:
                self.display.print_stage_line(name, str(error))
                self.retryable_stages.add(name)
            return Failed(message=describe_error(error))
        return Completed(message=f"{RAN} in {time.monotonic() - start_time:.0f} s" if outcome == RAN else outcome)

    def _run_command(self, name: str, command: str) -> None:
        logger, lines = get_run_logger(), deque[str](maxlen=1000)

        def log_line(line: str) -> None:
            lines.append(mask_passwords(line))
            logger.info("%s", lines[-1])
            self.display.print_stage_line(name, lines[-1])

        logger.info("> %s", mask_passwords(command))
        self.display.start_stage(name)
        status = self.processes.run(command, {"DVC_STAGE": name, "DVC_ROOT": str(Path.cwd())}, log_line)
        if status < 0 or status > 128:  # A shell reports a signal as 128 plus its number.
            raise StageKilledError(f"killed by signal {abs(status) % 128}")
        if status:
            raise UserError(find_error_message(lines) or f"exit status {status}")


def find_error_message(lines: Iterable[str]) -> str:
    """Return srcg's last error message, or else the last traceback's exception, or else the last line."""
    output = "\n".join(lines)
    messages = re.findall(r"^error: (.*(?:\n  .*)*)", output, re.MULTILINE)
    exceptions = re.findall(r"^Traceback \(most recent call last\):\n(?: .*\n)+(.*)", output, re.MULTILINE)
    return (messages or exceptions or output.split("\n"))[-1]


def _run_stages(runner: _StageRunner, jobs: int) -> dict[str, State]:
    """Submit each stage only when a job slot is free, so that the UI shows as running only the stages that are."""
    futures: dict[str, PrefectFuture[Any]] = {}
    states: dict[str, State] = {}
    finished_names: SimpleQueue[str] = SimpleQueue()

    @task(
        cache_policy=NO_CACHE,
        persist_result=False,
        task_run_name="{name}",
        retries=RETRIES,
        retry_condition_fn=lambda task, task_run, state: task_run.name in runner.retryable_stages,
    )
    def stage(name: str) -> State:
        return runner.reproduce(name)

    try:
        while len(states) < len(runner.graph.dependencies):
            for name, upstream in runner.graph.dependencies.items():
                if name not in futures and len(futures) - len(states) < jobs and states.keys() >= set(upstream):
                    futures[name] = stage.submit(name, return_state=False, wait_for=[futures[key] for key in upstream])
                    futures[name].add_done_callback(lambda _, name=name: finished_names.put(name))  # type: ignore[misc]
            name = finished_names.get()
            futures[name].wait()
            state = states[name] = futures[name].state
            outcome = state.message if state.is_completed() else "failed" if _is_root_failure(state) else "not run"
            runner.display.finish_stage(name, None if outcome == UP_TO_DATE else outcome)
    finally:  # After Ctrl-C, the running stages restore their previous outputs while the project is still locked.
        runner.processes.stop()
        wait(list(futures.values()))
    return states


def _is_root_failure(state: State) -> bool:
    """Return True if `state` failed itself. A stage downstream of a failure stays pending."""
    return not state.is_completed() and not state.is_pending()
