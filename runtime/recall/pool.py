"""The first stage: the rows worth scoring, from inside the frame and from outside it."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from dreamfold.models.encoder import Vectors
from dreamfold.projections.arrays import Mask, Rows, Scores, distinct
from dreamfold.projections.index import SearchIndex
from dreamfold.recall.frame import Frame
from dreamfold.recall.need import Need
from dreamfold.recall.scope import Scope

# Up to this many rows, scoring them all is quicker than choosing among them.
WHOLE_BANK = 1_500
_HITS = 48


class Search:
    """One need, put to the indexes as they are now."""

    def __init__(
        self, index: SearchIndex, frame: Frame, need: Need, vector: Vectors | None
    ) -> None:
        self.frame, self.need = frame, need
        self.words = index.lexical.query(need.terms)
        self.names = index.lexical.query(need.names) if need.speakers else None
        self.meaning = None if vector is None else index.dense.query(vector)

    def hits(self, mask: Mask, count: int) -> list[Rows]:
        """The best rows in a mask by each index, or its latest where those find too few."""
        if np.count_nonzero(mask) <= 4 * count:
            return [mask.nonzero()[0]]
        found = [self.words.top(count, mask)[0]]
        if self.meaning:
            found.append(self.meaning.top(count, mask)[0])
        if sum(map(len, found)) < count:
            found.append(mask.nonzero()[0][-count:])
        return found


class Pool:
    """Rows in order, and how they stand to each other. A memory stands where its source does."""

    def __init__(self, scope: Scope, rows: Rows) -> None:
        self.rows = rows
        self._scope = scope
        origins = scope.origins(rows)
        previous = scope.previous[origins]
        size = len(rows)
        links = np.full((2, size + 1), size)
        links[0, :-1], links[1, :-1] = previous, scope.next[origins]
        places = rows.searchsorted(links)
        places[rows.take(places, mode="clip") != links] = size
        places[:, -1] = size
        before, after = places
        # The places of each row, of the three turns before it and of the two after. `size` is none.
        around = self.around = np.empty((6, size), np.intp)
        around[0], around[1], around[4] = np.arange(size), before[:-1], after[:-1]
        around[2], around[5] = before[around[1]], after[around[4]]
        around[3] = before[around[2]]
        # News is told in a session's first exchange.
        self.opens: Mask = (previous < 0) | (scope.previous[previous] < 0)

    @cached_property
    def sessions(self) -> Rows:
        """A small number for each row's session. A row that has none is a session of its own."""
        sessions, count = self._scope.session[self.rows], len(self._scope.session_starts)
        return np.where(sessions < 0, np.arange(count, count + len(sessions)), sessions)

    def session_best(self, values: Scores) -> Scores:
        """For each row, the highest of these values in its session."""
        best = np.zeros(len(self._scope.session_starts) + len(values), values.dtype)
        np.maximum.at(best, self.sessions, values)
        return best[self.sessions]


def gather(
    scope: Scope, search: Search, allowed: Mask, contexts: Sequence[Mask], limit: int
) -> Rows:
    """All rows of a small bank. Of a large one, the best hits and the turns around them."""
    if np.count_nonzero(allowed) <= max(WHOLE_BANK, limit):
        return allowed.nonzero()[0]
    found = search.hits(allowed, max(_HITS, limit))
    for context in contexts:
        found += search.hits(allowed & context, max(_HITS // 2, limit))
    origins = scope.origins(np.concatenate(found))
    for links in (scope.previous, scope.next):
        reached = origins
        for _ in range(2):
            reached = links[reached]
            # A link may lead to a row that came after the scope was taken.
            reached = reached[(reached >= 0) & (reached < len(links))]
            found.append(reached)
    rows = distinct(np.concatenate(found))
    return rows[allowed[rows]]
