"""`srcg convert`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from srcg.cli.options import Overwrite
from srcg.core.errors import UserError

Messages = Annotated[str | None, Option(metavar="FIELD", help="A chat record's list of messages.")]
Outcome = Annotated[str | None, Option(metavar="FIELD", help="A chat record's outcome: true, false, or 0 to 1.")]
Group = Annotated[str | None, Option(metavar="FIELD", help="A chat record's group, which never spans two splits.")]
Features = Annotated[str | None, Option(metavar="FIELD,...", help="A record's fields to use as inputs.")]
Inputs = Annotated[str | None, Option(metavar="FIELD,...", help="A message's fields to use as inputs.")]


def convert(
    source: Annotated[Path, Argument(metavar="FILE", help="JSON or JSON Lines, optionally gzipped, or a directory.")],
    out: Annotated[Path, Argument(metavar="OUT.parquet", help="The file to write.")],
    messages: Messages = None,
    outcome: Outcome = None,
    group: Group = None,
    features: Features = None,
    inputs: Inputs = None,
    overwrite: Overwrite = False,
) -> None:
    """Check thought tokens or chat logs and convert them to parquet."""
    from rich.console import Console
    from rich.progress import Progress

    from srcg.core.ownership import check_replaceable
    from srcg.core.validation import validate_settings
    from srcg.tasks.thoughts.convert import convert_thoughts
    from srcg.tasks.thoughts.reader import list_source_files
    from srcg.tasks.thoughts.settings import ChatSettings

    options = {"messages": messages, "outcome": outcome, "group": group, "features": features, "inputs": inputs}
    chat = validate_settings(ChatSettings, options, "")
    # This also keeps `srcg convert *.json` from writing over the second file.
    if out.suffix.lower() != ".parquet" or out.is_dir():
        raise UserError(f"{out}: the output must be a file whose name ends in .parquet")
    size = sum(file.stat().st_size for file in list_source_files(source))
    if out.exists() and not out.samefile(source):
        check_replaceable(out)
        if not overwrite:
            raise UserError(f"{out}: the file exists; pass --overwrite to replace it")
    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("Converting", total=size or None)
        token_count = convert_thoughts(source, out, lambda byte_count: bar.update(task, completed=byte_count), chat)
    print(f"Wrote {token_count:,} token{'s' * (token_count != 1)} to {out}")
