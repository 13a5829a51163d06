"""Cutting a long text into overlapping chunks, each short enough to embed whole."""

import re
from collections.abc import Iterator

CHUNK_WORDS = 100
OVERLAP_WORDS = 15
# A remainder up to this long joins the chunk before it, so a text of 140 words stays whole.
TAIL_WORDS = 40

# Three characters of code, digits or another script cost about as many tokens as a long word.
_WORD = r"\s*+(?>[A-Za-z][A-Za-z'’]{0,15}[^\w\s]?|\S{1,3})"
_STEP = re.compile(
    rf"((?:{_WORD}){{{CHUNK_WORDS - OVERLAP_WORDS}}}+)(?:{_WORD}){{{OVERLAP_WORDS}}}+"
    rf"(?=(?:{_WORD}){{{TAIL_WORDS + 1}}})"
)


def chunks(text: str) -> Iterator[str]:
    """Chunks that cover the text to its end. A short text is its own only chunk, unchanged."""
    start = 0
    while step := _STEP.match(text, start):
        yield step[0].lstrip()
        start = step.end(1)
    yield text[start:].lstrip() if start else text
