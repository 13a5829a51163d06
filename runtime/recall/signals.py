"""The second stage: named signals over the pool. A row's score is their weighted sum."""

import math

import numpy as np

from dreamfold.projections.arrays import Mask, Scores
from dreamfold.projections.state import ROLES
from dreamfold.recall.frame import Frame
from dreamfold.recall.need import Need
from dreamfold.recall.pool import Pool, Searches
from dreamfold.recall.scope import Scope
from dreamfold.recall.validity import Validity

Signals = dict[str, Scores | Mask]


def measure(
    scope: Scope, pool: Pool, searches: Searches, need: Need, frame: Frame, validity: Validity
) -> Signals:
    rows = pool.rows
    words = searches.words.scores(rows)
    words /= max(words.max(), 1e-6)
    signals: Signals = {"words": words}
    match = words
    if near := searches.meaning:
        meaning = np.nan_to_num((near.cosines(rows) - near.mean) / (3 * near.spread))
        signals["meaning"] = meaning
        match = (words + np.maximum(meaning, 0)) / 2
    padded = np.append(match, np.float32(0))
    signals["turn_before"] = padded[pool.before]
    signals["turn_after"] = padded[pool.after]
    if need.speakers:
        signals["speaker"] = np.isin(scope.speaker[rows], need.speakers)
    if frame.role:
        signals["role"] = scope.role[rows] != ROLES.index("assistant")
    for name in ("said", "near", "happened", "related"):
        if (mask := getattr(validity, name)) is not None:
            signals[name] = mask[rows] * np.float32(math.log(len(mask) / (1 + mask.sum()) + 2))
    return signals
