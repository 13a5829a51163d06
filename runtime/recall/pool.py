"""The first stage: the rows worth scoring, from inside the frame and from outside it."""

from typing import NamedTuple

import numpy as np

from dreamfold.projections.arrays import Mask, Rows
from dreamfold.projections.dense import DenseQuery
from dreamfold.projections.lexical import LexicalQuery
from dreamfold.recall.scope import Scope

# Up to this many rows, scoring them all is quicker than choosing among them.
WHOLE_BANK = 1_500
_HITS = 64


class Searches(NamedTuple):
    """One need, put to the indexes."""

    words: LexicalQuery
    names: LexicalQuery | None
    meaning: DenseQuery | None


class Pool(NamedTuple):
    """Rows in order, and for each the places of its neighbours. `len(rows)` stands for none."""

    rows: Rows
    before: Rows
    after: Rows


def gather(scope: Scope, searches: Searches, contexts: list[Mask], limit: int) -> Pool:
    """Every allowed row of a small bank. In a large one, the best hits and the turns around them."""
    allowed = scope.allowed
    if np.count_nonzero(allowed) <= max(WHOLE_BANK, limit):
        rows: Rows = allowed.nonzero()[0]
    else:
        found = _hits(searches, allowed, max(_HITS, 2 * limit))
        for context in contexts:
            found += _hits(searches, allowed & context, max(_HITS // 2, limit))
        rows = _with_neighbours(scope, np.concatenate(found))
    origins = scope.origins(rows) if scope.state.facts.memories else rows
    return Pool(rows, _places(rows, scope.previous[origins]), _places(rows, scope.next[origins]))


def _hits(searches: Searches, mask: Mask, count: int) -> list[Rows]:
    if np.count_nonzero(mask) <= 4 * count:
        return [mask.nonzero()[0]]
    found = [searches.words.top(count, mask)[0]]
    if searches.meaning:
        found.append(searches.meaning.top(count, mask)[0])
    if sum(map(len, found)) < count:
        found.append(mask.nonzero()[0][-count:])
    return found


def _with_neighbours(scope: Scope, hits: Rows) -> Rows:
    found, origins = [hits], scope.origins(hits)
    for links in (scope.previous, scope.next):
        reached = origins
        for _ in range(2):
            reached = links[reached]
            # A link may lead to a row that came after the scope was taken.
            reached = reached[(reached >= 0) & (reached < len(links))]
            found.append(reached)
    rows = np.unique(np.concatenate(found))
    return rows[scope.allowed[rows]]


def _places(rows: Rows, wanted: Rows) -> Rows:
    places = rows.searchsorted(wanted)
    places[rows.take(places, mode="clip") != wanted] = len(rows)
    return places
