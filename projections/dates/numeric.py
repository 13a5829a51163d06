"""Dates written in figures alone, which every language shares."""

import re
from datetime import datetime

from dreamfold.projections.dates import meanings
from dreamfold.projections.dates.meanings import When, weak
from dreamfold.projections.dates.periods import containing

# Matched against lower-case text. Takes in clock times, decimals and versions too, so that their
# digits are not read one by one.
FIGURES = (
    r"\d{4}-\d\d-\d\d[t ]\d\d:\d\d(?::\d\d(?:[.,]\d{1,9})?)?(?:z|[+-]\d\d:?\d\d)?"
    r"|\d{1,4}-\d\d?-\d{1,4}(?![\d/])|\d{4}-\d\d(?!\d)|\d+(?:[./:]\d+)+"
)
YEARS = range(1500, 2200)


def full_year(short: int) -> int:
    """A two-digit year, in 1950 to 2049."""
    return short + (2000 if short < 50 else 1900)


def read(figures: str, *, month_first: bool = False) -> When | None:
    """The date that a match of `FIGURES` is, if it can be only one.

    `month_first` is for languages that never put the day before the month.
    """
    if ":" in figures:
        return _timestamp(figures)
    marks = set(re.findall(r"\D", figures))
    fields = re.split(r"\D", figures)
    if len(marks) > 1 or len(fields) > 3 or any(len(field) not in (1, 2, 4) for field in fields):
        return None
    if len(fields) == 3:
        return _full_date(fields, marks.pop(), month_first)
    return None if "." in marks else _pair(fields, month_first)


def _timestamp(figures: str) -> When | None:
    try:
        moment = datetime.fromisoformat(figures.upper())
    except ValueError:
        return None
    if moment.tzinfo is None:
        return meanings.date(moment.year, moment.month, moment.day)
    return When(lambda now: containing(moment.astimezone(now.tzinfo), "day"), "day")


def _full_date(fields: list[str], mark: str, month_first: bool) -> When | None:
    a, b, c = map(int, fields)
    padded = all(len(field) > 1 for field in fields)
    if a in YEARS:
        # 2023.7.22 is as likely a version.
        return meanings.date(a, b, c) if mark != "." or padded else weak(meanings.date(a, b, c))
    short = len(fields[2]) == 2
    order = (b, a) if mark == "." else _month_and_day(a, b)
    if order is None or not (c in YEARS or (short and not month_first)):
        return None
    if not short:
        return meanings.date(c, *order)
    found = meanings.date(full_year(c), *order)
    return found if mark == "/" else weak(found)


def _pair(fields: list[str], month_first: bool) -> When | None:
    a, b = map(int, fields)
    if a in YEARS or b in YEARS:
        year, month = max(a, b), min(a, b)
        # 2011-12 may be two years.
        if not 1 <= month <= 12 or (a == year and month == (year + 1) % 100):
            return None
        found = meanings.within(meanings.months(month), meanings.years(year))
        return found if found is None or (a >= 1900 and len(fields[1]) == 2) else weak(found)
    order = (a, b) if month_first and a <= 12 else _month_and_day(a, b)
    if order is None or fields == ["24", "7"] or not 1 <= order[1] <= 31:
        return None
    return weak(meanings.month_day(*order))


def _month_and_day(a: int, b: int) -> tuple[int, int] | None:
    month, day = sorted((a, b))
    return (month, day) if 1 <= month <= 12 and (day > 12 or day == month) else None
