"""Grounds the dates in English and Japanese text to intervals."""

from dreamfold.projections.dates.cue import Cue
from dreamfold.projections.dates.grounding import ground

__all__ = ["Cue", "ground"]
