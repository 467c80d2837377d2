"""`srcg schedule`."""

from contextlib import suppress
from typing import Annotated

from typer import Option

from srcg.cli.run import prepare_project
from srcg.core.errors import UserError


def schedule(
    cron: Annotated[str | None, Option(help='When to run, in local time: "0 2 * * *" is daily at 02:00.')] = None,
    interval: Annotated[int | None, Option(min=1, max=10**9, help="Seconds between runs.")] = None,
) -> None:
    """Run the pipeline on a schedule, until Ctrl-C."""
    if (cron is None) == (interval is None):
        raise UserError("pass either --cron or --interval")
    if cron is not None and cron.isdigit():
        raise UserError(f'--cron: {cron!r} is not a cron expression, such as "0 2 * * *"; did you mean --interval?')
    prepare_project()
    from srcg.flows.schedule import serve_schedule

    with suppress(KeyboardInterrupt):
        serve_schedule(str(interval) if cron is None else cron)
