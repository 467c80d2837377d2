"""Serving the project's MLflow and Prefect UIs on loopback, until interrupted."""

import os
import signal
import socket
import sys
import time

from srcg.core.errors import UserError, mask_passwords
from srcg.core.paths import ALL_METRICS
from srcg.core.processes import ProcessGroup
from srcg.core.project import get_state_directory
from srcg.flows.server import describe_ui, use_prefect_server


def serve_mlflow(port: int) -> None:
    from srcg.tasks.stages.recording import record_report, record_runs
    from srcg.tasks.tracking.store import connect_mlflow, get_experiment_id, get_tracking_uri
    from srcg.tasks.tracking.view import get_run_list_route

    with connect_mlflow() as client:  # Results may have been pulled, or the project moved, since the last run.
        if list(record_runs(client)) and ALL_METRICS.is_file():
            record_report(client)
        route = get_run_list_route(get_experiment_id(client))
    if (uri := get_tracking_uri()).startswith("http"):
        print(f"MLflow's UI is on your server: {mask_passwords(uri)}")
        return
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError as error:
        raise UserError(f"port {port}: {os.strerror(error.errno or 0)}; choose another with --port") from None
    # MLflow's defaults start four web workers and a pool of job workers, which one user does not need.
    command = [sys.executable, "-m", "mlflow", "ui", "--host", "127.0.0.1", "--port", str(port), "--workers", "1"]
    # Other users can read a command line, and the URI may hold a password.
    environment = {"MLFLOW_BACKEND_STORE_URI": uri, "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    log_path = get_state_directory("mlflow") / "server.log"
    with ProcessGroup() as processes, log_path.open("w") as log:
        log_path.chmod(0o600)
        server = processes.start(command, environment, stdout=log, stderr=log)
        while server.poll() is None and not _is_listening(port):
            time.sleep(0.3)
        if server.poll() is None:
            print(f"MLflow's UI, until Ctrl-C: http://127.0.0.1:{port}/{route}", flush=True)
        if server.wait():
            raise UserError(f"MLflow's server stopped with status {server.returncode}; its log is {log_path}")


def _is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def serve_prefect() -> None:
    with use_prefect_server() as ui_url:
        print(f"Serving until Ctrl-C. {describe_ui(ui_url)}", flush=True)
        signal.pause()
