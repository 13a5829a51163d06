"""What a format's reader makes of a record. Every record becomes at least one of these."""

import hashlib
from collections.abc import Callable, Iterator
from typing import Any

import msgspec

from dreamfold.errors import InputError


class Said(msgspec.Struct, frozen=True):
    """A message in the shape that `observe` takes."""

    place: str
    message: dict[str, Any]
    # Its record holds the conversation from the start, and may repeat an earlier record's.
    record: str | None = None
    # False where it only has its record's time, which changes when it is sent again.
    own_time: bool = True


class Fact(msgspec.Struct, frozen=True):
    """A memory that another system made, and the user it is about."""

    place: str
    text: Any
    id: str
    at: Any
    metadata: dict[str, Any]
    user: str | None


class Ended(msgspec.Struct, frozen=True):
    """How well a session went, from 0 to 1."""

    session: str
    outcome: float


class LeftOut(msgspec.Struct, frozen=True):
    """Records that are not history, and are counted instead of stored."""

    reason: str
    count: int = 1


class Problem(msgspec.Struct, frozen=True):
    """A record that could not be imported. The reason never quotes its text."""

    place: str
    reason: str


Entry = Said | Fact | Ended | LeftOut | Problem


def guarded(read: Callable[..., Iterator[Entry]], place: str, *given: Any) -> Iterator[Entry]:
    """Run a reader on one record, so that a bad one costs only itself."""
    try:
        yield from read(place, *given)
    except (InputError, msgspec.ValidationError) as error:
        yield Problem(place, str(error))


def digest(*values: object) -> str:
    """A name that is the same for equal values, on every run and machine."""
    return hashlib.blake2b(ascii(values).encode(), digest_size=10).hexdigest()
