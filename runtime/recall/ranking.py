"""Scoring the pool, and keeping what each score is made of."""

from typing import NamedTuple

import numpy as np

from dreamfold.projections.arrays import Rows, Scores
from dreamfold.recall.frame import Frame
from dreamfold.recall.need import Need
from dreamfold.recall.pool import Searches, gather
from dreamfold.recall.scope import Scope
from dreamfold.recall.signals import measure
from dreamfold.recall.validity import Validity
from dreamfold.recall.weights import WEIGHTS


class Ranking(NamedTuple):
    """Rows, best first, with their scores and what each signal (first axis) added to those."""

    rows: Rows
    scores: Scores
    signals: tuple[str, ...]
    parts: Scores

    def reordered(self, order: Rows) -> "Ranking":
        return Ranking(self.rows[order], self.scores[order], self.signals, self.parts[:, order])


NOTHING = Ranking(np.empty(0, np.intp), np.empty(0, np.float32), (), np.empty((0, 0), np.float32))


def rank(
    scope: Scope, searches: Searches, need: Need, frame: Frame, validity: Validity, limit: int
) -> Ranking:
    """The best rows that the scope allows. Of equal ones, the later comes first."""
    contexts = [] if (inside := validity.inside) is None else [inside]
    pool = gather(scope, searches, contexts, limit)
    if not len(pool.rows):
        return NOTHING
    signals = measure(scope, pool, searches, need, frame, validity)
    values = np.array(list(signals.values()), np.float32)
    weights = np.array([WEIGHTS[name] for name in signals], np.float32)
    scores = weights @ values
    places = np.arange(len(scores))
    if len(scores) > limit:
        places = (scores >= np.partition(scores, -limit)[-limit]).nonzero()[0]
    rows = pool.rows[places]
    places = places[np.lexsort((rows, scope.at[rows], scores[places]))[::-1][:limit]]
    parts = values[:, places] * weights[:, None]
    return Ranking(pool.rows[places], scores[places], tuple(signals), parts)
