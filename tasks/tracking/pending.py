"""Trainings that MLflow has not fully recorded, kept on disk so that any later process can record them.

`python -m srcg.tasks.tracking.pending` does so after a training process was killed.
"""

from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from srcg.core.errors import UserError
from srcg.core.files import hash_value, read_json, write_json
from srcg.core.project import get_state_directory
from srcg.tasks.tracking.origin import PROCESS_TAG, has_process_exited
from srcg.tasks.tracking.run_spec import RunSpec
from srcg.tasks.tracking.store import connect_mlflow, get_lock, get_tracking_uri, restrict_store
from srcg.tasks.training.model_directory import read_description
from srcg.tasks.training.output import EpochRecord

if TYPE_CHECKING:
    from mlflow import MlflowClient


@dataclass
class PendingRun:
    spec: RunSpec
    directory: str
    servable: bool
    data_path: str | None = None
    status: str = "RUNNING"
    error: str = ""
    history: list[EpochRecord] = field(default_factory=list)  # only if there is no model directory to read it from

    @property
    def path(self) -> Path:
        return _get_pending_directory() / f"{hash_value([self.spec.key, self.directory])}.json"

    @property
    def sources(self) -> list[Path]:
        """The files whose permissions limit those of the record, because `error` can quote a cell."""
        return [Path(self.data_path)] if self.data_path else []

    def save(self) -> None:
        write_json(self.path, asdict(self), self.sources)

    def complete(self, client: "MlflowClient") -> str | None:
        """Record the outcome and delete the file. Return the run's id if the training produced a model."""
        from srcg.tasks.tracking import results, runs

        run_id, directory = None, Path(self.directory)
        restrict_store(self.sources)
        with get_lock("run", self.spec.key):
            if _read_key(directory) == self.spec.key:
                run_id = results.record_model_directory(client, directory, self.spec, self.data_path)
                outputs = client.get_run(run_id).outputs
                if self.servable and not (outputs and outputs.model_outputs):
                    from srcg.tasks.tracking.pyfunc import log_model

                    log_model(client, run_id, directory)
            elif self.status != "FINISHED" and (run := runs.open_run(client, self.spec)).info.status != "FINISHED":
                runs.log_epochs(client, run, self.history)
                runs.set_tags(client, run.info.run_id, {"srcg.error": self.error} if self.error else {})
                client.set_terminated(run.info.run_id, "FAILED" if self.error else "KILLED", self.spec.end_time)
            self.path.unlink(missing_ok=True)
        return run_id


def complete_pending_runs(client: "MlflowClient") -> None:
    """Record each training that has ended, in the order of their starts, and close the runs of dead processes."""
    from srcg.tasks.tracking.runs import close_dead_runs

    pending_runs = []
    for path in _get_pending_directory().glob("*.json"):
        with suppress(FileNotFoundError, PermissionError):  # completed meanwhile, or private to another user
            fields = read_json(path)
            pending_runs.append(PendingRun(RunSpec(**fields.pop("spec")), **fields))
    for pending in sorted(pending_runs, key=lambda pending: pending.spec.start_time or 0):
        if pending.status != "RUNNING" or has_process_exited(pending.spec.tags[PROCESS_TAG]):
            pending.complete(client)
    close_dead_runs(client)


def _get_pending_directory() -> Path:
    return get_state_directory(f"pending/{hash_value(get_tracking_uri())}")


def _read_key(directory: Path) -> str | None:
    try:
        return read_description(directory)["key"]
    except UserError:
        return None


if __name__ == "__main__":
    with connect_mlflow() as mlflow_client:
        complete_pending_runs(mlflow_client)
