"""`srcg init`."""

import shlex
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def init(
    directory: Annotated[Path, Argument(help="The project's directory, new or existing.")],
    quick: Annotated[bool, Option("--quick", help="Tiny settings, for a trial run.")] = False,
) -> None:
    """Create a project: params.yaml, dvc.yaml, and the git and DVC configuration. No existing file is changed."""
    from srcg.cli.scaffold import create_project

    if existing := create_project(directory, quick):
        print(f"Existing files, left unchanged: {', '.join(existing)}", file=sys.stderr)
    print(f"The project is ready: cd {shlex.quote(str(directory))} && srcg run")
