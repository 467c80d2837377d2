"""`srcg verify`."""

from pathlib import Path
from typing import Annotated

from typer import Argument


def verify(path: Annotated[Path, Argument(help="A model directory, or a sweep's directory.")]) -> None:
    """Print SIVF's measures and verdicts for a trained model or a sweep."""
    from srcg.tasks.sweeps.verification import format_verification

    print(format_verification(path))
