"""Rewriting memories into fewer and better ones: checked, applied as one event, and revertible."""

from dreamfold.dreaming.backlog import Backlog
from dreamfold.dreaming.dreamer import dream, next_due
from dreamfold.dreaming.report import DreamReport, report_of
from dreamfold.dreaming.reverting import DependentDreamsError, Reversal, revert
from dreamfold.dreaming.rewrite import Candidate
from dreamfold.dreaming.utility import Utility

__all__ = [
    "Backlog",
    "Candidate",
    "DependentDreamsError",
    "DreamReport",
    "Reversal",
    "Utility",
    "dream",
    "next_due",
    "report_of",
    "revert",
]
