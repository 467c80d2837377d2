"""Options that `srcg train` and `srcg sweep` share."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from srcg.cli.options import merge_options
from srcg.core.errors import UserError

Dataset = Annotated[str | None, Option(help="synthetic (the default), hierarchical, wiring, rewiring or FILE.py:NAME.")]
Progressive = Annotated[bool, Option("--progressive", help="Train on the four hierarchical levels in turn.")]
Data = Annotated[str | None, Option("--data", metavar="TABLE", help="Your own CSV or parquet table.")]
Target = Annotated[list[str] | None, Option("--target", metavar="COLUMN", help="What to predict. Repeatable.")]
Test = Annotated[str | None, Option("--test", metavar="TABLE", help="Score on this instead of held-out rows.")]


def merge_graph_options(config: Path | None, overrides: list[str] | None, **options: Any) -> dict[str, Any]:
    from srcg.tasks.graph.job import read_config

    values = merge_options(read_config(config) if config else {}, overrides, **options)
    if ("file" in values) != ("target" in values):
        raise UserError("--data TABLE and --target COLUMN go together")
    return values
