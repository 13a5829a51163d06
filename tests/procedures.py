"""Sessions and memories for the tests of procedures, made without a bank."""

import itertools
import json
from datetime import UTC, datetime

from dreamfold.events.payloads import Entry, Episode
from dreamfold.projections.items import Item

_AT = datetime(2025, 3, 1, tzinfo=UTC)
_positions = itertools.count(1)


def _item(kind, text, **more):
    position = next(_positions)
    return Item(
        id=str(position), position=position, kind=kind, text=text, at=_AT, recorded_micros=0, **more
    )


def episodes(*turns):
    """Each turn is a role, a text and perhaps a mapping of further fields."""
    return [
        _item("episode", text, episode=Episode(role=role, text=text, at=_AT, **dict(*more)))
        for role, text, *more in turns
    ]


def played(task, moves, role="user"):
    turns = (turn for action, answer in moves for turn in (("assistant", action), (role, answer)))
    return episodes(("user", task), *turns)


def called(request, calls):
    turns = [("user", request)] if request else []
    for tool, arguments, result in calls:
        turns += [("tool_call", f"{tool}({json.dumps(arguments)})"), ("tool_result", result)]
    return episodes(*turns)


def procedure(summary, *steps, details=""):
    return Entry(kind="procedural", summary=summary, steps=steps, details=details)


def memory(entry, sources=()):
    return _item(entry.kind, entry.text, entry=entry, sources=tuple(map(str, sources)))
