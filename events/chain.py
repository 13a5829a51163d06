"""The hash chain: how an event becomes a stored record, and how a record is checked and read.

A record's hash covers the one before it, its envelope and a commitment to its payload, all as
stored. The payload starts with a random salt, so once it is gone the commitment reveals nothing.
"""

import os
import struct
from collections.abc import Callable
from hashlib import sha256
from typing import Any

import msgspec

from dreamfold.events.errors import DamagedLogError, NewerFormatError
from dreamfold.events.types import EVENT_TYPES, Event

FORMAT = 1
SALT_BYTES = 16

_pack = struct.Struct(">qqII").pack
_encode = msgspec.json.Encoder().encode
_event_decoders = {tag: msgspec.json.Decoder(kind).decode for tag, kind in EVENT_TYPES.items()}
_payload_decoders: dict[str, Callable[[bytes], Any]] = {
    tag: msgspec.json.Decoder(kind.payload_type).decode
    for tag, kind in EVENT_TYPES.items()
    if kind.payload_type not in (None, bytes)
}


class Record(msgspec.Struct, frozen=True, gc=False):
    """One event as it is stored. All but `payload` is permanent."""

    position: int
    # Microseconds since the epoch. Never decreases within a bank.
    recorded: int
    tag: str
    body: bytes
    # Empty if the event never had a payload.
    commitment: bytes
    hash: bytes
    payload: bytes | None


class Head(msgspec.Struct, frozen=True, gc=False):
    """The end of a bank's chain."""

    position: int
    hash: bytes
    recorded: int

    @classmethod
    def of(cls, record: Record) -> "Head":
        return cls(record.position, record.hash, record.recorded)

    @classmethod
    def genesis(cls, bank: str) -> "Head":
        """Where a bank's chain starts. No other bank's records can be passed off as its own."""
        return cls(0, sha256(b"dreamfold:" + bank.encode()).digest(), 0)


def _link(
    previous: bytes, position: int, recorded: int, tag: str, body: bytes, commitment: bytes
) -> bytes:
    name = tag.encode()
    sizes = _pack(position, recorded, len(name), len(body))
    return sha256(previous + sizes + name + body + commitment).digest()


def seal(previous: Head | Record, recorded: int, event: Event, payload: object) -> Record:
    """Make the record that follows `previous`."""
    stored, commitment = None, b""
    if payload is not None:
        stored = os.urandom(SALT_BYTES) + (payload if type(payload) is bytes else _encode(payload))
        commitment = sha256(stored).digest()
    envelope = (
        previous.position + 1,
        max(recorded, previous.recorded),
        event.tag,
        _encode(event),
        commitment,
    )
    return Record(*envelope, _link(previous.hash, *envelope), stored)


def check_link(previous: Head | Record, record: Record) -> None:
    """Raise unless `record` is the one that was written after `previous`."""
    position = previous.position + 1
    if record.position != position:
        raise DamagedLogError("the event is missing or out of order", position)
    try:
        expected = _link(
            previous.hash, position, record.recorded, record.tag, record.body, record.commitment
        )
    except (TypeError, AttributeError, struct.error):
        expected = None
    if expected is None or record.hash != expected:
        raise DamagedLogError("the event does not match its hash", position)


def check_payload(record: Record) -> None:
    """Raise if the record holds a payload other than the one it was written with."""
    stored = record.payload
    if stored is not None and (
        type(stored) is not bytes or sha256(stored).digest() != record.commitment
    ):
        raise DamagedLogError("the payload does not match its commitment", record.position)


def read_event(record: Record) -> Event:
    if (decode := _event_decoders.get(record.tag)) is None:
        raise NewerFormatError(f"an event of type {record.tag!r} at position {record.position}")
    try:
        return decode(record.body)
    except (msgspec.DecodeError, TypeError) as error:
        raise DamagedLogError("the event cannot be decoded", record.position) from error


def read_payload(record: Record) -> Any:
    """The checked payload, of its event's `payload_type`, or None if it is gone."""
    check_payload(record)
    return decode_payload(record)


def decode_payload(record: Record) -> Any:
    """The same, for a record that has been checked."""
    if record.payload is None:
        return None
    content = record.payload[SALT_BYTES:]
    decode = _payload_decoders.get(record.tag)
    return decode(content) if decode else content
