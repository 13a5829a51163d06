"""English words for times, and the phrases that they make.

A TIME may be part of a longer phrase, and a WHOLE may not.
"""

from dreamfold.projections.dates import meanings as m
from dreamfold.projections.dates.cue import Granularity
from dreamfold.projections.dates.grammar import Rule, lexicon, same
from dreamfold.projections.dates.meanings import Length, When, weak


def _numbered(words: str, first: int = 1, step: int = 1) -> dict[str, int]:
    return {entry: first + step * index for index, entry in enumerate(words.split(","))}


_MONTHS = _numbered(
    "january jan, february feb, march mar, april apr, may, june jun, july jul, august aug,"
    "september sep sept, october oct, november nov, december dec"
)
_WEEKDAYS = _numbered("monday, tuesday, wednesday, thursday, friday, saturday, sunday", 0)
_SHORT_WEEKDAYS = _numbered("mon, tue tues, wed weds, thu thur thurs, fri, sat, sun", 0)
_ONE = {unit: unit for unit in ("hour", "day", "week", "month", "quarter", "year", "decade")} | {
    "hr": "hour",
    "wk workweek": "week",
    "mo": "month",
    "yr": "year",
}
_MANY = {f"{word}s": unit for words, unit in _ONE.items() for word in words.split()}
_CHRISTMAS, _NEW_YEAR = m.month_day(12, 25), m.month_day(1, 1)

# Every phrase holds one of these words, or a year or a date in figures.
KEYWORDS = lexicon(
    {
        "MONTH": _MONTHS,
        "WEEKDAY": _WEEKDAYS | _SHORT_WEEKDAYS,
        "UNIT": _ONE,
        "UNITS": _MANY,
        "FORTNIGHT": {"fortnight": m.length(2, "week")},
        "WEEKEND": {"weekend wknd": m.WEEKEND},
        "weekends": {"weekends": None},
        "SEASON": {
            "spring": m.SPRING,
            "summer": m.SUMMER,
            "autumn fall": m.AUTUMN,
            "winter": m.WINTER,
        },
        "HOURS": {
            "morning": m.MORNING,
            "afternoon": m.AFTERNOON,
            "evening": m.EVENING,
            "night nite": m.NIGHT,
        },
        "FEAST": {
            "christmas xmas": _CHRISTMAS,
            "halloween": m.month_day(10, 31),
            "easter": m.EASTER,
        },
        "DECADE": _numbered("fifties, sixties, seventies, eighties, nineties", 1950, 10),
        "TIME": {
            "today": m.TODAY,
            "yesterday yday": m.relative(-1, "day"),
            "tomorrow tmrw tmr tomorow tommorow tommorrow": m.relative(1, "day"),
            "tonight tonite": m.hours(m.TODAY, m.NIGHT),
            "recently lately": m.RECENTLY,
            "ytd": m.so_far("year"),
            **{words: m.weekday(number) for words, number in _WEEKDAYS.items()},
            **{words: weak(m.weekday(number)) for words, number in _SHORT_WEEKDAYS.items()},
            **{words: weak(m.months(number)) for words, number in _MONTHS.items()},
        },
    }
)

HELPERS = lexicon(
    {
        "COUNT": _numbered(
            "one, two, three, four, five, six, seven, eight, nine, ten, eleven, twelve, thirteen,"
            "fourteen, fifteen, sixteen, seventeen, eighteen, nineteen"
        ),
        "TENS": _numbered("twenty, thirty, forty, fifty, sixty, seventy, eighty, ninety", 20, 10),
        "NTH": {"thirtieth": 30}
        | _numbered(
            "first, second, third, fourth, fifth, sixth, seventh, eighth, ninth, tenth, eleventh,"
            "twelfth, thirteenth, fourteenth, fifteenth, sixteenth, seventeenth, eighteenth,"
            "nineteenth, twentieth"
        ),
        "FINAL": {"last final": -1},
        "SOME": {"couple": (2, 3), "few": (2, 6), "several some": (3, 9)},
        "STEP": {"last previous prev": -1, "this current": 0, "next coming upcoming": 1},
        "WAY": {"last past previous": -1, "next coming upcoming": 1},
        "SIDE": {"before": -1, "after following": 1},
        "PART": {"early": "early", "mid": "mid", "late": "late"},
        "END": {"beginning start": "early", "middle mid": "mid", "end": "late"},
        "BOUND": {
            "before": "before",
            "until till til by": "until",
            "since starting": "since",
            "after": "after",
        },
        "thru": {"to until till til through thru - ~": None},
    }
)


def _spanning(first: When, second: When) -> When | None:
    # A lone weak end is more often something else: "moved the party from Friday to April".
    if first.weak != second.weak and first.unit != second.unit and first.cycle and second.cycle:
        return None
    return m.between(first, second)


