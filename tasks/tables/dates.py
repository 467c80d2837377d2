"""Parsing dates, timestamps and durations into seconds. A timestamp with no time zone is taken as UTC."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from typing import Literal
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa
from dateutil import parser

from srcg.tasks.tables.cells import CellError
from srcg.tasks.tables.numbers import find_missing

type DateOrder = Literal["day_first", "month_first"]

DATE_ORDERS: tuple[DateOrder, ...] = "day_first", "month_first"
SECONDS_PER_DAY = 86_400

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_DAY = r"\d{1,2}(?:st|nd|rd|th|\.)?"
_DATE_FORMS = (
    r"\d{4}[-/.] ?\d{1,2}[-/.] ?\d{1,2}",
    r"(?:19|20)\d\d(?:[01]\d[0-3]\d(?:[t_ -]\d{6}z?)?|[-/](?:0[1-9]|1[0-2])|-?w[0-5]\d(?:-?[1-7])?)",
    r"\d{4}-\d\d-\d\d[t ][012]\d",
    r"(?:0?[1-9]|1[0-2])/(?:19|20)\d\d",
    r"\d{1,2}[-/.] ?\d{1,2}[-/.] ?\d{4}|\d{1,2}[-/]\d{1,2}[-/]\d\d|\d\d\.\d\d\.\d\d",
    rf"{_DAY}[-/ ]?{_MONTH}[-/, ]*(?:\d{{4}}|\d\d)",
    rf"{_MONTH}[- ](?:{_DAY}[-, ]+)?(?:[\d:]{{8}} (?:\S+ )?)?\d{{4}}|\d{{4}}[- ]{_MONTH}[- ]{_DAY}",
)
_WEEKDAY = r"(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? "
_TIME = r"(?:t|_|,? +|,? at )\d{1,2}(?::\d\d| ?[ap]m).*"
_BASE_PATTERN = rf"(?:{_WEEKDAY})?(?:{'|'.join(_DATE_FORMS)})(?:{_TIME}|z)?"
_YEAR, _MONTH_NUMBER = r"((?:19|20)\d\d)", r"(0[1-9]|1[0-2])"
_NUMERIC_DATE = r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4})"
# Other spellings, each with the template that rewrites it to match `_BASE_PATTERN`. Both re and RE2 read the patterns.
_REWRITES = {
    r"(\d{4})[年년] ?(\d\d?)[月월] ?(\d\d?)[日일] ?(.*)": r"\1-\2-\3 \4",
    r"(\d{4})[年년] ?(\d\d?)[月월]": r"\1-\2-1",
    rf"{_YEAR}m?{_MONTH_NUMBER}": r"\1-\2-01",
    rf"{_MONTH_NUMBER}-{_YEAR}": r"\2-\1-01",
    rf"{_YEAR}([01]\d)([0-3]\d)([012]\d)([0-5]\d)([0-5]\d)": r"\1-\2-\3 \4:\5:\6",
    rf"{_YEAR}([01]\d)([0-3]\d)([012]\d)([0-5]\d)": r"\1-\2-\3 \4:\5",
    rf"{_YEAR}:(\d\d):(\d\d)( .*)": r"\1-\2-\3\4",
    rf"{_YEAR}[-/ ]({_MONTH})": r"\2 \1",
    rf"{_YEAR}/({_MONTH})/(\d\d?)( .*)?": r"\3 \2 \1\4",
    rf"({_MONTH})(?:-| ?')(\d\d)": r"1 \1 \2",
    rf"({_MONTH})[-/ ](\d\d?)(?:[-/]|, )(\d{{4}}|\d\d)": r"\2 \1 \3",
    rf"(\d\d?)/?({_MONTH})/?(\d{{4}}):(.*)": r"\1 \2 \3 \4",
    rf"{_NUMERIC_DATE}\.( .*)?": r"\1\2",
    rf"{_NUMERIC_DATE} (\d\d?)\.(\d\d)": r"\1 \2:\3",
    rf"(\d\d?:\d\d(?::\d\d)?(?: ?[ap]m)?),? {_NUMERIC_DATE}": r"\2 \1",
    **{rf"{_YEAR}[- ]?q{index + 1}|q{index + 1}[-/ ]{_YEAR}": rf"\1\2-{3 * index + 1}-1" for index in range(4)},
}
DATE_PATTERN = rf"(?i)^(?:{'|'.join([_BASE_PATTERN, *_REWRITES])})$"
DURATION_PATTERN = (
    r"^(?:(-?\d+) days?,? ?\+?)?(\d+):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?(?: ?([AaPp])[Mm])?$|^(-?\d+) days?$"
)

_DATE, _DURATION = re.compile(_BASE_PATTERN, re.IGNORECASE), re.compile(DURATION_PATTERN)
_YEAR_LAST = re.compile(rf"(?i)(?:{_WEEKDAY})?(\d{{1,2}})[-/.] ?(\d{{1,2}})[-/.] ?(\d{{4}}|\d\d)(.*)")
_ZONE_HOURS = {"WET": 0, "WEST": 1, "BST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "MSK": 3, "JST": 9}
_ZONE_HOURS |= {"EDT": -4, "EST": -5, "CDT": -5, "CST": -6, "MDT": -6, "MST": -7, "PDT": -7, "PST": -8}
_ZONE_HOURS |= {"AKDT": -8, "AKST": -9, "HST": -10, "BRT": -3, "SAST": 2, "SGT": 8, "HKT": 8, "KST": 9}
_ZONE_HOURS |= {"AWST": 8, "AEST": 10, "AEDT": 11, "NZST": 12, "NZDT": 13}
_REDUNDANT_ZONE = re.compile(r"(:\d\d(?:\.\d+)? ?(?:GMT)?(?:[-+]\d\d:?\d\d|Z))(?: ?[(\[].*| [A-Z]{3,5})$")
_IANA_ZONE = re.compile(r"(.*\d) ([A-Z][A-Za-z]+(?:/[\w+-]+)+)")


class _FixedCentury(parser.parserinfo):
    """dateutil resolves two-digit years by the current date, which would change a prediction over time."""

    def convertyear(self, year: int, century_specified: bool = False) -> int:
        return year if year >= 100 else year + (1900 if year >= 69 else 2000)


_PARSER_INFO = _FixedCentury()


def parse_date(text: str, date_order: DateOrder | None) -> float:
    """Return seconds since 1970. Raises ValueError for an invalid date, or an ambiguous one with no `date_order`."""
    text, zone = _split_time_zone(text if _DATE.fullmatch(text) else _rewrite_date(text))
    if match := _YEAR_LAST.fullmatch(text):
        day, month, year = map(int, match.groups()[:3])
        if date_order is None and day != month and max(day, month) <= 12:
            raise ValueError(
                "is ambiguous: the day or the month may come first; write dates as YYYY-MM-DD, "
                "or set `date_order` to day_first or month_first when training"
            )
        if date_order == "month_first" or (date_order is None and month > 12):
            day, month = month, day
        text = f"{_PARSER_INFO.convertyear(year):04}-{month:02}-{day:02}{match[4]}"
        if month > 12:
            raise ValueError(f"is not a valid date with date_order={date_order}")
    with suppress(ValueError):  # The fast path, for ISO 8601.
        return _to_seconds(datetime.fromisoformat(text), zone)
    try:
        # In "GMT+2", dateutil would reverse the sign as POSIX does.
        text = re.sub(r"(?:GMT|UTC)(?=[-+]\d)", "", text)
        moment = parser.parse(text, _PARSER_INFO, default=datetime(2000, 1, 1), tzinfos=_find_time_zone)
        return _to_seconds(moment, zone)
    except (ValueError, OverflowError, KeyError):
        raise ValueError("is not a valid date, or its time zone is unknown") from None


def _rewrite_date(text: str) -> str:
    for pattern, template in _REWRITES.items():
        if match := re.fullmatch(pattern, text, re.IGNORECASE):
            return match.expand(template).strip()
    raise ValueError("is not a date")


def _split_time_zone(text: str) -> tuple[str, tzinfo]:
    """Return `text` without an IANA zone or a zone name after an offset, and the zone to use if it has no offset."""
    if not (match := _IANA_ZONE.fullmatch(text)):
        return _REDUNDANT_ZONE.sub(r"\1", text), UTC
    try:
        return match[1], ZoneInfo(match[2])
    except (KeyError, OSError):
        raise ValueError("has an unknown time zone") from None


def _find_time_zone(name: str | None, offset: int | None) -> timezone | None:
    """Resolve a zone without the host's own time zone, which dateutil would consult."""
    if offset is None:
        return timezone(timedelta(hours=_ZONE_HOURS[name])) if name else None
    return timezone(timedelta(seconds=offset))


