"""Record each result as an MLflow run, register its model, and judge it against the champion."""

import shutil
from pathlib import Path

from srcg.core.errors import UserError
from srcg.core.files import write_bytes
from srcg.core.paths import TRAIN, get_model_directory, get_thoughts_directory, get_training_data_path
from srcg.tasks.stages.recording import record_report, record_runs
from srcg.tasks.tracking.comparison import Challenger
from srcg.tasks.tracking.promotion import register_model
from srcg.tasks.tracking.store import connect_mlflow

RECEIPTS_LINK, RECEIPTS = Path("mlruns/here"), Path("mlruns/receipts")


def run() -> None:
    try:
        with connect_mlflow() as client:
            for section, name, run_id in record_runs(client):
                directory, data_path = get_model_directory(section, name), get_training_data_path(section, name)
                text_path = get_thoughts_directory(name, embedded=False) / TRAIN if section == "thoughts" else None
                challenger = Challenger(run_id, directory, data_path, text_path)
                if message := register_model(client, f"{section}-{name}", challenger):
                    print(f"models:/{section}-{name}: {message}", flush=True)
            record_report(client)
    except UserError as error:
        raise UserError(f"{error}. The results are safe in outputs/, and the next run completes the record.") from None
    # An absolute link breaks when the project moves. This stage then runs again, and corrects MLflow's paths.
    write_bytes(RECEIPTS / "published", b"MLflow has the results that dvc.lock names.\n")
    if RECEIPTS_LINK.is_symlink():
        RECEIPTS_LINK.unlink()
    elif RECEIPTS_LINK.exists():  # copied by a tool that follows links
        shutil.rmtree(RECEIPTS_LINK)
    RECEIPTS_LINK.symlink_to(RECEIPTS.resolve())
