"""How results look: as JSON for scripts, and as a few quiet lines for people."""

import sys
from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any

import msgspec

from dreamfold import Item, Pending
from dreamfold.interfaces.cli.terminal import Styled, count, escape, say, say_text

_BRIEF_CHARS = 600


def as_json(value: object) -> str:
    return escape(msgspec.json.encode(value).decode())


def print_json(value: object) -> None:
    sys.stdout.write(escape(msgspec.json.format(as_json(value))) + "\n")


def when(moment: datetime) -> str:
    return moment.isoformat(" ", "minutes")


def shorten(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[: limit - 1]}…"


def one_line(text: str, limit: int = 100) -> str:
    return shorten(" ".join(text[: limit * 4].split()), limit)


def show_item(item: Item, *notes: str | None, indent: int = 0, whole: bool = False) -> None:
    role = item.episode.role.replace("_", " ") if item.episode else item.kind
    session = item.session and f"in {one_line(item.session, 40)}"
    facts = (role, item.speaker, when(item.at), session, "pinned" if item.pinned else None, *notes)
    say(Styled(item.id, "cyan"), Styled(" · ".join(filter(None, facts)), "dim"), indent=indent)
    say_text(item.text if whole else shorten(item.text, _BRIEF_CHARS), indent + 2)


def show_items(items: Iterable[Item], nothing: str) -> None:
    if not (listed := list(items)):
        say(nothing)
    for item in listed:
        show_item(item, whole=item.entry is not None)


def show_fields(fields: Mapping[str, Any]) -> None:
    """A column of names and one of values. What has no value is left out."""
    given = {name: value for name, value in fields.items() if value not in (None, "")}
    width = max(map(len, given), default=0) + 1
    for name, value in given.items():
        say(Styled(name.ljust(width), "dim"), f"{value:,}" if type(value) is int else str(value))


def show_diff(lines: Iterable[str]) -> None:
    for line in lines:
        say(Styled(line, {"-": "red", "+": "green"}.get(line[:1], "dim")))


def describe_pending(pending: Pending) -> str:
    parts = [
        f"{count(number, noun)} to {verb}"
        for number, noun, verb in (
            (pending.vectors, "item", "embed"),
            (pending.sessions, "session", "write"),
        )
        if number
    ]
    return " ".join((f"{' and '.join(parts)}.", *pending.reasons)) if parts else "nothing"
