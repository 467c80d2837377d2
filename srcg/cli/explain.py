"""`srcg explain`."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def explain(
    model: Annotated[Path, Argument(help="A RefNet model directory.")],
    file: Annotated[Path, Argument(help="A thought file or chat log.")],
    step: Annotated[int | None, Option(min=1, help="Explain the forecast after this step, not after the last.")] = None,
    as_json: Annotated[bool, Option("--json", help="Print every step's effect, as JSON Lines.")] = False,
) -> None:
    """Show which steps moved each record's forecast, by removing them."""
    from srcg.tasks.refnet.explain import explain_steps, format_explanation

    for explanation in explain_steps(model, file, step):
        print(json.dumps(explanation, ensure_ascii=False) if as_json else f"{format_explanation(explanation)}\n")
