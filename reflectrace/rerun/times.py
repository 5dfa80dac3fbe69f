"""Dates and times as programs write them, and whether one is the time of a run."""

import re
from collections.abc import Iterator
from datetime import UTC, date, datetime, timedelta
from functools import lru_cache
from typing import NamedTuple

from reflectrace.core import signals


class Period(NamedTuple):
    """In seconds since 1970."""

    start: float
    end: float


_MONTHS = "January February March April May June July August September October November December".split()
_WEEKDAYS = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday".split()
_MONTH = f"(?P<month_name>{'|'.join(f'{name[:3]}(?:{name[3:]})?' for name in _MONTHS)})"
_WEEKDAY = f"(?:(?:{'|'.join(f'{name[:3]}(?:{name[3:]})?' for name in _WEEKDAYS)}),? )?"
_YEAR, _DAY = r"(?P<year>20\d\d)", r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
_CLOCK = r"(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,]\d+)?)?(?: ?(?P<half>[AaPp])[Mm]\b)?"
_ZONE = r"(?: ?(?P<zone>Z|UTC|GMT|[+-]\d\d:?\d\d))?"
_TIME = f"(?:(?:T|,? |,? at ){_CLOCK}{_ZONE})?"
# The longer of two forms that start alike comes first.
_FORMS = (
    rf"{_YEAR}-?(?P<month>\d\d)-?(?P<day>\d\d)[T_-]?(?P<hour>\d\d)-?(?P<minute>\d\d)-?(?P<second>\d\d){_ZONE}",
    rf"{_WEEKDAY}{_YEAR}[-/](?P<month>\d\d)[-/](?P<day>\d\d){_TIME}",
    rf"{_WEEKDAY}(?P<day>\d\d?)[/.](?P<month>\d\d?)[/.]{_YEAR}{_TIME}",
    rf"{_WEEKDAY}(?P<month>\d\d?)/(?P<day>\d\d?)/{_YEAR}{_TIME}",
    rf"{_WEEKDAY}{_MONTH}  ?{_DAY} {_CLOCK}{_ZONE} {_YEAR}",
    rf"{_WEEKDAY}{_MONTH} {_DAY},? {_YEAR}{_TIME}",
    rf"{_WEEKDAY}{_DAY} {_MONTH},? {_YEAR}{_TIME}",
    rf"datetime\({_YEAR}, (?P<month>\d+), (?P<day>\d+), (?P<hour>\d+), (?P<minute>\d+)(?:, (?P<second>\d+))?(?:, \d+)?",
    r"(?P<epoch>[12]\d{9})(?:\d{3}){0,3}(?:\.\d+)?",
    rf"{_YEAR}(?P<month>[01]\d)(?P<day>[0-3]\d)",
    f"{_CLOCK}{_ZONE}",
    f"(?P<weekday>{'|'.join(_WEEKDAYS)})",
)
# Any of the forms. The look-ahead rules out most places in a text at once.
PATTERN = rf"(?=[\dADFJMNOSTWd])(?<!\d)(?:{re.sub(r'[?]P<[a-z_]+>', '?:', '|'.join(_FORMS))})(?!\d)"

_DAY_S = 86_400
_EVERY_ZONE = range(-12 * 3600, 14 * 3600 + 1, 900)


def are_both_now(old: str, recorded_run: Period, new: str, this_run: Period) -> bool:
    """Whether each text gives the time of its own run, in the same form."""
    return any(
        _zones(then, recorded_run) & _zones(now, this_run)
        for form in _compiled()
        if (then := form.fullmatch(old)) and (now := form.fullmatch(new))
    )


@lru_cache(maxsize=1)
def _compiled() -> list[re.Pattern[str]]:
    return [re.compile(form) for form in _FORMS]


def _zones(found: re.Match[str], run: Period) -> set[int | str]:
    """The time zones in which the text names a moment of the run, as offsets in seconds or as "local"."""
    fields = {name: text for name, text in found.groupdict().items() if text}
    if "epoch" in fields:
        return {0} if run.start <= int(fields["epoch"]) <= run.end else set()
    local = datetime.fromtimestamp(run.end, UTC).astimezone().utcoffset() or timedelta()
    zones: dict[int | str, int] = {0: 0, "local": int(local.total_seconds())}
    if "zone" in fields:
        stated = fields["zone"].replace("UTC", "Z").replace("GMT", "Z")
        zones = {0: 0}
        with signals.suppress(ValueError):
            zones[0] = int((datetime.strptime(stated, "%z").utcoffset() or timedelta()).total_seconds())
    elif "second" in fields:
        # Anything less exact is the time of the run in some zone or other.
        zones |= {offset: offset for offset in _EVERY_ZONE}
    return {
        name
        for name, offset in zones.items()
        for period in _periods(fields, Period(run.start + offset, run.end + offset))
        if period.start <= run.end + offset and period.end >= run.start + offset
    }


def _periods(fields: dict[str, str], run: Period) -> Iterator[Period]:
    """What the fields may stand for, read as UTC. Without a date, that is on any day of the run."""
    days = range(int(run.start // _DAY_S), int(run.end // _DAY_S) + 1)
    if "weekday" in fields:
        # The first of January 1970 was a Thursday.
        yield from (_on(day, fields) for day in days if _WEEKDAYS[(day + 3) % 7] == fields["weekday"])
    elif "year" not in fields:
        yield from (_on(day, fields) for day in days)
    else:
        month = fields.get("month") or [name[:3] for name in _MONTHS].index(fields["month_name"][:3]) + 1
        with signals.suppress(ValueError):
            day = date(int(fields["year"]), int(month), int(fields["day"])) - date(1970, 1, 1)
            yield _on(day.days, fields)


def _on(day: int, fields: dict[str, str]) -> Period:
    hour, minute, second = (int(fields.get(name, 0)) for name in ("hour", "minute", "second"))
    if "half" in fields:
        hour = hour % 12 + (12 if fields["half"] in "Pp" else 0)
    start = day * _DAY_S + hour * 3600 + minute * 60 + second
    return Period(start, start + (1 if "second" in fields else 60 if "minute" in fields else _DAY_S))
