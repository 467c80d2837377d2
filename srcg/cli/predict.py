"""`srcg predict`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from srcg.core.errors import UserError


def predict(
    model: Annotated[str, Argument(help="A model directory, or models:/NAME@champion.")],
    file: Annotated[Path, Argument(help="A table for SRCG. For RefNet a thought file, a chat log, or - for stdin.")],
    each_step: Annotated[bool, Option("--each-step", help="For RefNet: predict after every token or message.")] = False,
) -> None:
    """Print predictions: CSV for a table, JSON Lines for thoughts."""
    from srcg.tasks.tracking.loading import load

    predictor = load(model)
    if each_step and predictor.description["kind"] != "refnet":
        raise UserError(f"{model}: --each-step needs a RefNet model; a table has no steps")
    predictor.write_predictions(file, sys.stdout, **({"each_step": True} if each_step else {}))
