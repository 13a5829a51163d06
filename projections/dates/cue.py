"""What grounding returns."""

from typing import Literal

import msgspec

from dreamfold.events.payloads import Interval

Granularity = Literal["hour", "day", "week", "month", "quarter", "season", "year", "decade"]
Side = Literal["start", "end"]
Prefer = Literal["past", "tense"]


class Cue(msgspec.Struct, frozen=True, kw_only=True):
    """Words that name a time, and the time they name."""

    text: str
    span: tuple[int, int]
    interval: Interval
    granularity: Granularity
    # The unbounded side: "start" for "before June", "end" for "since June".
    open: Side | None = None
    # The words give no exact bounds ("a few days ago"), so the interval is a generous guess.
    vague: bool = False
