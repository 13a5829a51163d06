"""Episodes and memories as readers see them, and the ids they go by."""

import re
from datetime import UTC, datetime, timedelta
from typing import Any, Literal

import msgspec

from dreamfold.events.payloads import Entry, Episode, Interval, Memory
from dreamfold.events.types import EpisodeObserved, MemoryAdded

Kind = Literal["episode", "semantic", "procedural"]
KINDS: tuple[Kind, ...] = ("episode", "semantic", "procedural")

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_ID = re.compile(r"([emd])([1-9][0-9]{0,17})-([0-9a-f]{6})")


def to_micros(moment: datetime) -> int:
    return (moment - _EPOCH) // _MICROSECOND


def from_micros(micros: int) -> datetime:
    return _EPOCH + micros * _MICROSECOND


def make_id(letter: str, position: int, bank: str) -> str:
    """Name an episode (e), memory (m) or dream (d). The suffix keeps banks' ids apart."""
    return f"{letter}{position}-{bank[:6]}"


def is_id(text: str) -> bool:
    """Whether it has the shape of an id, and so can be quoted without quoting anyone's text."""
    return _ID.fullmatch(text) is not None


def parse_id(text: str, bank: str) -> tuple[str, int] | None:
    """The letter and position in an id, or None if this bank never gave it out."""
    match = _ID.fullmatch(text)
    return (match[1], int(match[2])) if match and match[3] == bank[:6] else None


class Item(msgspec.Struct, frozen=True, kw_only=True, gc=False):
    """One episode or one memory. Exactly one of `episode` and `entry` is set."""

    id: str
    position: int
    kind: Kind
    text: str
    # When it was said, in the speaker's offset.
    at: datetime
    recorded_micros: int
    # The session's name, and the position at which it started (0 for none).
    session: str | None = None
    session_position: int = 0
    speaker: str | None = None
    metadata: dict[str, Any] = {}
    # The caller's own id for it.
    key: str | None = None
    sources: tuple[str, ...] = ()
    pinned: bool = False
    # A memory's session spans.
    spans: tuple[Interval, ...] = ()
    episode: Episode | None = None
    entry: Entry | None = None

    def detached(self) -> "Item":
        """A copy whose metadata a caller may change without changing the bank's."""
        return msgspec.structs.replace(self, metadata=msgspec.to_builtins(self.metadata))

    @property
    def recorded_at(self) -> datetime:
        return from_micros(self.recorded_micros)

    @property
    def name(self) -> str:
        return self.entry.name if self.entry else ""

    @property
    def summary(self) -> str:
        return self.entry.summary if self.entry else ""

    @property
    def details(self) -> str:
        return self.entry.details if self.entry else ""

    @property
    def steps(self) -> tuple[str, ...]:
        return self.entry.steps if self.entry else ()


class Draft(msgspec.Struct, frozen=True):
    """A memory that a writer or consolidator proposes, with the positions it is drawn from."""

    entry: Entry
    sources: tuple[int, ...]


def episode_item(
    bank: str,
    position: int,
    recorded: int,
    event: EpisodeObserved,
    episode: Episode,
    session: str | None,
) -> Item:
    return Item(
        id=make_id("e", position, bank),
        position=position,
        kind="episode",
        text=episode.text,
        at=episode.at,
        recorded_micros=recorded,
        session=session,
        session_position=event.session,
        speaker=episode.speaker,
        metadata=episode.metadata,
        key=episode.key,
        episode=episode,
    )


def memory_item(
    bank: str,
    position: int,
    recorded: int,
    event: MemoryAdded,
    memory: Memory,
    session: str | None,
    sources: tuple[str, ...],
) -> Item:
    return Item(
        id=make_id("m", position, bank),
        position=position,
        kind=memory.entry.kind,
        text=memory.entry.text,
        at=memory.at,
        recorded_micros=recorded,
        session=session,
        session_position=event.session,
        speaker=memory.entry.speaker,
        metadata=memory.metadata,
        key=memory.key,
        sources=sources,
        pinned=event.pinned,
        spans=memory.spans,
        entry=memory.entry,
    )
