"""Retention: dropping the payloads of old recalls and model calls."""

from dreamfold.core.journal import Batch
from dreamfold.core.open_bank import OpenBank
from dreamfold.events import types as ev
from dreamfold.projections.items import to_micros

_EXPIRING = (ev.Recalled.tag, ev.ModelCalled.tag)
_AT_ONCE = 5_000


async def expire(bank: OpenBank) -> float | None:
    """Drop what is older than `[store] retention_days`; return the seconds until more will be."""
    services = bank.services
    kept_seconds = services.config.store.retention_days * 86_400
    if not kept_seconds:
        return None

    async def ages(most: int) -> dict[int, float]:
        after, now = bank.state.facts.expired_through, to_micros(services.clock())
        records = await services.log.read(bank.key, after, most, tags=_EXPIRING, payloads=())
        return {record.position: (now - record.recorded) / 1e6 for record in records}

    async def decide(batch: Batch) -> None:
        if old := [at for at, age in (await ages(_AT_ONCE)).items() if age >= kept_seconds]:
            batch.add(ev.Expired(payloads=tuple(old)))

    while oldest := list((await ages(1)).values()):
        if oldest[0] < kept_seconds:
            # A little late, so that one event covers many.
            return kept_seconds - oldest[0] + kept_seconds / 100
        await bank.commit(decide, alone=True)
    return None
