"""What date expressions mean, in any language, and how they combine.

A combinator returns None when its parts do not fit together, as in "Friday of 2023".
"""

from collections.abc import Callable, Iterator
from datetime import datetime, timedelta
from typing import Literal, NamedTuple

import msgspec
from msgspec.structs import replace

from dreamfold.projections.dates import periods
from dreamfold.projections.dates.cue import Granularity, Side
from dreamfold.projections.dates.periods import Part, Period, containing, lasting, shift

Tense = Literal["past", "future"]
Bound = Literal["before", "until", "as of", "since", "after"]

OPEN_SIDE: dict[Bound | None, Side] = {
    "before": "start",
    "until": "start",
    "as of": "start",
    "since": "end",
    "after": "end",
}
NO_SUCH_DATE = (ValueError, OverflowError, LookupError)
_SIZES = ("hour", "day", "week", "month", "quarter", "season", "year", "decade")
# Enough turns to reach a 29 February, or a Friday the 13th.
_MOST_TURNS = 15
_SECOND = timedelta(seconds=1)


class When(msgspec.Struct, frozen=True):
    """A time as spoken, before it is tied to a reference.

    With no `cycle`, `at` maps the reference to the period meant. With one ("June" comes every
    year), `at` maps any moment to the occurrence in that moment's week, month or year.
    """

    at: Callable[[datetime], Period]
    unit: Granularity
    cycle: Granularity | None = None
    # The words have other meanings ("May", "2019"), so their context must vouch for them.
    weak: bool = False
    vague: bool = False
    # Said with "this": the occurrence at hand, even in a question about the past.
    current: bool = False
    ranged: bool = False
    # Its words already pick among occurrences ("Friday the 13th"), so nothing else may.
    pinned: bool = False
    bound: Bound | None = None


class Length(NamedTuple):
    """A duration such as "a month and 3 days", which may run to `slack` more of its last unit."""

    steps: tuple[tuple[int, Granularity], ...]
    slack: int = 0

    @property
    def unit(self) -> Granularity:
        return self.steps[-1][1]

    def reach(self, moment: datetime, sign: int) -> tuple[datetime, datetime]:
        """The nearest and the furthest that this length leads from `moment`."""
        for count, unit in self.steps:
            moment = shift(moment, sign * count, unit)
        return moment, shift(moment, sign * self.slack, self.unit)


def length(count: int, unit: Granularity, most: int = 0) -> Length:
    return Length(((count, unit),), max(most - count, 0))


def either(few: int, most: int, unit: Granularity) -> Length | None:
    """Two or three days."""
    return length(few, unit, most) if 0 < few < most else None


def added(first: Length, second: Length) -> Length | None:
    return Length(first.steps + second.steps) if finer(second.unit, first.unit) else None


def finer(unit: Granularity, than: Granularity) -> bool:
    return _SIZES.index(unit) < _SIZES.index(than)


# Choosing an occurrence


def resolve(when: When, now: datetime, tense: Tense | None = None) -> Period:
    """The period meant at `now`. Raises one of `NO_SUCH_DATE` if there is none."""
    if when.cycle is None:
        return when.at(now)
    if tense == "future" or (tense is None and when.cycle == "week"):
        return _seek(when, now, 1, lambda period: period.end > now)
    past = _seek(when, now, -1, lambda period: period.start <= now)
    if now < past.end or (tense == "past" and not when.current):
        return past
    if when.current:
        turn = containing(now, when.cycle)
        if past.start >= turn.start or (tense == "past" and past.end >= turn.start):
            return past
        # "This summer" is this year's, but a winter starts in one year and ends in the next.
        if tense is None and past.end <= turn.start:
            return when.at(now)
    future = _following(when, now)
    return past if now - past.end <= future.start - now else future


def _seek(when: When, now: datetime, step: int, fits: Callable[[Period], bool]) -> Period:
    for period in _occurrences(when, now, step):
        if fits(period):
            return period
    # Not a ValueError, which would make a search around this one try every turn as well.
    raise LookupError("no such date")


def _occurrences(when: When, now: datetime, step: int) -> Iterator[Period]:
    # Starts one turn back, since an occurrence may spill out of its own turn.
    for turn in range(-step, step * _MOST_TURNS, step):
        try:
            yield when.at(shift(now, turn, when.cycle or "day"))
        except ValueError:
            continue


def _previous(when: When, moment: datetime) -> Period:
    return _seek(when, moment, -1, lambda period: period.end <= moment)


def _following(when: When, moment: datetime) -> Period:
    return _seek(when, moment, 1, lambda period: period.start > moment)


# Named times


def relative(count: int, unit: Granularity) -> When:
    """The calendar unit `count` away from the present one: yesterday, next month."""
    return When(lambda now: containing(shift(now, count, unit), unit), unit)


