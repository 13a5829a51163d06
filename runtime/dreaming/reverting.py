"""Undoing dreams."""

import msgspec

from dreamfold.core.journal import Batch
from dreamfold.core.open_bank import OpenBank
from dreamfold.errors import ConflictError
from dreamfold.events.types import DreamReverted
from dreamfold.projections.lineage import ancestors
from dreamfold.projections.state import BankState, Status


class Reversal(msgspec.Struct, frozen=True, kw_only=True):
    """The dreams that were undone, latest first, and the memories that left and came back."""

    dreams: tuple[str, ...]
    retired: tuple[str, ...]
    restored: tuple[str, ...]


class DependentDreamsError(ConflictError):
    """Later dreams, named in `dependents`, were built on the one to be reverted."""

    def __init__(self, dream: str, dependents: tuple[str, ...]) -> None:
        self.dependents = dependents
        super().__init__(
            f"Dream {dream} was not reverted, because later dreams depend on it: "
            f"{', '.join(dependents)}. Revert those first, or revert with `cascade`."
        )


def dependents(state: BankState, dream: int) -> list[int]:
    """The standing dreams that retired or cited what this one added, however indirectly."""
    facts = state.facts
    made, found = set(facts.replacements[dream].added), []
    for position, later in facts.replacements.items():
        if (
            position > dream
            and position not in facts.reverted_by
            and position not in facts.erased_by
        ):
            cited = (source for added in later.added for source in facts.memories[added].sources)
            if not made.isdisjoint((*later.retired, *cited)):
                made.update(later.added)
                found.append(position)
    return found


async def revert(bank: OpenBank, dream_id: str, *, cascade: bool = False) -> Reversal:
    """Put back the very memories that a dream retired, and retire what it added.

    What has since been corrected, forgotten or erased does not come back.
    """
    await bank.refresh()
    dream = bank.locate(dream_id, "d")

    async def decide(batch: Batch) -> Reversal:
        state, facts, id_of = batch.state, batch.state.facts, batch.view.id_of
        for undone, why in (
            (facts.kept_regions, "was never applied"),
            (facts.reverted_by, "is already reverted"),
            (facts.erased_by, "was undone by an erasure"),
        ):
            if dream in undone:
                raise ConflictError(f"Dream {dream_id} {why}, so there is nothing to revert.")
        later = dependents(state, dream)[::-1]
        if later and not cascade:
            raise DependentDreamsError(dream_id, tuple(map(id_of, later)))
        dreams = {position: facts.replacements[position] for position in (*later, dream)}
        added = {memory for event in dreams.values() for memory in event.added}
        outdated = set(ancestors(state, added & facts.corrected_by.keys()))
        back: set[int] = set()
        for position, event in dreams.items():
            restored = tuple(m for m in state.still_retired_by([position]) if m not in outdated)
            batch.add(DreamReverted(dream=position, retired=event.added, restored=restored))
            back.update(restored)
        return Reversal(
            dreams=tuple(map(id_of, dreams)),
            retired=tuple(id_of(m) for m in sorted(added) if state.status(m) is Status.ACTIVE),
            restored=tuple(map(id_of, sorted(back - added))),
        )

    return await bank.commit(decide, alone=True)
