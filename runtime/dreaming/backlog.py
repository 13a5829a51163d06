"""Which memories wait for a dream, and when. All of it follows from the log."""

from collections import Counter
from datetime import datetime, timedelta

from dreamfold.projections.items import from_micros
from dreamfold.projections.state import BankState

# Failed dreams after which a memory is parked.
ATTEMPTS = 3
_FIRST_WAIT = timedelta(minutes=15)
_LONGEST_WAIT = timedelta(days=1)


class Backlog:
    """A memory waits until a dream over it reaches a verdict, whatever that is.

    So a refused or reverted dream is not repeated. Its memories are only looked at again beside
    a new one that resembles them.
    """

    def __init__(self, state: BankState) -> None:
        facts = state.facts
        # For each memory, the latest dream that reached a verdict on it, or made it.
        self.last_dream: dict[int, int] = {}
        self.failures: Counter[int] = Counter()
        self._failed_in_a_row: list[int] = []
        self._state = state
        for position in sorted(facts.replacements.keys() | facts.kept_regions.keys()):
            kept = facts.kept_regions.get(position)
            if position in facts.erased_by and position not in facts.reverted_by:
                continue
            if kept and kept.outcome == "failed":
                self.failures.update(kept.region)
                self._failed_in_a_row.append(position)
                continue
            dream = kept or facts.replacements[position]
            added = () if kept else facts.replacements[position].added
            self.last_dream.update(dict.fromkeys((*dream.region, *added), position))
            self._failed_in_a_row = []
        # The memories that a region may hold, oldest first.
        self.eligible = [p for p in state.active_memories() if not facts.memories[p].pinned]
        new = [position for position in self.eligible if position not in self.last_dream]
        self.parked = [position for position in new if self.failures[position] >= ATTEMPTS]
        # Those that have failed go last, so that one bad region holds up no other.
        self.waiting = sorted(
            (position for position in new if self.failures[position] < ATTEMPTS),
            key=lambda position: self.failures[position],
        )

    @property
    def backs_off_until(self) -> datetime | None:
        """If the latest dream failed, when to try again. Each failure in a row waits longer."""
        if not self._failed_in_a_row:
            return None
        wait = _FIRST_WAIT * 4 ** min(len(self._failed_in_a_row) - 1, 4)
        failed = from_micros(self._state.recorded(self._failed_in_a_row[-1]))
        return failed + min(wait, _LONGEST_WAIT)

    def refused(self) -> list[int]:
        """The memories whose latest dream was refused."""
        kept = self._state.facts.kept_regions
        dreams = {position for position, dream in kept.items() if dream.outcome == "refused"}
        return [position for position in self.eligible if self.last_dream.get(position) in dreams]

    def least_recently_dreamt(self) -> list[int]:
        return sorted(self.eligible, key=lambda position: self.last_dream.get(position, 0))
