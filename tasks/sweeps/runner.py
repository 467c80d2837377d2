"""Run a sweep: plan its trials, train them in batches, add their controls, and write the summary."""

import sys
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from srcg.core.errors import UserError
from srcg.tasks.graph.batching import plan_batches, prefers_gpu
from srcg.tasks.sweeps.arms import SweepConfig
from srcg.tasks.sweeps.controls import plan_controls
from srcg.tasks.sweeps.directory import has_runs, open_sweep_directory, write_summary
from srcg.tasks.sweeps.executors import Errors, Executor, WorkerKilledError, detect_gpu, format_error
from srcg.tasks.sweeps.summary import summarize_sweep
from srcg.tasks.sweeps.trials import Trial, plan_trials

Outcome = Future[str | None]  # resolves to a run's error message, or to None when it has finished
# Called once for each distinct run, before it trains. The outcome is None if the run had finished already.
TrialCallback = Callable[[Trial, Outcome | None], None]


@dataclass(frozen=True)
class SweepResult:
    summary: dict[str, Any]  # the contents of summary.json; `arms` is empty if no run finished
    failures: list[str]

    def raise_failures(self) -> None:
        if self.failures:
            raise UserError("\n  ".join([f"{len(self.failures)} run(s) failed; the others are saved:", *self.failures]))


def run_sweep(
    config: SweepConfig, executor: Executor | None = None, callback: TrialCallback = lambda trial, outcome: None
) -> SweepResult:
    """Train the runs that `config.directory` lacks, by default in this process."""
    scheduler = _BatchScheduler(executor or Executor(), callback)
    for arm in config.arms:  # invalid settings are refused before anything is written
        arm.resolve_job(0)
    with open_sweep_directory(config):
        if not has_runs(config.directory):
            scheduler.executor.start()
        trials = scheduler.run_trials(plan_trials(config))
        controls = [control for trial in trials for control in plan_controls(trial, config.draw_count)]
        summary = summarize_sweep(config, trials + scheduler.run_trials(controls))
        if summary["arms"]:
            write_summary(summary, config.directory)
    return SweepResult(summary, scheduler.failures)


class _BatchScheduler:
    def __init__(self, executor: Executor, callback: TrialCallback) -> None:
        self.executor, self._callback = executor, callback
        self.failures: list[str] = []
        self._outcomes: dict[Path, Outcome] = {}

    def run_trials(self, trials: Sequence[Trial]) -> list[Trial]:
        """Return the trials that finished. Those with the same directory share one run."""
        pending = []
        try:
            for trial in trials:
                if trial.directory not in self._outcomes:
                    outcome = self._outcomes[trial.directory] = Future()
                    if trial.is_finished():
                        outcome.set_result(None)
                        self._print_progress(trial, "cached")
                    else:
                        pending.append(trial)
                    self._callback(trial, None if outcome.done() else outcome)
            if pending:
                self._train_trials(pending)
        finally:
            for outcome in self._outcomes.values():
                outcome.cancel()  # releases a thread that waits for an interrupted run
        return [trial for trial in trials if not self._outcomes[trial.directory].result()]

    def _train_trials(self, trials: Sequence[Trial]) -> None:
        graph_trials = [trial for trial in trials if not trial.is_refnet]
        graph_settings = [trial.settings for trial in graph_trials]
        batches = [[trial] for trial in trials if trial.is_refnet]
        is_gpu_work = prefers_gpu(graph_settings) if graph_settings else trials[0].settings.device != "cpu"
        on_gpu = is_gpu_work and self.executor.call(detect_gpu)
        worker_count = self.executor.count_workers(max(trial.settings.threads for trial in trials), on_gpu)
        if graph_settings:
            indices = plan_batches(graph_settings, worker_count, on_gpu)
            batches += [[graph_trials[index] for index in batch] for batch in indices]
        if worker_count == 1:  # in this thread, where Ctrl-C can interrupt in-process training
            for batch in batches:
                self._train_batch(batch)
            return
        with ThreadPoolExecutor(worker_count) as pool:
            try:
                list(pool.map(self._train_batch, batches))
            except BaseException:
                self.executor.close()
                raise

    def _train_batch(self, batch: Sequence[Trial]) -> None:
        errors: Errors
        try:
            errors = self.executor.train_batch(batch)
        except WorkerKilledError:
            if len(batch) > 1:  # halving isolates a fatal run, and needs less memory; each run resumes
                self._train_batch(batch[: len(batch) // 2])
                self._train_batch(batch[len(batch) // 2 :])
                return
            errors = {batch[0].directory: "its process was killed, possibly for lack of memory"}
        except Exception as error:
            errors = {trial.directory: format_error(error) for trial in batch}
        for trial in batch:
            if message := errors.get(trial.directory):
                self.failures.append(f"{trial.name}: {message}")
            self._outcomes[trial.directory].set_result(message)
            self._print_progress(trial, "failed" if message else "completed")

    def _print_progress(self, trial: Trial, state: str) -> None:
        done_count = sum(outcome.done() for outcome in self._outcomes.values())
        sys.stderr.write(f"[{done_count}/{len(self._outcomes)}] {trial.name}: {state}\n")
