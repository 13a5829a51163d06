"""Importing history: exports of ChatGPT, Claude, Claude Code and mem0, and plain messages."""

from dreamfold.interfaces.importers.entries import Problem
from dreamfold.interfaces.importers.loading import ImportReport, import_file
from dreamfold.interfaces.importers.source import Source

__all__ = ["ImportReport", "Problem", "Source", "import_file"]
