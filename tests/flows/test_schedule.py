import re
import signal
import time
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import psutil
import pytest

from tests.projects import TABLE, is_alive, query_prefect, wait_until, write_table

pytestmark = pytest.mark.xdist_group("services")


def test_a_schedule_retrains_only_the_model_with_new_data_and_ctrl_c_stops_it_all(project):
    project.drop_figures()
    write_table(project / TABLE, rows=300)
    with project.started("srcg", "schedule", "--interval", "5", PREFECT_API_URL="") as schedule:
        api = wait_until(lambda: re.search(r"UI: (\S+)", project.output()))[1] + "/api"
        credential = (project / ".srcg/prefect/credential").read_text()
        finished = {"state": {"type": {"any_": ["COMPLETED", "FAILED", "CRASHED"]}}}
        [run, *_] = wait_until(
            lambda: query_prefect(api, "flow_runs", credential, flow_runs=finished, sort="START_TIME_ASC")
        )
        assert run["state_type"] == "COMPLETED", project.output()
        children = psutil.Process(schedule.pid).children(recursive=True)
        schedule.send_signal(signal.SIGINT)
        assert schedule.wait(120) == 0
    wait_until(lambda: not any(map(is_alive, children)))
    assert re.findall(r"> python -m srcg stage (train.*)", project.output()) == ["train_srcg tables 'mix'"]
    assert len(project.runs("tables-mix")) == 2


@pytest.mark.parametrize("options", [[], ["--cron", "every night"]])
def test_a_bad_schedule_is_refused(built, options):
    assert built.run("srcg", "schedule", *options, ok=False).stderr.count("\n") == 1


@pytest.mark.parametrize(
    ("value", "winter_hours", "summer_hours"),
    [("EST5EDT", -5, -4), ("CET-1CEST,M3.5.0,M10.5.0/3", 1, 2), (":Asia/Tokyo", 9, 9), ("UTC0", 0, 0)],
)
def test_cron_uses_local_time_however_tz_spells_it(value, winter_hours, summer_hours):
    from srcg.flows.schedule import find_local_timezone

    try:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("TZ", value)
            time.tzset()
            zone = ZoneInfo(find_local_timezone())
    finally:
        time.tzset()
    offsets = [zone.utcoffset(datetime(datetime.now().year + 1, month, 1)) for month in (1, 7)]
    assert offsets == [timedelta(hours=winter_hours), timedelta(hours=summer_hours)]
