"""A process that imports each library once for a whole pipeline run, and forks a worker for each stage.

The first stage starts it, and it exits with the run. A stage's own process only passes its standard streams to the
worker and exits with the worker's status, so DVC and the flow see an ordinary command. Linux only.
"""

import gc
import json
import os
import select
import signal
import socket
import struct
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from typing import Any, NoReturn

from srcg.core.files import hash_value
from srcg.core.processes import exit_with_parent, is_running

POLL_SECONDS = 0.05
STREAMS = (0, 1, 2)
PER_STAGE_VARIABLES = ("DVC_STAGE", "SHLVL", "_")


def continue_in_worker(arguments: Sequence[str], module_names: Sequence[str], parent_pid: int, key: Any) -> list[str]:
    """Hand the command line `arguments` to a worker that has `module_names` imported. Only workers return.

    Each worker returns the `arguments` of its own request. Calls share a server if their `parent_pid`, `key`,
    interpreter, working directory and environment are equal.
    """
    environment = {name: value for name, value in os.environ.items() if name not in PER_STAGE_VARIABLES}
    address = f"\0srcg-{hash_value([parent_pid, key, sys.executable, os.getcwd(), environment])}"  # noqa: PTH109
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
        try:
            listener.bind(address)
        except OSError:
            pass  # The server is already running.
        else:
            listener.listen()
            if os.fork() == 0:
                return _serve(listener, parent_pid)
    exit_with_parent(parent_pid)
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as connection:
        if connection.connect_ex(address) or _get_peer_pid(connection) is None:
            return list(arguments)  # No server is available, so this process is the worker.
        _wait_for_worker(connection, [arguments, module_names, os.environ["DVC_STAGE"]])


def _wait_for_worker(connection: socket.socket, request: list[Any]) -> NoReturn:
    status = -signal.SIGKILL.value  # if the server dies
    with suppress(ConnectionError, ValueError):
        socket.send_fds(connection, [json.dumps(request).encode()], STREAMS)
        connection.recv(16)
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # The worker has started, and gets Ctrl-C itself.
        status = int(connection.recv(16))
    sys.exit(status if status >= 0 else 128 - status)  # as a shell reports a signal


def _serve(listener: socket.socket, parent_pid: int) -> list[str]:
    """Fork a worker for each request, and return the request's arguments in that worker."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    _redirect_streams([os.open(os.devnull, os.O_RDWR) for _ in STREAMS])  # A reader of the streams waits for EOF.
    clients: dict[int, socket.socket] = {}  # by worker pid
    while is_running(parent_pid):
        _report_exits(clients)
        if not select.select([listener], [], [], POLL_SECONDS)[0]:
            continue
        connection, _ = listener.accept()
        client_pid = _get_peer_pid(connection)
        message, streams = socket.recv_fds(connection, 1 << 16, len(STREAMS))[:2] if client_pid else (b"", [])
        if not client_pid or not message:
            connection.close()
            continue
        arguments, module_names, os.environ["DVC_STAGE"] = json.loads(message)
        for module_name in module_names:
            with suppress(Exception):  # The worker imports it again, and reports the error.
                import_module(module_name)
        gc.freeze()
        if (pid := os.fork()) == 0:
            for inherited in (connection, *clients.values()):
                inherited.close()
            _redirect_streams(streams)
            signal.signal(signal.SIGINT, signal.default_int_handler)
            exit_with_parent(client_pid)
            return arguments
        clients[pid] = connection
        for stream in streams:
            os.close(stream)
        with suppress(OSError):
            connection.send(b"started")
    os._exit(0)


def _report_exits(clients: dict[int, socket.socket]) -> None:
    for pid in list(clients):
        exited_pid, wait_status = os.waitpid(pid, os.WNOHANG)
        if exited_pid:
            with clients.pop(pid) as connection, suppress(OSError):
                connection.send(b"%d" % os.waitstatus_to_exitcode(wait_status))


def _redirect_streams(descriptors: Sequence[int]) -> None:
    for stream, descriptor in zip(STREAMS, descriptors, strict=True):
        os.dup2(descriptor, stream)
        os.close(descriptor)


def _get_peer_pid(connection: socket.socket) -> int | None:
    """Return the pid at the other end of `connection`, or None if that process belongs to another user."""
    pid, user_id, _ = struct.unpack("iII", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
    return pid if user_id == os.geteuid() else None
