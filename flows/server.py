"""The Prefect server that flows report to: the one in Prefect's settings, or else the project's, started on demand."""

import errno
import fcntl
import os
import secrets
import shutil
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import IO

import httpx
from filelock import FileLock

from srcg.core.errors import UserError, mask_passwords
from srcg.core.project import get_state_directory

DEFAULT_PORT = 4200
START_TIMEOUT_SECONDS = 300
MIN_FREE_BYTES = 8 << 20


@contextmanager
def use_prefect_server() -> Iterator[str]:
    """Connect flows, in this process and its children, to a server. Yield the UI's URL, with any password masked."""
    from prefect.settings import get_current_settings

    settings = get_current_settings()
    try:
        with ExitStack() as stack:
            if settings.api.url:
                _check_connection(timeout=30)
                yield mask_passwords(settings.ui_url or settings.api.url.rstrip("/").removesuffix("/api"))
            else:
                yield stack.enter_context(_connect_to_project_server()).removesuffix("/api")
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise _explain_failure(error, settings.api.url) from None


def describe_ui(url: str) -> str:
    """Return the line that gives the UI's `url` and, for the project's server, the file with its password."""
    path = get_state_directory("prefect") / "credential"
    is_project_server = path.exists() and path.read_text() == os.environ.get("PREFECT_API_AUTH_STRING")
    return f"Prefect's UI: {url}" + (f" (its password is the content of {path})" if is_project_server else "")


def _check_connection(timeout: float) -> None:
    from prefect import get_client

    try:
        with get_client(sync_client=True, httpx_settings={"timeout": timeout}) as client:
            client.hello()  # Unlike /health, this requires the credential.
    except OSError as error:
        raise UserError(f"PREFECT_API_SSL_CERT_FILE: the certificates cannot be loaded: {error}") from None


@contextmanager
def _connect_to_project_server() -> Iterator[str]:
    from prefect.settings import PREFECT_API_AUTH_STRING, PREFECT_API_URL, temporary_settings

    start_time, directory = datetime.now(UTC), get_state_directory("prefect")
    directory.chmod(0o700)
    with _share_project_server(directory) as was_started, ExitStack() as stack:
        api_url, credential = (directory / "address").read_text(), (directory / "credential").read_text()
        for name, value in {"PREFECT_API_URL": api_url, "PREFECT_API_AUTH_STRING": credential}.items():
            os.environ[name] = value
            stack.callback(os.environ.pop, name, None)
        stack.enter_context(temporary_settings({PREFECT_API_URL: api_url, PREFECT_API_AUTH_STRING: credential}))
        _check_connection(START_TIMEOUT_SECONDS)
        stack.callback(_flush_workers)
        if was_started:
            _mark_crashed_runs(start_time)
        yield api_url


@contextmanager
def _share_project_server(directory: Path) -> Iterator[bool]:
    """Keep the server running, and yield True if this call started it.

    Each client holds a shared lock on the file `users`, and the server stops when none does.
    """
    server = None
    with (directory / "users").open("a") as users_file:
        with FileLock(directory / "starting"):
            fcntl.flock(users_file, fcntl.LOCK_SH)  # waits for a server that is stopping
            with (directory / "running").open("a") as running_file:
                if not (directory / "address").exists():  # A server deletes it shortly before it exits.
                    fcntl.flock(running_file, fcntl.LOCK_EX)
                if _try_lock(running_file):
                    server = _start_server(directory, running_file.fileno())
        try:
            yield server is not None
        finally:
            with FileLock(directory / "starting"):
                is_last_client = _try_lock(users_file)
                users_file.close()
                if is_last_client:
                    with (directory / "running").open("a") as running_file:
                        fcntl.flock(running_file, fcntl.LOCK_EX)
                    if server:
                        server.wait()


def _try_lock(file: IO[str]) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _start_server(directory: Path, running_lock: int) -> subprocess.Popen[bytes]:
    """Start the server, which inherits its listening socket and the file descriptor `running_lock`."""
    if not (credential := directory / "credential").exists() or not credential.read_text():
        credential.touch(0o600)
        credential.write_text(f"srcg:{secrets.token_urlsafe(24)}")
    try:
        listener = socket.create_server(("127.0.0.1", DEFAULT_PORT))
    except OSError:
        listener = socket.create_server(("127.0.0.1", 0))
    with listener, (directory / "server.log").open("w") as log:
        (directory / "address").write_text(f"http://127.0.0.1:{listener.getsockname()[1]}/api")
        return subprocess.Popen(
            [sys.executable, "-P", Path(__file__).with_name("server_process.py"), str(listener.fileno())],
            cwd=directory,
            pass_fds=[listener.fileno(), running_lock],
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,  # After Ctrl-C it must run until the flow has reported its final state.
        )


def _explain_failure(error: Exception, configured_url: str | None) -> Exception:
    if configured_url:
        is_denied = isinstance(error, httpx.HTTPStatusError) and error.response.status_code in (401, 403)
        cause = str(error).partition("\n")[0]
        remedy = "Set PREFECT_API_AUTH_STRING or PREFECT_API_KEY" if is_denied else "Start it, or unset the setting"
        return UserError(mask_passwords(f"PREFECT_API_URL: the server at {configured_url} fails ({cause}). {remedy}."))
    directory = get_state_directory("prefect")
    if shutil.disk_usage(directory).free < MIN_FREE_BYTES:  # The server could not write its log either.
        return OSError(errno.ENOSPC, "", str(directory))
    return UserError(f"the project's Prefect server failed; its log is {directory / 'server.log'}")


def _mark_crashed_runs(server_start_time: datetime) -> None:
    """Mark as crashed each flow run that is still recorded as running from before `server_start_time`."""
    from prefect import get_client
    from prefect.client.schemas.filters import FlowRunFilter
    from prefect.states import Crashed

    criteria = {"state": {"type": {"any_": ["RUNNING", "CANCELLING"]}}, "start_time": {"before_": server_start_time}}
    with get_client(sync_client=True) as client:
        for run in client.read_flow_runs(flow_run_filter=FlowRunFilter.model_validate(criteria)):
            client.set_flow_run_state(run.id, Crashed(message="Its process was killed."), force=True)


def _flush_workers() -> None:
    """Send the logs and task states that background threads still hold, before the server stops."""
    from prefect.events.worker import EventsWorker
    from prefect.logging.handlers import APILogHandler

    APILogHandler().flush()
    EventsWorker.drain_all()