def _to_seconds(moment: datetime, default_zone: tzinfo) -> float:
    return moment.replace(tzinfo=moment.tzinfo or default_zone).timestamp()


def parse_duration(text: str) -> float:
    """Return the seconds of a duration such as "1 days 00:03:57", of a time of day, or of a plain number."""
    if re.fullmatch(r"-?\d+(\.\d+)?", text):
        return float(text)
    if re.fullmatch(r"P(-?\d+D)?T[\d.HMS]+", text):  # ISO 8601, as DataFrame.to_json writes it.
        return pd.Timedelta(text).total_seconds()
    if not (match := _DURATION.match(text)):
        raise ValueError("is not a duration or a time of day, such as 01:30:00")
    days, hours, minutes, seconds, half_day, whole_days = match.groups("0")
    hour_count = int(hours) if half_day == "0" else int(hours) % 12 + 12 * (half_day in "Pp")
    return (int(days) + int(whole_days)) * SECONDS_PER_DAY + hour_count * 3600 + int(minutes) * 60 + float(seconds)


def parse_strings(strings: pa.Array, parse: Callable[[str], float]) -> np.ndarray:
    """Apply `parse` to each string. Missing values become NaN."""
    seconds, texts = np.full(len(strings), np.nan), strings.to_pylist()
    for index in np.flatnonzero(~find_missing(strings)):
        try:
            seconds[index] = parse(" ".join(texts[index].split()))
        except ValueError as error:
            raise CellError(int(index), f"{texts[index]!r:.60} {error}") from None
    return seconds


def convert_temporal(array: pa.Array) -> np.ndarray:
    """Return the seconds of an Arrow date, timestamp, time or duration array, whatever its unit."""
    if pa.types.is_time(array.type):
        array = array.cast(pa.time64("us"), safe=False)
    else:
        array = array.cast(pa.duration("us") if pa.types.is_duration(array.type) else pa.timestamp("us"), safe=False)
    return array.cast(pa.int64()).to_numpy(zero_copy_only=False) / 1e6
