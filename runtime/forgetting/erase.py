"""Erasing: destroying payloads and all that was made from them, while the chain stays whole."""

from collections import Counter

import numpy as np

from dreamfold.core.journal import Batch
from dreamfold.core.open_bank import OpenBank
from dreamfold.errors import InputError, NotFoundError
from dreamfold.events import types as ev
from dreamfold.events.log import pages
from dreamfold.forgetting.exposure import Exposure
from dreamfold.forgetting.reach import locate_all, stating
from dreamfold.forgetting.removal import Removal, ids_of
from dreamfold.observing.inputs import check_name
from dreamfold.projections.state import BankState
from dreamfold.projections.view import BankView

_COUNTED = {
    ev.Recalled.tag: "recalls",
    ev.ModelCalled.tag: "model_calls",
    ev.RegionReplaced.tag: "dreams",
    ev.RegionKept.tag: "dreams",
}


async def erase(
    bank: OpenBank, ids: object, session: str | None, *, everything: bool, dry_run: bool
) -> Removal:
    """Decide and commit an erasure. Clearing the files afterwards is `scrub`'s job."""
    if (ids is not None) + (session is not None) + (everything is True) != 1:
        raise InputError(
            "Say what to erase with exactly one of: a list of ids, session=..., everything=True. "
            "Nothing was erased."
        )
    named = [] if ids is None else locate_all(bank, ids)
    key = None if session is None else check_name(session, "session")
    key = key and bank.services.digests.session(bank.key, key)

    async def targets(view: BankView) -> set[int]:
        found = _session(view.state, key) if key else await stating(view, named)
        return found - view.state.facts.erased_by.keys()

    # Most of the log is read now, so that other writers wait only for the last of it.
    first = await targets(view := bank.view)
    early = Exposure(view, set(first))
    if first:
        await early.follow()

    async def decide(batch: Batch) -> Removal:
        now = await targets(batch.view)
        if everything:
            exposure = await _whole_bank(batch.view)
        else:
            same = batch.view is view and now == first
            exposure = early if same else Exposure(batch.view, set(now))
            await exposure.follow()
        gone, state = exposure.gone, batch.state
        undone = gone & state.facts.replacements.keys()
        restored = [memory for memory in state.still_retired_by(undone) if memory not in gone]
        applied = bool(gone) and not dry_run
        if applied:
            await _keep_other_vectors(batch, exposure)
            event = ev.Erased(
                payloads=tuple(sorted({*gone, *exposure.vector_batches})),
                targets=tuple(sorted(now)),
                restored=tuple(restored),
                rewrite=tuple(sorted(exposure.rewrite - gone)),
            )
            batch.add(event)
        return Removal(
            applied=applied,
            position=batch.position,
            ids=ids_of(batch.view, gone),
            restored=ids_of(batch.view, restored),
            **exposure.counts,
        )

    return await (decide(Batch(view)) if dry_run else bank.commit(decide, alone=True))


def _session(state: BankState, key: str) -> set[int]:
    if (session := state.session_at(state.keys.get(key) or 0)) is None:
        raise NotFoundError("This bank has no session of that name, so nothing was erased.")
    return {session.position, *state.rows["position"][state.session_rows(session)].tolist()}


async def _whole_bank(view: BankView) -> Exposure:
    gone, counts, erased = set[int](), Counter[str](), view.state.facts.erased_by
    async for page in pages(view.log, view.bank, payloads=()):
        left = [record for record in page if record.commitment and record.position not in erased]
        gone.update(record.position for record in left)
        counts.update(_COUNTED[record.tag] for record in left if record.tag in _COUNTED)
    return Exposure(view, gone, counts)


async def _keep_other_vectors(batch: Batch, exposure: Exposure) -> None:
    """Record again the vectors that merely share a payload with an erased item's."""
    state = batch.state
    for position in exposure.vector_batches:
        for event, vectors in await batch.view.vectors([position]):
            items = np.array(event.items)
            current = state.rows["space"][[state.row(item) for item in event.items]] == event.space
            kept = current & np.array([item not in exposure.gone for item in event.items])
            if kept.any():
                again = ev.Embedded(
                    space=event.space,
                    dimensions=event.dimensions,
                    items=tuple(items[kept].tolist()),
                )
                batch.add(again, vectors[kept].tobytes())
