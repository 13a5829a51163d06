"""Forgetting: hiding items from recall, the writer and the dreamer."""

from dreamfold.core.journal import Batch
from dreamfold.core.open_bank import OpenBank
from dreamfold.events.types import Forgotten
from dreamfold.forgetting.reach import locate_all, sharing, stating
from dreamfold.forgetting.removal import Removal, ids_of
from dreamfold.projections.lineage import descendants
from dreamfold.projections.state import BankState, Status
from dreamfold.projections.view import BankView


async def forget(bank: OpenBank, ids: object, *, dry_run: bool) -> Removal:
    named = locate_all(bank, ids)

    async def decide(batch: Batch) -> Removal:
        hidden = await _to_hide(batch.view, named)
        restored = _to_restore(batch.state, hidden)
        applied = bool(hidden) and not dry_run
        if applied:
            batch.add(Forgotten(items=tuple(sorted(hidden)), restored=tuple(sorted(restored))))
        return Removal(
            applied=applied,
            position=batch.position,
            ids=ids_of(batch.view, hidden),
            restored=ids_of(batch.view, restored),
        )

    return await (decide(Batch(bank.view)) if dry_run else bank.commit(decide, alone=True))


async def _to_hide(view: BankView, named: list[int]) -> set[int]:
    state = view.state
    hidden = {*named, *descendants(state, named)}
    for fact in await view.items(p for p in named if p in state.facts.memories):
        sources = await stating(view, [fact.position])
        # Another memory from the same episode may be about something else, and then it stays.
        siblings = await view.items(p for p in descendants(state, sources) if p not in sources)
        hidden |= sources | {sibling.position for sibling in await sharing(fact, siblings)}
    return {position for position in hidden if state.status(position) < Status.FORGOTTEN}


def _to_restore(state: BankState, hidden: set[int]) -> set[int]:
    """The other facts that dreams had merged into what is now hidden."""
    memories, restored = state.facts.memories, set[int]()
    frontier = [p for p in hidden & memories.keys() if state.status(p) is Status.ACTIVE]
    visited = set(frontier)
    while frontier:
        for source in (set(memories[frontier.pop()].sources) & memories.keys()) - visited:
            visited.add(source)
            if source in hidden:
                frontier.append(source)
            elif state.status(source) is Status.RETIRED:
                restored.add(source)
    return restored
