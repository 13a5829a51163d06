"""Turning a writer's or a dream's drafts into events."""

import asyncio
from collections.abc import Iterable, Sequence
from datetime import timedelta
from typing import Literal

from dreamfold.core.journal import Batch
from dreamfold.events.payloads import Interval, Memory
from dreamfold.events.types import MemoryAdded
from dreamfold.projections.items import Draft, Item, from_micros
from dreamfold.projections.state import BankState

_DRAFTS_A_TURN = 64


async def add_drafts(
    batch: Batch, drafts: Sequence[Draft], origin: Literal["writer", "dream"]
) -> tuple[int, ...]:
    """Add a memory for each draft, and return their positions.

    Each is dated by its latest source, and has all its sources' spans and the metadata that they
    share. The caller has checked that every draft has sources, and that none is erased.
    """
    cited = await batch.view.items({source for draft in drafts for source in draft.sources})
    items, added = {item.position: item for item in cited}, []
    for count, draft in enumerate(drafts, 1):
        if not count % _DRAFTS_A_TURN:
            await asyncio.sleep(0)
        sources = [items[position] for position in sorted(set(draft.sources))]
        sessions = {source.session_position for source in sources}
        event = MemoryAdded(
            origin=origin,
            sources=tuple(source.position for source in sources),
            session=sessions.pop() if len(sessions) == 1 else 0,
        )
        memory = Memory(
            entry=draft.entry,
            at=max(source.at for source in sources),
            spans=_spans(batch.state, sources),
            metadata={
                name: value
                for name, value in sources[0].metadata.items()
                if all(name in s.metadata and s.metadata[name] == value for s in sources)
            },
        )
        added.append(batch.add(event, memory))
    return tuple(added)


def _spans(state: BankState, sources: Iterable[Item]) -> tuple[Interval, ...]:
    spans: set[Interval] = set()
    for source in sources:
        spans.update(source.spans)
        if source.entry and not source.spans:  # It was remembered, outside any session.
            spans.add(Interval(source.at, source.at + timedelta.resolution))
        if source.episode and (session := state.session_at(source.session_position)):
            start, end = from_micros(session.start), from_micros(session.end + 1)
            spans.add(
                Interval(start.astimezone(source.at.tzinfo), end.astimezone(source.at.tzinfo))
            )
    return tuple(sorted(spans, key=lambda span: (span.start, span.end)))
