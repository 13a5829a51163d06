"""Calendar arithmetic on the speaker's wall clock. Weeks start on Monday.

A date that does not exist raises ValueError, or OverflowError beyond the calendar's ends.
"""

from datetime import UTC, datetime, timedelta
from typing import Literal, NamedTuple

from dreamfold.projections.dates.cue import Granularity

Part = Literal["early", "mid", "late", "first half", "second half"]

_DAYS = {"day": 1, "week": 7}
_MONTHS = {"month": 1, "quarter": 3, "season": 3, "year": 12, "decade": 120}

# Where each part starts and ends: in days of a week, in days of a month, in sixths of the rest.
_PARTS: dict[Part, tuple[tuple[int, int], tuple[int, int], tuple[int, int]]] = {
    "early": ((0, 3), (0, 10), (0, 2)),
    "mid": ((1, 4), (10, 20), (2, 4)),
    "late": ((3, 7), (20, 31), (4, 6)),
    "first half": ((0, 3), (0, 15), (0, 3)),
    "second half": ((3, 7), (15, 31), (3, 6)),
}


class Period(NamedTuple):
    """A half-open stretch of time."""

    start: datetime
    end: datetime


def shift(moment: datetime, count: int, unit: Granularity) -> datetime:
    """Move by whole units. A month after 31 January is the last day of February."""
    if unit in _DAYS:
        return moment + timedelta(count * _DAYS[unit])
    if unit == "hour":
        return (moment.astimezone(UTC) + timedelta(hours=count)).astimezone(moment.tzinfo)
    year, month = divmod(moment.year * 12 + moment.month - 1 + count * _MONTHS[unit], 12)
    if moment.day <= 28:
        return moment.replace(year, month + 1)
    first = moment.replace(year, month + 1, 1)
    last = shift(first, 1, "month") - timedelta(1)
    return first.replace(day=min(moment.day, last.day))


def lasting(start: datetime, count: int, unit: Granularity) -> Period:
    return Period(start, shift(start, count, unit))


def on(moment: datetime, year: int, month: int, day: int) -> Period:
    """A calendar day in the zone of `moment`."""
    start = datetime(year, month, day, tzinfo=moment.tzinfo)
    return Period(start, start + timedelta(1))


def containing(moment: datetime, unit: Granularity) -> Period:
    """The calendar day, week, month and so on that holds `moment`."""
    if unit == "hour":
        return lasting(moment.replace(minute=0, second=0, microsecond=0), 1, unit)
    if unit in _DAYS:
        day = on(moment, moment.year, moment.month, moment.day)
        return (
            day if unit == "day" else lasting(shift(day.start, -moment.weekday(), "day"), 1, unit)
        )
    months = moment.year * 12 + moment.month - 1
    year, month = divmod(months - months % _MONTHS[unit], 12)
    return lasting(datetime(year, month + 1, 1, tzinfo=moment.tzinfo), 1, unit)


def around(moment: datetime, unit: Granularity) -> Period:
    """One unit about `moment`: as `containing`, but weeks and hours are centred on it."""
    if unit == "week":
        return lasting(shift(containing(moment, "day").start, -3, "day"), 1, unit)
    if unit == "hour":
        return lasting(moment - timedelta(minutes=30), 1, unit)
    return containing(moment, unit)


def part(whole: Period, which: Part) -> Period:
    """The early, middle or late third of a period, or one of its halves."""
    days = (whole.end - whole.start).days
    of_week, of_month, sixths = _PARTS[which]
    if days >= 365:
        months = round(days / 365.25 * 12)
        return Period(*(shift(whole.start, months * n // 6, "month") for n in sixths))
    if days == 7:
        first, last = of_week
    elif 28 <= days <= 31:
        first, last = of_month
    elif days > 31 and which in ("early", "mid", "late"):
        return Period(*(shift(whole.start, round(days / 30.4 * n / 6), "month") for n in sixths))
    else:
        first, last = days * sixths[0] // 6, -(-days * sixths[1] // 6)
    return Period(shift(whole.start, first, "day"), shift(whole.start, min(last, days), "day"))


def nth(whole: Period, n: int, unit: Granularity, count: int = 1) -> Period:
    """The nth run of `count` units from a period's start; -1 is the run that ends it."""
    start = shift(whole.end, -count, unit) if n < 0 else shift(whole.start, (n - 1) * count, unit)
    return Period(_inside(whole, start), min(shift(start, count, unit), whole.end))


def nth_weekday(whole: Period, n: int, weekday: int, days: int = 1) -> Period:
    """`days` days from a period's nth such weekday (Monday is 0); -1 is its last."""
    week = nth(whole, n, "week").start
    start = shift(week, (weekday - week.weekday()) % 7, "day")
    return lasting(_inside(whole, start), days, "day")


def _inside(whole: Period, moment: datetime) -> datetime:
    if not whole.start <= moment < whole.end:
        raise ValueError("the period has no such part")
    return moment


def easter(moment: datetime) -> Period:
    """Western Easter Sunday in the year of `moment`: the Sunday after the paschal full moon."""
    century, golden = moment.year // 100, moment.year % 19
    moon = (19 * golden + 15 + century - century // 4 - (8 * century + 13) // 25) % 30
    moon -= moon == 29 or (moon == 28 and golden > 10)
    week = lasting(shift(on(moment, moment.year, 3, 22).start, moon, "day"), 1, "week")
    return nth_weekday(week, 1, 6)
