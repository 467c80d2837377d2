"""Serving the pipeline on a schedule."""

import os
import shlex
import socket
import sys
import time
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo, available_timezones

from prefect.client.schemas.schedules import CronSchedule
from prefect.schedules import Cron, Interval, Schedule
from prefect.types.entrypoint import EntrypointType
from tzlocal import get_localzone_name

from srcg.core.errors import UserError, mask_passwords
from srcg.core.files import hash_value
from srcg.core.processes import ProcessGroup
from srcg.flows.server import describe_ui, use_prefect_server

HOUR_SECONDS = 3600


def serve_schedule(expression: str) -> None:
    """Run the pipeline at `expression`, a cron expression or a number of seconds, until interrupted."""
    _parse_schedule(expression)
    # The runner is a child, so that it, its flow runs and their stages all exit with this process.
    with use_prefect_server() as ui_url, ProcessGroup() as processes:
        print(f"Serving the pipeline on its schedule until Ctrl-C. {describe_ui(ui_url)}", flush=True)
        command = f"exec {shlex.join([sys.executable, '-u', '-m', __name__, expression])}"
        if status := processes.run(command, {}, lambda line: print(mask_passwords(line), file=sys.stderr)):
            raise UserError(f"Prefect's runner stopped with status {status}; its log is above")


def find_local_timezone() -> str:
    """Return a time zone that Prefect accepts and whose UTC offsets equal local time's for the next year.

    TZ may hold a POSIX rule, such as `EST5EDT` or `CET-1CEST,M3.5.0,M10.5.0/3`, which names no such zone.
    """
    now = int(time.time())
    offsets = {
        second: time.localtime(second).tm_gmtoff for second in range(now, now + 8784 * HOUR_SECONDS, HOUR_SECONDS)
    }
    configured_names = []
    with suppress(KeyError, ValueError):
        configured_names.append(get_localzone_name())
    for name in filter(None, (*configured_names, *sorted(available_timezones()))):
        with suppress(KeyError, ValueError):
            zone = ZoneInfo(name)
            if all(datetime.fromtimestamp(key, zone).utcoffset() == timedelta(0, offsets[key]) for key in offsets):
                return str(CronSchedule(cron="0 0 * * *", timezone=name).timezone)
    raise UserError(f"TZ={os.environ.get('TZ', '')}: no time zone has these rules; set TZ to a name such as Asia/Tokyo")


def _parse_schedule(expression: str) -> Schedule:
    if expression.isdigit():
        return Interval(timedelta(seconds=int(expression)))
    timezone = find_local_timezone()
    try:
        return Cron(expression, timezone)
    except ValueError:
        raise UserError(f'--cron: {expression!r} is not a cron expression, such as "0 2 * * *"') from None


if __name__ == "__main__":
    from srcg.flows.pipeline import pipeline

    pipeline.serve(
        name=f"project-{hash_value([socket.gethostname(), str(Path.cwd())])[:8]}",  # Projects may share a server.
        description=f"The pipeline in {Path.cwd()}",
        schedule=_parse_schedule(sys.argv[1]),
        parameters={"project": str(Path.cwd())},
        limit=1,
        entrypoint_type=EntrypointType.MODULE_PATH,
        print_starting_message=False,
    )
