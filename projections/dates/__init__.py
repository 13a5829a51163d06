"""Grounds the dates in a text to intervals."""

import re
from datetime import datetime, timedelta

from dreamfold.events.payloads import Interval
from dreamfold.projections.dates.cue import Cue, Prefer

__all__ = ["Cue", "ground"]

_DAYS = {"yesterday": -1, "today": 0, "tomorrow": 1}


def ground(text: str, reference: datetime, *, prefer: Prefer = "tense") -> list[Cue]:
    """Find the times that `text` names, as understood by someone speaking at `reference`."""
    midnight = reference.replace(hour=0, minute=0, second=0, microsecond=0)
    cues = []
    for m in re.finditer(r"(?ai)\b(?:yesterday|today|tomorrow)\b", text):
        start = midnight + timedelta(_DAYS[m[0].lower()])
        interval = Interval(start, start + timedelta(1))
        cues.append(Cue(text=m[0], span=m.span(), interval=interval, granularity="day"))
    return cues