def date(year: int, month: int, day: int) -> When:
    return When(lambda now: periods.on(now, year, month, day), "day")


def years(first: int, unit: Granularity = "year") -> When:
    return When(lambda now: lasting(periods.on(now, first, 1, 1).start, 1, unit), unit)


def months(first: int, unit: Granularity = "month") -> When:
    """The month, quarter or season that starts in month `first` of any year."""
    return When(
        lambda now: lasting(periods.on(now, now.year, first, 1).start, 1, unit), unit, "year"
    )


def month_day(month: int, day: int) -> When:
    return When(lambda now: periods.on(now, now.year, month, day), "day", "year")


def day_of_month(day: int) -> When:
    return When(lambda now: periods.on(now, now.year, now.month, day), "day", "month")


def weekday(number: int, days: int = 1) -> When:
    def at(now: datetime) -> Period:
        monday_on = shift(containing(now, "day").start, number - now.weekday(), "day")
        return lasting(monday_on, days, "day")

    return When(at, "day", "week")


def iso_week(number: int) -> When:
    def at(now: datetime) -> Period:
        monday = datetime.fromisocalendar(now.year, number, 1).replace(tzinfo=now.tzinfo)
        return lasting(monday, 1, "week")

    return When(at, "week", "year")


def unknown(*_: object) -> When:
    """Words that look like a date, but name no one time that we can tell: "every Friday"."""

    def at(now: datetime) -> Period:
        raise ValueError("no one date")

    return When(at, "day")


def weak(when: When) -> When:
    return replace(when, weak=True)


def derived(when: When, unit: Granularity, change: Callable[[Period], Period]) -> When:
    """A time worked out from each occurrence of another."""
    at = when.at
    return replace(when, at=lambda now: change(at(now)), unit=unit, weak=False)


TODAY = relative(0, "day")
WEEKEND = weekday(5, days=2)
EASTER = When(periods.easter, "day", "year")
SPRING, SUMMER, AUTUMN, WINTER = (months(first, "season") for first in (3, 6, 9, 12))
MORNING, AFTERNOON, EVENING, NIGHT = (0, 12), (12, 18), (17, 24), (18, 30)


# Last, this and next


def last(when: When) -> When | None:
    """The latest occurrence that is over."""
    return When(lambda now: _previous(when, now), when.unit) if _recurs(when) else None


def coming(when: When) -> When | None:
    """The first occurrence that has not begun."""
    return When(lambda now: _following(when, now), when.unit) if _recurs(when) else None


def this(when: When) -> When | None:
    return replace(when, current=True, weak=False) if _recurs(when) else None


def _recurs(when: When) -> bool:
    return when.cycle in ("week", "year") and not (when.current or when.ranged or when.pinned)


# Parts of a time


def within(inner: When, outer: When) -> When | None:
    """The occurrence of `inner` that falls in `outer`: June of next year."""
    if inner.cycle != outer.unit or inner.current or inner.pinned:
        return None

    def pick(period: Period) -> Period:
        first = inner.at(period.start)
        # The first week of a month may lie across two calendar weeks.
        return first if first.end > period.start else inner.at(period.end - _SECOND)

    found = derived(outer, inner.unit, pick)
    return replace(found, vague=inner.vague or outer.vague, ranged=inner.ranged or outer.ranged)


def part(which: Part, whole: When) -> When | None:
    if finer(whole.unit, "week"):
        return None
    return derived(whole, whole.unit, lambda period: periods.part(period, which))


def nth(n: int, unit: Granularity, whole: When, count: int = 1) -> When | None:
    if not finer(unit, whole.unit):
        return None
    return derived(whole, unit, lambda period: periods.nth(period, n, unit, count))


def nth_weekday(n: int, number: int, whole: When, days: int = 1) -> When | None:
    if not finer("week", whole.unit):
        return None
    return derived(whole, "day", lambda period: periods.nth_weekday(period, n, number, days))


def hours(day: When, span: tuple[int, int]) -> When | None:
    """A part of a day, such as `MORNING`."""
    if day.unit != "day":
        return None
    found = derived(day, "hour", lambda p: Period(*(p.start + timedelta(hours=h) for h in span)))
    return replace(found, weak=day.weak)


def on_weekday(number: int, day: When) -> When | None:
    """A date said with its weekday. That picks the month of "Friday the 13th", and no more."""
    if day.unit != "day" or day.cycle == "week":
        return None

    if day.cycle != "month":
        return replace(day, weak=False)
    return replace(derived(day, "day", lambda p: periods.nth_weekday(p, 1, number)), pinned=True)


