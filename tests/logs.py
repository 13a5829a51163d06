"""Writing to a log directly, beneath the runtime."""

from dreamfold.events import types as ev
from dreamfold.events.chain import Head, seal
from dreamfold.events.log import Change, pages

ANA, BEN = "a1" * 8, "b2" * 8
NOTE = ev.EpisodeObserved(session=1)


def notes(*payloads):
    return [(NOTE, payload) for payload in payloads]


async def chain_after(log, bank, position, events):
    """Seal events with their payloads to follow `position`."""
    (last,) = await log.fetch(bank, [position]) if position else [Head.genesis(bank)]
    return [last := seal(last, 1_800_000_000_000_000, *event) for event in events]


async def add(log, bank, *events, removed=()):
    """Append events, and return their records."""
    records = []

    async def prepare(position):
        records[:] = await chain_after(log, bank, position, events)
        return Change(records, removed)

    await log.append(bank, prepare)
    return records


async def everything(log, bank):
    return [record async for page in pages(log, bank) for record in page]
