"""What mem0's `get_all` returns: facts, without the turns that they came from."""

from collections.abc import Iterator
from typing import Any

import msgspec

from dreamfold.interfaces.importers.entries import Entry, Fact, digest

_KEPT = ("agent_id", "app_id", "run_id", "actor_id", "categories", "expiration_date")


class _Memory(msgspec.Struct):
    memory: str
    id: str | int | None = None
    user_id: str | int | None = None
    metadata: dict[str, Any] | None = None
    created_at: str | float | None = None
    updated_at: str | float | None = None


def recognises(record: Any) -> bool:
    return isinstance(record, dict) and "memory" in record and "content" not in record


def read(place: str, record: Any) -> Iterator[Entry]:
    memory = msgspec.convert(record, _Memory)
    kept = {key: record[key] for key in _KEPT if record.get(key)}
    yield Fact(
        place,
        text=memory.memory,
        id=f"mem0-{digest(memory.id, memory.memory)}",
        # mem0 rewrites a fact in place, so its text dates from the last update.
        at=memory.updated_at or memory.created_at or None,
        metadata={"source": "mem0", **kept, **(memory.metadata or {})},
        user=None if memory.user_id in (None, "") else str(memory.user_id),
    )