def _inner_first(inner: When, outer: When) -> When | None:
    found = m.within(inner, outer)
    # "June 2023" is sure, but not "I met June last year".
    return weak(found) if found and inner.weak and not outer.weak else found


def _outer_first(outer: When, inner: When) -> When | None:
    return m.within(inner, outer) if outer.weak or not inner.weak else None


def _stepped(step: int, unit: Granularity) -> When | None:
    return None if m.finer(unit, "week") else m.relative(step, unit)


def _month_of(month: int, year: int) -> When | None:
    return m.within(m.months(month), m.years(year))


def _some(sign: int, unit: Granularity) -> When:
    return m.rolling(m.length(2, unit, 4), sign)


def _past(unit: Granularity) -> When:
    return m.rolling(m.length(1, unit), -1)


def _weekends_ago(count: int) -> When | None:
    return m.within(m.WEEKEND, m.relative(-count, "week"))


def _next(when: When) -> When | None:
    return m.within(when, m.relative(1, "week")) or m.coming(when)


def _day_in(day: int, month: When) -> When | None:
    return m.within(m.day_of_month(day), month)


def _run_of(n: int, run: Length, whole: When) -> When | None:
    return m.nth(n, run.unit, whole, run.steps[0][0]) if abs(n) == 1 else None


def _half(n: int, whole: When) -> When | None:
    return m.part("first half" if n == 1 else "second half", whole) if n <= 2 else None


def _and_a_half(count: int, unit: Granularity) -> Length | None:
    return m.length(count * 12 + 6, "month") if unit == "year" else m.length(count, unit, count + 1)


def _weekend_of(day: When) -> When | None:
    week = m.enclosing("week", day)
    return week and m.within(m.WEEKEND, week)


