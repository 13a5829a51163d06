"""Walking the links between memories, their sources and the dreams that replaced them."""

from collections.abc import Iterable

from dreamfold.projections.state import BankState


def ancestors(state: BankState, positions: Iterable[int]) -> list[int]:
    """Every memory and episode that these items were drawn from, however indirectly, in order."""
    memories, found = state.facts.memories, set[int]()
    frontier = list(positions)
    while frontier:
        if memory := memories.get(frontier.pop()):
            frontier += (source for source in memory.sources if source not in found)
            found.update(memory.sources)
    return sorted(found)


def descendants(state: BankState, positions: Iterable[int]) -> list[int]:
    """Every memory drawn from these items, however indirectly, in order."""
    reached, found = set(positions), []
    # Sources come before what is drawn from them, so one pass in order is enough.
    for position, memory in state.facts.memories.items():
        if not reached.isdisjoint(memory.sources):
            reached.add(position)
            found.append(position)
    return found


def source_episodes(state: BankState, positions: Iterable[int]) -> list[int]:
    """The episodes at the bottom of these items' lineage."""
    return [p for p in ancestors(state, positions) if p not in state.facts.memories]