def so_far(unit: Granularity) -> When:
    return When(lambda now: Period(containing(now, unit).start, TODAY.at(now).end), unit)


def rest_of(unit: Granularity) -> When:
    return When(lambda now: Period(TODAY.at(now).start, containing(now, unit).end), unit)


# Distances


def away(distance: Length, sign: int, origin: When | None = None) -> When:
    """A time `distance` before (-1) or after (1) `origin` or now, as exact as its last unit."""
    unit = distance.unit

    def reached(period: Period) -> Period:
        ends = sorted(distance.reach(period.start, sign))
        return Period(periods.around(ends[0], unit).start, periods.around(ends[1], unit).end)

    start = origin or When(lambda now: Period(now, now), unit)
    return replace(derived(start, unit, reached), vague=start.vague or distance.slack > 0)


def exactly(distance: Length, sign: int, day: When) -> When:
    """The very day that is `distance` from another: a week from Friday."""
    if distance.slack or day.unit != "day" or distance.unit == "hour":
        return away(distance, sign, day)
    return derived(day, "day", lambda p: lasting(distance.reach(p.start, sign)[0], 1, "day"))


def rolling(distance: Length, sign: int) -> When:
    """The stretch that runs back (-1) or on (1) from now, with all of today."""
    grain: Granularity = "hour" if distance.unit == "hour" else "day"

    def at(now: datetime) -> Period:
        ends = sorted((now, distance.reach(now, sign)[1]))
        return Period(containing(ends[0], grain).start, containing(ends[1], grain).end)

    return When(at, distance.unit, vague=distance.slack > 0)


def beside(distance: Length, sign: int, origin: When) -> When:
    """The stretch that ends as `origin` starts (-1), or starts as it ends (1)."""

    def stretch(period: Period) -> Period:
        edge = period.start if sign < 0 else period.end
        return Period(*sorted((edge, distance.reach(edge, sign)[1])))

    return derived(origin, distance.unit, stretch)


def starting(distance: Length, origin: When) -> When:
    return derived(origin, distance.unit, lambda p: Period(p.start, distance.reach(p.start, 1)[1]))


def nearest(when: When, sign: int, origin: When) -> When | None:
    """The occurrence just before (-1) or after (1) `origin`: the Friday before 15 July."""
    if not _recurs(when):
        return None

    def pick(period: Period) -> Period:
        return _previous(when, period.start) if sign < 0 else _following(when, period.end - _SECOND)

    return replace(derived(origin, when.unit, pick), pinned=True)


def enclosing(unit: Granularity, day: When) -> When | None:
    if day.unit != "day":
        return None
    return derived(day, unit, lambda period: containing(period.start, unit))


RECENTLY = replace(rolling(length(30, "day"), -1), vague=True)
THE_OTHER_DAY = away(length(1, "day", most=14), -1)


# Ranges


def between(first: When, second: When) -> When | None:
    """From the start of one time to the end of another; each lends what the other leaves out."""
    if first.ranged or second.ranged or first.cycle == second.unit or second.cycle == first.unit:
        return None
    leads = second.cycle is not None and not (first.cycle and finer(first.cycle, second.cycle))

    def joined(known: Period) -> Period:
        if leads:
            return _ordered(known.start, _following(second, known.start).end, second)
        start = _seek(first, known.start, -1, lambda period: period.start <= known.start).start
        return _ordered(start, known.end, first)

    unit = first.unit if finer(first.unit, second.unit) else second.unit
    if first.cycle or second.cycle:
        found = derived(first if leads else second, unit, joined)
    else:
        found = When(lambda now: Period(first.at(now).start, second.at(now).end), unit)
    doubtful = first.weak and second.weak and unit != "month"
    return replace(found, weak=doubtful, ranged=True, vague=first.vague or second.vague)


def _ordered(start: datetime, end: datetime, inferred: When) -> Period:
    # "From 20 March to 15 March" is a change of plan, not eleven months and more.
    if inferred.cycle == "year" and inferred.unit == "day" and (end - start).days > 335:
        raise ValueError("the range runs backwards")
    return Period(start, end)


def days(first: int, final: int, month: When) -> When | None:
    """A run of days in one month: 4 to 22 May."""
    if month.unit != "month" or first >= final:
        return None
    opening, closing = day_of_month(first).at, day_of_month(final).at
    return derived(month, "day", lambda p: Period(opening(p.start).start, closing(p.start).end))


def bounded(bound: Bound, when: When) -> When | None:
    return None if when.ranged else replace(when, bound=bound)


def beyond(distance: Length, sign: int, origin: When = TODAY) -> When | None:
    """Any time more than `distance` before (-1) or after (1) `origin`."""
    return bounded("after" if sign > 0 else "before", exactly(distance, sign, origin))
