"""Messages as `observe` takes them: one a record, or a whole conversation under `messages`."""

from collections.abc import Iterator
from typing import Annotated, Any

import msgspec

from dreamfold.errors import InputError
from dreamfold.interfaces.importers.entries import Ended, Entry, Said, digest, guarded
from dreamfold.observing.inputs import check_name

# What logs and database dumps call our fields. The first one present counts.
_SPELLINGS = {
    "at": ("at", "timestamp", "created_at", "createdAt", "create_time", "datetime", "date", "time"),
    "session": ("session", "session_id", "sessionId", "conversation_id", "thread_id"),
    "name": ("name", "speaker"),
    "content": ("content", "text"),
}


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
    session = digest(conversation.messages) if name is None else check_name(str(name), "`session`")
    shared = {"session": session, "at": fields.get("at"), "metadata": conversation.metadata}
    for number, message in enumerate(conversation.messages, 1):
        yield from guarded(_message, f"{place}, message {number}", message, shared, place)
    if conversation.outcome is not None:
        yield Ended(session, conversation.outcome)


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
