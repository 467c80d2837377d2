"""The sweep flow: a Prefect task and an MLflow run for each trial, while tasks/sweeps trains them."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import closing
from itertools import chain
from pathlib import Path
from queue import SimpleQueue
from tempfile import TemporaryDirectory
from threading import Lock
from typing import Any

from srcg.flows.server import use_prefect_server
from srcg.tasks.sweeps.arms import SweepConfig
from srcg.tasks.sweeps.directory import SUMMARY_CSV
from srcg.tasks.sweeps.executors import Executor
from srcg.tasks.sweeps.formatting import build_headline_table, format_summary, list_verdicts
from srcg.tasks.sweeps.runner import Outcome, SweepResult, run_sweep
from srcg.tasks.sweeps.trials import MAIN, Trial
from srcg.tasks.tracking.mirror import record_finished_run
from srcg.tasks.tracking.sweeps import log_sweep_summary, open_sweep_run

MAX_TASK_THREADS = 32  # they only wait for a result, and log it

Submission = tuple[Trial, Outcome | None]

# The sweep prints a line for each run itself. Prefect's own log is in its UI.
os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")


def run_sweep_flow(config: SweepConfig, executor: Executor) -> SweepResult:
    """Run the sweep and print its summary. Training starts first, and Prefect and MLflow load while it runs."""
    queue: SimpleQueue[Submission | None] = SimpleQueue()
    with ThreadPoolExecutor(1) as pool, closing(executor):
        training = pool.submit(run_sweep, config, executor, lambda *submission: queue.put(submission))
        training.add_done_callback(lambda _: queue.put(None))
        submissions = iter(queue.get, None)
        first_submissions = list(_take_until_pending(submissions))
        has_pending = any(outcome for _, outcome in first_submissions)
        if not has_pending:
            training.result()  # raises if the sweep was refused, before anything is tracked
        params = {"seeds": config.seed_count, "settings": [arm.values for arm in config.arms]}
        with open_sweep_run(config.directory.resolve().name, params) as parent:
            mlflow_lock = Lock()

            def record_trial(trial: Trial) -> None:
                if parent:
                    with mlflow_lock:
                        record_finished_run(trial.directory, parent, trial.name, is_control=trial.role != MAIN)

            if has_pending:
                with use_prefect_server():
                    _run_prefect_flow(chain(first_submissions, submissions), training, executor, record_trial)
            else:
                for trial, _ in first_submissions:
                    record_trial(trial)
            _report_summary(training.result().summary, config.directory, parent)
            training.result().raise_failures()
    return training.result()


def _take_until_pending(submissions: Iterator[Submission]) -> Iterator[Submission]:
    for trial, outcome in submissions:
        yield trial, outcome
        if outcome:
            return


def _run_prefect_flow(
    submissions: Iterable[Submission],
    training: Future[SweepResult],
    executor: Executor,
    record_trial: Callable[[Trial], None],
) -> None:
    from prefect import flow, task
    from prefect.artifacts import create_table_artifact
    from prefect.cache_policies import NO_CACHE
    from prefect.futures import wait
    from prefect.states import Completed, Failed, State
    from prefect.task_runners import ThreadPoolTaskRunner

    submitted: list[Submission] = []  # tasks take an index, since Prefect would inspect and copy a trial

    @task(cache_policy=NO_CACHE, persist_result=False)
    def wait_for_trial(index: int) -> State[Any]:
        trial, outcome = submitted[index]
        try:
            if outcome and (message := outcome.result()):
                return Failed(message=message)
        except CancelledError:
            return Failed(message="the sweep was stopped")
        record_trial(trial)
        return Completed() if outcome else Completed(name="Cached", message=f"already in {trial.directory}")

    @flow(name="srcg-sweep", task_runner=ThreadPoolTaskRunner(MAX_TASK_THREADS), persist_result=False)
    def sweep_flow() -> State[Any]:
        futures = []
        try:
            for index, (trial, outcome) in enumerate(submissions):
                submitted.append((trial, outcome))
                futures.append(wait_for_trial.with_options(name=trial.name).submit(index))
        except BaseException:
            executor.close()  # otherwise an interrupted flow would wait for its tasks
            raise
        wait(futures)
        result = training.result()
        if arms := result.summary["arms"]:
            header, *rows = build_headline_table(arms)
            create_table_artifact([dict(zip(header, row, strict=True)) for row in rows], "sweep-scores")
            create_table_artifact(list_verdicts(arms), "sweep-verdicts")
        return Failed(message="\n".join(result.failures)) if result.failures else Completed()

    state = sweep_flow(return_state=True)
    if not training.result().failures:
        state.result()  # raises an error of the flow itself


def _report_summary(summary: dict[str, Any], directory: Path, parent: str | None) -> None:
    if not summary["arms"]:
        return
    print(f"{format_summary(summary)}\n\nResults: {directory / SUMMARY_CSV}")
    if parent:
        from srcg.tasks.reporting.plot import write_figures

        with TemporaryDirectory() as figure_directory:
            figures = write_figures(directory, Path(figure_directory))
            log_sweep_summary(parent, directory, list_verdicts(summary["arms"]), figures, write_figures)
