"""Finds the stretches of English that could be times, and parses them."""

import re
from collections.abc import Iterator
from functools import cache

from dreamfold.projections.dates import meanings, numeric
from dreamfold.projections.dates.english_context import is_everyday_word
from dreamfold.projections.dates.english_rules import HELPERS, KEYWORDS, RULES
from dreamfold.projections.dates.grammar import Grammar, Phrase, Reading, Token


def _masked(char: str) -> str:
    if char.isascii() and char.isalpha():
        return char.lower()
    return " " if char in "0123456789 ,.-/:'~+()" else "\n"


# Leaves words in lower case, a space for all else that a date may hold, and a newline for the rest.
_MASK = "".join(_masked(chr(code)) for code in range(256)).encode()
# What the mask leaves of 21st, Q3 and H1.
_SUFFIXES = ("st", "nd", "rd", "th", "q", "h")
_TRIGGERS = frozenset((*KEYWORDS, *_SUFFIXES))
_FIGURES = re.compile(r"[0-9](?:(?<=[12])[015-9][0-9][0-9]|/[0-9]|[.-][0-9][0-9]?[.-][0-9]|0'?s)")
# How far before its first trigger a phrase may start.
_REACH = 48


def phrases(text: str) -> list[Phrase]:
    """Every stretch of `text` that parses as a time, whatever its context."""
    mask = text.encode("ascii", "replace").translate(_MASK).decode()
    words = _TRIGGERS.intersection(mask.split())
    if not words and not _FIGURES.search(text):
        return []
    triggers = [match.start() for match in _FIGURES.finditer(text)]
    padded = f" {mask} ".replace("\n", " ")
    for word in words:
        at = -1
        while (at := padded.find(f" {word} ", at + 1)) >= 0:
            triggers.append(at)
    parser = _parser()
    return [
        phrase
        for start, end in parser.islands(mask, sorted(triggers))
        for phrase in parser.grammar.parse(parser.tokens(text, start, end))
    ]


class _Parser:
    def __init__(self) -> None:
        self.grammar = Grammar(RULES)
        literals = {symbol for symbol in self.grammar.symbols if not symbol.isupper()}
        self._readings: dict[str, list[Reading]] = {
            word: [(word, None)] * (word in literals)
            + KEYWORDS.get(word, [])
            + HELPERS.get(word, [])
            for word in (*literals, *KEYWORDS, *HELPERS)
        }
        # "t" and "z" are in timestamps, "s" in "1990s".
        self._known = {*self._readings, *_SUFFIXES, "t", "z", "s"}
        self._word = re.compile(r" *([a-z]*)")
        self._token = re.compile(
            rf"({numeric.FIGURES})|([qh'](?=\d))?(\d+)(st|nd|rd|th|'?s\b)?|'s\b|[a-z]+|\S"
        )

    def islands(self, mask: str, triggers: list[int]) -> Iterator[tuple[int, int]]:
        """The runs of known words, figures and punctuation around the triggers."""
        end = 0
        for trigger in triggers:
            if trigger < end:
                continue
            start = max(end, trigger - _REACH)
            start = max(start, mask.rfind("\n", start, trigger) + 1)
            for word in reversed(mask[start:trigger].split()):
                if word not in self._known:
                    start += f" {mask[start:trigger]} ".rfind(f" {word} ") + len(word)
                    break
            end = trigger
            while (match := self._word.match(mask, end)) and match[1] in self._known:
                end = match.end()
            end = match.start(1) if match else end
            yield start, end

    def tokens(self, text: str, start: int, end: int) -> list[Token]:
        tokens = []
        for match in self._token.finditer(text[start:end].lower()):
            word, figures, digits = match.group(0, 1, 3)
            left, right = start + match.start(), start + match.end()
            if figures:
                readings = _figures(figures)
            elif digits:
                readings = _number(match[2], digits, match[4])
            elif is_everyday_word(word, text, left, right):
                readings = []
            else:
                readings = self._readings.get(word, [])
            tokens.append(Token(left, right, readings))
        return tokens


_parser = cache(_Parser)


def _figures(figures: str) -> list[Reading]:
    if when := numeric.read(figures):
        return [("TIME", when)]
    return [("clock", None)] if ":" in figures else []


def _number(prefix: str | None, digits: str, suffix: str | None) -> list[Reading]:
    if len(digits) > 4:
        return []
    value = int(digits)
    if suffix and suffix.endswith("s"):
        if value % 10 == 0 and value in numeric.YEARS:
            return [("FULL_DECADE", value)]
        return [("DECADE", 1900 + value)] if value in range(30, 100, 10) else []
    if suffix:
        return [("NTH", value), ("ORDINAL", value), ("DAY", value)] if 1 <= value <= 31 else []
    if prefix == "q":
        return [("QUARTER", meanings.months(3 * value - 2, "quarter"))] if 1 <= value <= 4 else []
    if prefix == "h":
        return [("HALF", value)] if value in (1, 2) else []
    if value in numeric.YEARS:
        return [("YEAR", value)]
    readings: list[Reading] = [("COUNT", value)] if 1 <= value < 1000 else []
    if len(digits) == 2:
        readings.append(("YEAR" if prefix else "YY", numeric.full_year(value)))
    if 1 <= value <= 31 and len(digits) <= 2 and not prefix:
        readings.append(("DAY", value))
    return readings
