"""The project's Prefect server. It runs in its state directory, and stops when its last client has exited."""

import fcntl
import gc
import os
import socket
import sys
import threading
import time
from pathlib import Path

import uvicorn

SHUTDOWN_DELAY_SECONDS = 1.5  # The server stores task states shortly after it receives them.


def run_server(listener: socket.socket) -> None:
    url, credential = f"http://127.0.0.1:{listener.getsockname()[1]}", Path("credential").read_text()
    os.environ.update(
        PREFECT_HOME=str(Path.cwd()),
        PREFECT_API_URL=f"{url}/api",
        PREFECT_API_AUTH_STRING=credential,
        PREFECT_SERVER_API_AUTH_STRING=credential,
        PREFECT_SERVER_DATABASE_CONNECTION_URL="sqlite+aiosqlite:///prefect.db",  # relative, so it needs no quoting
        PREFECT_SERVER_CORS_ALLOWED_ORIGINS=url,
        PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT="false",
        PREFECT_SERVER_REGISTER_BLOCKS_ON_START="false",
    )
    if not Path("created").exists():  # A killed first start leaves an incomplete database.
        for path in Path().glob("prefect.db*"):
            path.unlink()
    from prefect.server.api.server import create_app

    server = uvicorn.Server(uvicorn.Config(create_app(final=True), log_level="warning", timeout_graceful_shutdown=2))

    def stop_when_unused() -> None:
        while not server.started:
            time.sleep(0.1)
        Path("created").touch()
        fcntl.flock(os.open("users", os.O_RDONLY), fcntl.LOCK_EX)  # held until exit, so that new clients wait
        Path("address").unlink(missing_ok=True)
        time.sleep(SHUTDOWN_DELAY_SECONDS)
        server.should_exit = True

    threading.Thread(target=stop_when_unused, daemon=True).start()
    server.run([listener])


if __name__ == "__main__":
    gc.set_threshold(50_000)  # By default, garbage collection takes a third of the start-up.
    run_server(socket.socket(fileno=int(sys.argv[1])))
    os._exit(0)  # The database is closed, and interpreter teardown would only delay the client.
