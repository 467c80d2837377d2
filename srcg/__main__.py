"""The entry point of `srcg` and `python -m srcg`."""

import sys

if sys.version_info < (3, 15):  # noqa: UP036 (pip checks this too, but a checkout runs without pip)
    sys.exit(f"error: srcg requires Python 3.15 or later, and {sys.executable} is {sys.version.split()[0]}")

import atexit
import gc
import os
from contextlib import suppress
from importlib import import_module

from srcg.core.errors import UserError, describe_error


def main() -> None:
    # Importing torch creates a million long-lived objects. Scanning them for cycles takes a third of the start-up.
    gc.set_threshold(50_000)
    # Results hold users' text, which the locale's encoding may be unable to represent.
    sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
    status = 1

    @atexit.register  # Registered first, so it runs after every library's exit handler.
    def skip_teardown() -> None:
        for stream in (sys.stdout, sys.stderr):
            with suppress(OSError, ValueError):
                stream.flush()
        os._exit(status)

    status = _run_command(sys.argv[1:])
    sys.exit(status)


def _run_command(arguments: list[str]) -> int:
    """Run the command and return its exit status."""
    try:
        try:
            if len(arguments) > 1 and arguments[0] == "stage":  # Stages do not need the command line's imports.
                import_module("srcg.tasks.stages.runner").run_stage(*arguments[1:])
            else:
                import_module("srcg.cli.app").app(prog_name="srcg")
        finally:
            sys.stdout.flush()
    except SystemExit as request:
        if isinstance(request.code, int | None):
            return request.code or 0
        message = str(request.code)
    except (UserError, OSError) as error:
        message = f"error: {describe_error(error)}"
    except ModuleNotFoundError as error:  # `dvc repro` runs whichever `python` comes first on PATH.
        message = f"error: {sys.executable} has no module {error.name}; activate srcg's environment"
    except KeyboardInterrupt:
        return 130
    else:
        return 0
    print(message, file=sys.stderr)
    return 1


if __name__ == "__main__":
    main()
