"""The one adapter to DVC's internals: `dvc repro` split into steps, so that several stages' commands can run at once.

DVC decides what is stale, restores from its run cache, and writes dvc.lock. Its objects are not thread-safe, so they
are used under one lock, which is released only while a command runs.
"""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any

from dvc.exceptions import DvcException as DvcException
from dvc.lock import LockError as LockError
from dvc.repo import Repo, lock_repo
from dvc.repo.reproduce import get_active_graph, plan_repro
from dvc.stage.cache import RunCacheNotFoundError
from dvc.utils.serialize import load_yaml, modify_yaml

from srcg.core.errors import UserError
from srcg.core.files import read_json
from srcg.core.ownership import check_replaceable

UP_TO_DATE, RESTORED, RAN = "up to date", "restored from the cache", "ran"

logging.getLogger("dvc").setLevel(logging.WARNING)


class InputsChangedError(UserError):
    """The result matches neither the old inputs nor the new ones, so it must not be recorded."""


class Repository:
    """The DVC repository in the working directory."""

    def __init__(self) -> None:
        self._repo = Repo()

    def close(self) -> None:
        self._repo.close()

    def lock(self) -> AbstractContextManager[None]:
        """Return DVC's repository lock. Entering it raises LockError if another process holds it."""
        return lock_repo(self._repo)

    def get_lock_holder(self) -> int | None:
        pid = Path(self._repo.lock.lockfile).read_text().strip()
        return int(pid) if pid.isdigit() else None

    def list_stage_pids(self) -> set[int]:
        """Return the DVC processes that are running a stage's command, during which they release the lock."""
        path = Path(self._repo.tmp_dir, "rwlock")
        try:
            locks = read_json(path)
        except FileNotFoundError:
            return set()
        except ValueError:
            if self._repo.lock.is_locked:  # No process is writing it, so its writer was killed. DVC would refuse it.
                path.unlink()
            return set()
        readers = (reader for path_readers in locks.get("read", {}).values() for reader in path_readers)
        return {holder["pid"] for holder in (*locks.get("write", {}).values(), *readers)}

    def add_files(self, paths: list[Path]) -> None:
        with self._repo.scm_context(quiet=True):
            self._repo.add([str(path) for path in paths], relink=False)
        self._repo._reset()  # The stage graph has new nodes.

    def load_graph(self) -> StageGraph:
        return StageGraph(self._repo)


class StageGraph:
    """The stages of dvc.yaml and the .dvc files that they depend on. Stages of another dvc.yaml never run."""

    def __init__(self, repo: Repo) -> None:
        self._repo, self._lock = repo, threading.Lock()
        graph, pipeline_stages = get_active_graph(repo.index.graph), repo.stage.collect("dvc.yaml")
        self._plan = [stage.addressing for stage in plan_repro(graph, pipeline_stages)]
        sources = [stage for stage in graph if stage.is_data_source and stage.addressing in self._plan]
        # A file that params.yaml names is known to exist. Any other may be deleted or not pulled.
        sources = [stage for stage in sources if all(output.exists for output in stage.outs)]
        self._stages = {stage.addressing: stage for stage in (*sources, *pipeline_stages)}
        self.dependencies: dict[str, list[str]] = {
            name: [upstream.addressing for upstream in graph.successors(stage) if upstream.addressing in self._stages]
            for name, stage in self._stages.items()
        }
        self._previously_locked = set(_list_locked_stages())

    def is_up_to_date(self) -> bool:
        return all(stage.frozen or not stage.changed() for stage in self._stages.values())

    def reproduce(self, name: str, run_command: Callable[[str], None]) -> str:
        """Bring one stage up to date, and return the outcome. `run_command` raises if the command fails."""
        previous = self._stages[name]  # keeps the hashes of the last successful run
        with self._lock:
            if previous.frozen or not previous.changed():
                return UP_TO_DATE
            stage = previous.reload()
            if stage.is_data_source:
                stage.run()
                stage.dump(update_pipeline=False)
                return RAN
            stage.remove_outs(ignore_remove=False, force=False)
            if self._restore(stage):
                self._record(stage)
                return RESTORED
            stage.save_deps()
        try:
            for command in stage.cmd if isinstance(stage.cmd, list) else stage.cmd.splitlines():
                run_command(command)
        except Exception:
            with self._lock, suppress(DvcException, OSError):
                for output in previous.outs:
                    if output.hash_info and not output.persist:
                        output.checkout(force=True, allow_missing=True)
            raise
        with self._lock:
            if any(dependency.status() for dependency in stage.deps):
                raise InputsChangedError("its data, settings or code changed while it ran")
            self._record(stage)
        return RAN

    def sort_lock_file(self) -> None:
        """Put the new entries of dvc.lock, added as their stages finished, in the order that `dvc repro` gives."""
        names = _list_locked_stages()
        ordered = sorted(names, key=lambda name: -1 if name in self._previously_locked else self._plan.index(name))
        if names != ordered:
            with modify_yaml("dvc.lock") as lock:
                lock["stages"] = {name: lock["stages"][name] for name in ordered}

    def _restore(self, stage: Any) -> bool:
        """Check out the outputs from the run cache, unless it has none or that would delete a user's file."""
        try:
            check_replaceable(*(Path(output.fs_path) for output in stage.outs if output.persist))
            with _enable_run_cache(stage):
                self._repo.stage_cache.restore(stage)
        except UserError, RunCacheNotFoundError:
            return False
        return True

    def _record(self, stage: Any) -> None:
        with self._repo.scm_context(quiet=True):
            with _enable_run_cache(stage):
                stage.save(run_cache=all(output.use_cache for output in stage.outs))
            stage.commit()
            stage.dump(update_pipeline=False)


@contextmanager
def _enable_run_cache(stage: Any) -> Iterator[None]:
    """Clear `persist`, for which DVC skips its run cache: a model directory persists only to protect users' files."""
    is_training = stage.name.startswith("train_")
    outputs = [output for output in stage.outs if output.persist and is_training]
    try:
        for output in outputs:
            output.persist = False
        yield
    finally:
        for output in outputs:
            output.persist = True


def _list_locked_stages() -> list[str]:
    return list(load_yaml("dvc.lock").get("stages", {})) if Path("dvc.lock").exists() else []
