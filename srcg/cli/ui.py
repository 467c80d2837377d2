"""`srcg ui`."""

from contextlib import suppress
from typing import Annotated

from typer import Option

from srcg.cli.run import enter_project


def ui(
    prefect: Annotated[bool, Option("--prefect", help="Prefect's UI, with the flow runs and their logs.")] = False,
    port: Annotated[int, Option(min=1, max=65535, help="The port of MLflow's UI.")] = 5000,
) -> None:
    """Serve the project's records in MLflow's UI, until Ctrl-C."""
    from srcg.cli.launchers import serve_mlflow, serve_prefect

    enter_project()
    with suppress(KeyboardInterrupt):
        serve_prefect() if prefect else serve_mlflow(port)
