"""Finding the evidence that is both relevant to a query and valid for it."""

from dreamfold.projections.anchors import Anchor
from dreamfold.recall.asking import Answer, ask
from dreamfold.recall.frame import Frame, Relation
from dreamfold.recall.recalling import recall
from dreamfold.recall.results import Evidence, Recall

__all__ = ["Anchor", "Answer", "Evidence", "Frame", "Recall", "Relation", "ask", "recall"]
