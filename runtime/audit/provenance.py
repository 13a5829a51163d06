"""Why the bank holds a memory: its lineage through dreams and model calls, down to episodes."""

from collections.abc import Iterator

import msgspec

from dreamfold.events import types as ev
from dreamfold.projections.items import Item
from dreamfold.projections.lineage import ancestors
from dreamfold.projections.state import Status
from dreamfold.projections.view import BankView


class Link(msgspec.Struct, frozen=True, kw_only=True):
    """One episode or memory in a lineage."""

    id: str
    # "observed", "remembered", "writer" or "dream".
    origin: str
    # "active", "retired", "corrected", "forgotten" or "erased".
    status: str
    # None once erased.
    item: Item | None
    sources: tuple[str, ...] = ()
    # The dream that made it, and the positions of the model calls that did.
    dream: str | None = None
    calls: tuple[int, ...] = ()
    # What it corrected, and what corrected it.
    replaces: tuple[str, ...] = ()
    corrected_by: str | None = None


class Lineage(msgspec.Struct, frozen=True, kw_only=True):
    """An item first, then all that it was drawn from or corrects, latest first."""

    links: tuple[Link, ...]

    def __iter__(self) -> Iterator[Link]:
        return iter(self.links)

    def __len__(self) -> int:
        return len(self.links)

    @property
    def episodes(self) -> tuple[Item, ...]:
        """The episodes at the bottom of it, oldest first."""
        items = (link.item for link in reversed(self.links))
        return tuple(item for item in items if item and item.episode)


async def lineage(view: BankView, position: int) -> Lineage:
    state, facts, id_of = view.state, view.state.facts, view.id_of
    reached, frontier = set[int](), {position}
    while frontier:
        frontier.update(ancestors(state, frontier))
        reached |= frontier
        corrections = (facts.memories[p] for p in frontier & facts.memories.keys())
        frontier = {old for memory in corrections for old in memory.replaces} - reached
    items = {item.position: item for item in await view.items(reached)}
    makers = sorted({facts.made_by[p] for p in reached if p in facts.made_by})
    calls = {
        record.position: event.calls
        for record, event, _ in await view.fetch(makers)
        if isinstance(event, ev.SessionWritten | ev.RegionReplaced)
    }

    def link(at: int) -> Link:
        memory, maker = facts.memories.get(at), facts.made_by.get(at, 0)
        return Link(
            id=id_of(at),
            origin=memory.origin if memory else "observed",
            status=(state.status(at) if at in items else Status.ERASED).name.lower(),
            item=items.get(at),
            sources=tuple(map(id_of, memory.sources if memory else ())),
            dream=id_of(maker) if maker in facts.replacements else None,
            calls=calls.get(maker, ()),
            replaces=tuple(map(id_of, memory.replaces if memory else ())),
            corrected_by=id_of(facts.corrected_by[at]) if at in facts.corrected_by else None,
        )

    return Lineage(links=tuple(map(link, sorted(reached, reverse=True))))
