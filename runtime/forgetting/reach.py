"""Where else a memory's fact stands, from which it would come straight back."""

from collections.abc import Iterable

from dreamfold.core.open_bank import OpenBank
from dreamfold.errors import InputError
from dreamfold.projections.items import Item
from dreamfold.projections.threads import in_thread
from dreamfold.projections.view import BankView
from dreamfold.writing.claims import states


def locate_all(bank: OpenBank, ids: object) -> list[int]:
    """The positions behind one id or several."""
    if isinstance(ids, str):
        ids = [ids]
    if not isinstance(ids, Iterable) or not (given := list(ids)):
        raise InputError("No ids were given, so nothing was changed. Pass a list of ids.")
    return [bank.locate(id) for id in given]


async def sharing(fact: Item, others: list[Item]) -> list[Item]:
    """Those that state the fact, or a part of it that a dream merged in."""
    if fact.kind == "procedural" or not others:
        return others
    return await in_thread(
        lambda: [o for o in others if states(o.text, fact.text) or states(fact.text, o.text)]
    )


async def stating(view: BankView, positions: Iterable[int]) -> set[int]:
    """These items, and for each memory the ancestors and source episodes that state it."""
    memories, reached = view.state.facts.memories, set(positions)
    for fact in await view.items(reached & memories.keys()):
        frontier, visited = [fact.position], set[int]()
        while frontier:
            sources = await view.items(memories[frontier.pop()].sources)
            # If no source is recognised it was reworded, and any of them may be the one.
            found = {source.position for source in await sharing(fact, sources) or sources}
            frontier += (found - visited) & memories.keys()
            visited |= found
        reached |= visited
    return reached