RULES: list[Rule] = [
    # Numbers and lengths
    ("COUNT", "TENS", same),
    ("COUNT", "TENS -? COUNT", lambda tens, ones: tens + ones if ones < 10 else None),
    ("NTH", "TENS -? NTH", lambda tens, ones: tens + ones if ones < 10 else None),
    ("LENGTH", "COUNT UNIT|UNITS", m.length),
    ("LENGTH", "a|an UNIT", lambda unit: m.length(1, unit)),
    ("LENGTH", "a? FORTNIGHT", same),
    ("LENGTH", "a? SOME of? UNITS", lambda some, unit: m.length(some[0], unit, some[1])),
    ("LENGTH", "COUNT or|to|- COUNT UNITS", m.either),
    ("LENGTH", "a UNIT or two|so", lambda unit: m.length(1, unit, 2)),
    ("LENGTH", "half a year", lambda: m.length(6, "month")),
    ("LENGTH", "a UNIT and a half", lambda unit: _and_a_half(1, unit)),
    ("LENGTH", "COUNT and a half UNITS", _and_a_half),
    ("LENGTH", "LENGTH and|,? LENGTH", m.added),
    ("YEAR", "nineteen COUNT", lambda count: 1900 + count if 20 <= count < 100 else None),
    ("YEAR", "twenty COUNT", lambda count: 2000 + count if 10 <= count < 100 else None),
    ("YEAR", "two thousand and? COUNT", lambda count: 2000 + count if count < 100 else None),
    # Calendar dates
    ("TIME", "MONTH .|-|/? DAY", m.month_day),
    ("TIME", "MONTH .? the? NTH", m.month_day),
    ("TIME", "the? DAY of|-|/? MONTH", lambda day, month: m.month_day(month, day)),
    ("TIME", "the? NTH of MONTH", lambda day, month: m.month_day(month, day)),
    ("TIME", "DAY . MONTH .? YEAR", lambda day, month, year: m.date(year, month, day)),
    ("TIME", "MONTH DAY clock YEAR", lambda month, day, year: m.date(year, month, day)),
    ("TIME", "DAY - MONTH - YY", lambda day, month, year: m.date(year, month, day)),
    ("TIME", "the? NTH of TIME", _day_in),
    ("TIME", "the ORDINAL", lambda day: weak(m.day_of_month(day))),
    ("TIME", "YEAR", lambda year: weak(m.years(year))),
    ("TIME", "the? year YEAR", m.years),
    ("TIME", "the month of MONTH", m.months),
    ("TIME", "MONTH .|, YEAR", _month_of),
    ("TIME", "MONTH of YY", _month_of),
    ("TIME", "the DECADE", lambda year: weak(m.years(year, "decade"))),
    ("TIME", "the PART -? DECADE", lambda which, year: m.part(which, m.years(year, "decade"))),
    ("TIME", "the? FULL_DECADE", lambda year: m.years(year, "decade")),
    ("TIME", "the? SEASON|WEEKEND|QUARTER", weak),
    ("TIME", "HALF of|-? YEAR", lambda n, year: _half(n, m.years(year))),
    ("TIME", "YEAR -? HALF", lambda year, n: _half(n, m.years(year))),
    ("TIME", "week COUNT of|, TIME", lambda n, year: m.within(m.iso_week(n), year)),
    ("TIME", "FEAST", weak),
    ("TIME", "FEAST day|sunday", same),
    ("TIME", "easter monday", lambda: m.beside(m.length(1, "day"), 1, m.EASTER)),
    ("TIME", "christmas|xmas eve", lambda: m.month_day(12, 24)),
    ("TIME", "new year|years 's? day", lambda: _NEW_YEAR),
    ("TIME", "new year|years 's? eve", lambda: m.month_day(12, 31)),
    ("TIME", "valentine|valentines 's? day", lambda: m.month_day(2, 14)),
    # One time inside another
    ("TIME", "TIME of|in|,|-|/? TIME", _inner_first),
    ("TIME", "TIME -|/? TIME", _outer_first),
    ("TIME", "TIME on|in TIME", lambda outer, inner: m.within(inner, outer)),
    ("TIME", "WEEKDAY ,|.? TIME", m.on_weekday),
    ("TIME", "TIME ( WEEKDAY )", lambda day, name: m.on_weekday(name, day)),
    ("TIME", "WEEKDAY ( TIME )", m.on_weekday),
    ("TIME", "WEEKDAY the NTH", lambda name, day: m.on_weekday(name, m.day_of_month(day))),
    ("TIME", "WEEKDAY ORDINAL", lambda name, day: m.on_weekday(name, m.day_of_month(day))),
    ("TIME", "TIME HOURS", m.hours),
    ("TIME", "the HOURS of TIME", lambda span, day: m.hours(day, span)),
    ("TIME", "the? PART -? TIME", m.part),
    ("TIME", "the? END of TIME|PRESENT", m.part),
    ("TIME", "the? END of UNIT", lambda end, unit: m.part(end, m.relative(0, unit))),
    ("TIME", "PART in TIME|PRESENT", m.part),
    ("TIME", "the? NTH|FINAL half of TIME|PRESENT", _half),
    ("TIME", "the? NTH|FINAL UNIT of|in TIME|PRESENT", m.nth),
    ("TIME", "the? NTH quarter TIME", lambda n, year: m.nth(n, "quarter", year)),
    ("TIME", "the? NTH|FINAL LENGTH of TIME|PRESENT", _run_of),
    ("TIME", "the? NTH|FINAL WEEKDAY of|in TIME|PRESENT", m.nth_weekday),
    ("TIME", "the? NTH|FINAL weekend of|in TIME", lambda n, of: m.nth_weekday(n, 5, of, days=2)),
    ("TIME", "the? week of TIME", lambda day: m.enclosing("week", day)),
    ("TIME", "the? weekend of TIME", _weekend_of),
    (
        "TIME",
        "the? UNIT starting|beginning|commencing on? TIME",
        lambda unit, day: m.starting(m.length(1, unit), day),
    ),
    # Relative to now
    ("PRESENT", "the UNIT", lambda unit: _stepped(0, unit)),
    ("TIME", "STEP UNIT", _stepped),
    ("TIME", "this HOURS", lambda span: m.hours(m.TODAY, span)),
    ("TIME", "last night|nite", lambda: m.hours(m.relative(-1, "day"), m.NIGHT)),
    ("TIME", "last evening", lambda: m.hours(m.relative(-1, "day"), m.EVENING)),
    ("TIME", "last|previous TIME", m.last),
    ("TIME", "this|the? past TIME", m.last),
    ("TIME", "this TIME", m.this),
    ("TIME", "next TIME", _next),
    ("TIME", "this|the? coming|upcoming TIME", m.coming),
    ("TIME", "the? UNIT before last", lambda unit: _stepped(-2, unit)),
    ("TIME", "the? weekend before last", lambda: _weekends_ago(2)),
    ("TIME", "LENGTH ago today", lambda length: m.exactly(length, -1, m.TODAY)),
    ("TIME", "the? UNIT after next", lambda unit: _stepped(2, unit)),
    ("TIME", "the? night before last", lambda: m.hours(m.relative(-2, "day"), m.NIGHT)),
    ("TIME", "the other day|night", lambda: m.THE_OTHER_DAY),
    ("TIME", "earlier this UNIT", m.so_far),
    ("TIME", "later this UNIT", m.rest_of),
    ("TIME", "the? rest of the|this UNIT", m.rest_of),
    ("TIME", "UNIT to date", m.so_far),
    ("TIME", "the|these? WAY LENGTH", lambda sign, length: m.rolling(length, sign)),
    ("TIME", "the|this? past UNIT", _past),
    ("TIME", "the last UNIT", lambda unit: None if unit == "day" else _past(unit)),
    (
        "TIME",
        "the next UNIT",
        lambda unit: None if unit == "day" else m.rolling(m.length(1, unit), 1),
    ),
    ("TIME", "the|these? WAY UNITS", _some),
    ("TIME", "recent UNITS", lambda unit: _some(-1, unit)),
    ("TIME", "less than LENGTH ago", lambda length: m.rolling(length, -1)),
    ("WHOLE", "more than LENGTH ago", lambda length: m.beyond(length, -1)),
    ("TIME", "LENGTH ago|back", lambda length: m.away(length, -1)),
    ("TIME", "COUNT weekends ago", _weekends_ago),
    ("TIME", "LENGTH from now", lambda length: m.away(length, 1)),
    ("WHOLE", "in about? LENGTH", lambda length: m.away(length, 1)),
    ("WHOLE", "within LENGTH", lambda length: m.rolling(length, 1)),
    # Relative to another time
    ("TIME", "LENGTH SIDE TIME", m.away),
    (
        "TIME",
        "LENGTH from TIME",
        lambda length, day: m.exactly(length, 1, day) if day.unit == "day" else None,
    ),
    ("TIME", "LENGTH starting from|on? TIME", m.starting),
    (
        "TIME",
        "the? UNIT SIDE TIME",
        lambda unit, sign, time: m.beside(m.length(1, unit), sign, time),
    ),
    ("TIME", "the LENGTH SIDE TIME", m.beside),
    (
        "TIME",
        "the night before TIME",
        lambda day: m.hours(m.away(m.length(1, "day"), -1, day), m.NIGHT),
    ),
    ("TIME", "the|last? TIME SIDE TIME", m.nearest),
    ("TIME", "less than LENGTH SIDE TIME", m.beside),
    ("TIME", "within LENGTH from|of|after TIME", m.starting),
    ("TIME", "for LENGTH ,? from TIME", m.starting),
    ("WHOLE", "more than LENGTH SIDE TIME", m.beyond),
    # Ranges
    ("TIME", "from? TIME thru TIME|NOW", _spanning),
    ("TIME", "between TIME|NOW and|thru TIME|NOW", m.between),
    ("TIME", "from? NOW thru TIME", m.between),
    ("NOW", "now|date", lambda: m.TODAY),
    ("DAYS", "DAY|NTH thru the? DAY|NTH", lambda *days: days),
    ("DAYS", "the? ORDINAL and|or the? ORDINAL", lambda *days: days),
    ("DAYS", "DAY and|or DAY", lambda day, other: (day, other) if other == day + 1 else None),
    ("DAYS", "from|between the? DAY|NTH thru|and the? DAY|NTH", lambda *days: days),
    ("TIME", "DAYS of|in? TIME", lambda days, month: m.days(days[0], days[1], month)),
    (
        "TIME",
        "from|between? MONTH .? DAYS",
        lambda month, days: m.days(days[0], days[1], m.months(month)),
    ),
    ("TIME", "between MONTH DAY and DAY", lambda month, a, b: m.days(a, b, m.months(month))),
    # No one time
    ("HABIT", "every|each|any|per other? TIME", m.unknown),
    ("HABIT", "HABIT ,? and|or? WEEKDAY", m.unknown),
    ("WHOLE", "HABIT", same),
    ("WHOLE", "TIME mornings|afternoons|evenings|nights", m.unknown),
    ("WHOLE", "fiscal|school|academic|financial|tax TIME", m.unknown),
    ("WHOLE", "the? NTH WEEKDAY", m.unknown),
    # Open ends
    ("WHOLE", "before the? end of TIME|PRESENT", lambda time: m.bounded("until", time)),
    ("WHOLE", "BOUND TIME", m.bounded),
    ("WHOLE", "prior to TIME", lambda time: m.bounded("before", time)),
    ("WHOLE", "earlier than TIME", lambda time: m.bounded("before", time)),
    ("WHOLE", "later than TIME", lambda time: m.bounded("after", time)),
    ("WHOLE", "no|not later than TIME", lambda time: m.bounded("until", time)),
    ("WHOLE", "no|not earlier than TIME", lambda time: m.bounded("since", time)),
    ("WHOLE", "up to|until TIME", lambda time: m.bounded("until", time)),
    ("WHOLE", "on or before TIME", lambda time: m.bounded("until", time)),
    ("WHOLE", "on or after TIME", lambda time: m.bounded("since", time)),
    ("WHOLE", "starting|beginning from|on|in TIME", lambda time: m.bounded("since", time)),
    ("WHOLE", "as of TIME", lambda time: m.bounded("as of", time)),
    ("WHOLE", "from? TIME onward|onwards", lambda time: m.bounded("since", time)),
    ("WHOLE", "TIME or later", lambda time: m.bounded("since", time)),
    ("WHOLE", "TIME or earlier", lambda time: m.bounded("until", time)),
]
