"""Messages as `observe` takes them: one a record, or a whole conversation under `messages`."""

import json
from collections.abc import Iterator
from datetime import UTC
from typing import Annotated, Any

import msgspec

from dreamfold.errors import InputError
from dreamfold.interfaces.importers.entries import Ended, Entry, LeftOut, Said, digest, guarded
from dreamfold.observing.inputs import check_name, check_time

# What logs and database dumps call our fields. The first one present counts.
_SPELLINGS = {
    "at": ("at", "timestamp", "created_at", "createdAt", "create_time", "datetime", "date", "time"),
    "session": ("session", "session_id", "sessionId", "conversation_id", "thread_id"),
    "name": ("name", "speaker"),
    "content": ("content", "text"),
}
_SAYING = ("role", "content", "tool_calls", "arguments", "output")


class _Conversation(msgspec.Struct):
    messages: list[Any]
    id: str | int | None = None
    metadata: dict[str, Any] | None = None
    outcome: Annotated[float, msgspec.Meta(ge=0, le=1)] | None = None


def recognises(record: Any) -> bool:
    if isinstance(record, list):
        return any(isinstance(item, dict) and "role" in item for item in record)
    keys = ("role", "messages", "speaker", "call_id")
    return isinstance(record, str) or (isinstance(record, dict) and any(k in record for k in keys))


def read(place: str, record: Any) -> Iterator[Entry]:
    if isinstance(record, list):
        yield from _conversation(place, {"messages": record})
    elif isinstance(record, dict) and "messages" in record:
        yield from _conversation(place, record)
    else:
        yield from _message(place, record, {}, None)


def _conversation(place: str, record: dict[str, Any]) -> Iterator[Entry]:
    conversation = msgspec.convert(record, _Conversation)
    fields = _respelt(record)
    name = fields.get("session", conversation.id)
    shared = {"at": fields.get("at"), "metadata": conversation.metadata}
    entries = [
        entry
        for number, message in enumerate(conversation.messages, 1)
        for entry in guarded(_message, f"{place}, message {number}", message, shared, place)
    ]
    messages = [entry.message for entry in entries if isinstance(entry, Said)]
    if name is None:
        name = digest([_essence(message) for message in messages], conversation.outcome)
    session = check_name(str(name), "`session`")
    for message in messages:
        message.setdefault("session", session)
    yield from entries or [LeftOut("empty conversations")]
    if conversation.outcome is not None:
        yield Ended(session, conversation.outcome)


def _essence(message: dict[str, Any]) -> tuple[str, float | None]:
    """What names a conversation that has no name: not the order of keys or a date's spelling."""
    said = json.dumps([message.get(key) for key in _SAYING], sort_keys=True)
    try:
        return said, check_time(message["at"], UTC, "at").timestamp()
    except InputError:
        return said, None


def _message(place: str, given: Any, shared: dict[str, Any], record: str | None) -> Iterator[Entry]:
    if isinstance(given, str):
        given = {"role": "user", "content": given}
    if not isinstance(given, dict):
        raise InputError("expected an object with `role` and `content`.")
    own = {key: value for key, value in given.items() if value not in (None, "")} | _respelt(given)
    message = shared | own
    if "speaker" in given and "type" not in given:
        message.setdefault("role", "user")
    yield Said(place, message, record, own_time="at" in own)


def _respelt(record: dict[str, Any]) -> dict[str, Any]:
    fields = {}
    for field, spellings in _SPELLINGS.items():
        for spelling in spellings:
            if record.get(spelling) not in (None, ""):
                fields[field] = record[spelling]
                break
    # Read alone, such a date would lose its time of day.
    day, hour = record.get("date"), record.get("time")
    if isinstance(day, str) and isinstance(hour, str) and fields.get("at") == day:
        fields["at"] = f"{day} {hour}"
    return fields
