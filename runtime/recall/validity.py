"""Grounding a frame in one bank's history: which rows meet its conditions of time and order."""

import re
from datetime import datetime
from typing import NamedTuple

import msgspec
import numpy as np

from dreamfold.events.payloads import Interval
from dreamfold.projections.arrays import Mask
from dreamfold.projections.dates import ground
from dreamfold.projections.items import from_micros, to_micros
from dreamfold.recall.frame import Frame, Side, hull
from dreamfold.recall.scope import EPISODE, Scope

DAY = 86_400_000_000
# People tell of things in the days after them, and of plans a little before.
_LEAD, _LAG = 2 * DAY, 8 * DAY
# "Last year" says nothing of one day in it. An event time may be this many windows wide.
_LOOSEST = 4
_NAMES_ITS_YEAR = re.compile(
    r"(?i)\d{4}|'\d\d|\d[./]\d+[./]\d|\b(?:last|this|next|past|ago|years?)\b|[年先今来昨前]"
)
_RECURS_YEARLY = re.compile(
    r"(?i)\b(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec|spring|summer|autumn|fall|winter)"
    r"|\d月|[春夏秋冬]"
)


class Validity(NamedTuple):
    """Masks over all rows, each None where the frame has no such condition."""

    # Said in the window, or in the session at the frame's position.
    said: Mask | None = None
    # Said in the window, or telling of something in it.
    within: Mask | None = None
    # Said in or close to the window.
    near: Mask | None = None
    # On the right side of the related event, and the row that tells of that event.
    related: Mask | None = None
    event: int = -1


def ground_frame(frame: Frame, scope: Scope, now: datetime, idle: float) -> tuple[Frame, Validity]:
    """The frame less what does not ground, and where it holds. `idle` seconds end a session."""
    validity = Validity()
    if frame.time:
        window = _likeliest_year(frame.time, frame.time_words or "", scope)
        frame = msgspec.structs.replace(frame, time=window)
        start, end = to_micros(window.start), to_micros(window.end)
        said = _said(scope, start, end)
        near = _said(scope, start - _LEAD, end + _LAG)
        validity = Validity(said, said | _happened(scope, start, end), near)
    if frame.position is not None:
        session = _session(frame.position, scope, to_micros(now) - int(idle * 1e6), validity.said)
        if session is None:
            return msgspec.structs.replace(frame, position=None), validity
        said = scope.with_heirs(scope.session == session)
        validity = Validity(said, said, said)
    return frame, validity


def relate(validity: Validity, side: Side, event: int, scope: Scope) -> Validity:
    """Add the rows on one side of the event that a row tells of."""
    event = int(scope.origins(np.array([event]))[0])
    at, start, end = (int(column[event]) for column in (scope.at, scope.start, scope.end))
    if side == "during":
        related = (
            scope.session == scope.session[event] if scope.session[event] >= 0 else scope.at == at
        )
        if end:
            related |= _said(scope, start, end) | _happened(scope, start, end)
    else:
        # What is told is placed by when it happened, and failing that by when it was said.
        moment = start if end and not start <= at < end else at
        dated = (scope.end != 0) & ((scope.at < scope.start) | (scope.at >= scope.end))
        moments = np.where(dated, scope.start, scope.at)
        origins = scope.origins(np.arange(len(moments)))
        later = (moments > moment) | ((moments == moment) & (origins > event))
        related = later if side == "after" else ~later
        related &= origins != event
    return validity._replace(related=related, event=event)


def _said(scope: Scope, start: int, end: int) -> Mask:
    return scope.with_heirs((scope.at >= start) & (scope.at < end))


def _happened(scope: Scope, start: int, end: int) -> Mask:
    mask: Mask = (scope.start < end) & (scope.end > start)
    rows = mask.nonzero()[0]
    width = scope.end[rows] - scope.start[rows]
    mask[rows] = (width > 0) & (width <= _LOOSEST * max(end - start, _LAG))
    return mask


def _likeliest_year(window: Interval, words: str, scope: Scope) -> Interval:
    """A date with no year means the latest such date that the history reaches or speaks of."""
    if _NAMES_ITS_YEAR.search(words) or not _RECURS_YEARLY.search(words):
        return window
    first, last = scope.history
    latest = from_micros(last + _LAG).astimezone(window.start.tzinfo)
    earlier = hull([cue.interval for cue in ground(f"in {words}", latest, prefer="past")])
    ahead = hull([cue.interval for cue in ground(f"it will be in {words}", latest)])
    for option in filter(None, (window, earlier, ahead)):
        start, end = to_micros(option.start), to_micros(option.end)
        if (start <= last and first < end) or (_happened(scope, start, end) & scope.active).any():
            return option
    return window


def _session(position: int, scope: Scope, idle_since: int, within: Mask | None) -> int | None:
    """The session at a place in the order of their first episodes."""
    episodes = scope.active & (scope.kind == EPISODE)
    sessions = np.bincount(scope.session[episodes if within is None else episodes & within])
    order = sessions.nonzero()[0]
    order = order[scope.session_starts[order].argsort(kind="stable")]
    if position <= 0 and len(order):
        newest = scope.state.facts.sessions[order[-1]]
        under_way = not newest.ended and newest.end >= idle_since and len(order) > 1
        position = len(order) + position + (0 if under_way or position == 0 else 1)
    return int(order[position - 1]) if 0 < position <= len(order) else None
