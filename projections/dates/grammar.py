"""A small chart parser, which each language fills with its own table of rules."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from dreamfold.projections.dates.meanings import When

# A symbol that a token can stand for, and its value. Symbols in capitals pass their values to
# rules; any other is a word that only has to be there.
Reading = tuple[str, Any]
# The symbol made, a pattern, and what makes its value (None declines). In a pattern, `a|b` is
# either symbol and `a?` is optional.
Rule = tuple[str, str, Callable[..., Any]]

# No phrase is longer, which keeps parsing linear on any input.
_MOST_TOKENS = 20
_RESULTS = ("TIME", "WHOLE")


class Token(NamedTuple):
    start: int
    end: int
    readings: Sequence[Reading]


class Phrase(NamedTuple):
    """A stretch of text that parses as a time."""

    start: int
    end: int
    when: When


class _Node:
    __slots__ = ("after", "rules")

    def __init__(self) -> None:
        self.after: dict[str, _Node] = {}
        self.rules: list[tuple[str, Callable[..., Any]]] = []


# Symbol, value, and the index of the next token.
_Edge = tuple[str, Any, int]


class Grammar:
    """Rules in a trie, so that parsing visits only those that fit the tokens at hand.

    Where two rules make one symbol of the same tokens, the one that starts with the token's
    earlier reading wins.
    """

    def __init__(self, rules: Iterable[Rule]) -> None:
        self._root = _Node()
        self.symbols: set[str] = set()
        for made, pattern, build in rules:
            nodes = [self._root]
            for step in pattern.split():
                choices = step.rstrip("?").split("|")
                self.symbols.update(choices)
                onward = [self._child(node, symbol) for node in nodes for symbol in choices]
                nodes = onward + nodes if step.endswith("?") else onward
            for node in nodes:
                node.rules.append((made, build))

    @staticmethod
    def _child(node: _Node, symbol: str) -> _Node:
        return node.after.get(symbol) or node.after.setdefault(symbol, _Node())

    def parse(self, tokens: Sequence[Token]) -> Iterator[Phrase]:
        """Every run of `tokens` that is a time, overlapping ones included."""
        chart: list[list[_Edge]] = [[] for _ in range(len(tokens) + 1)]
        openers = self._root.after
        # From the right, so that all that may follow an edge is known when it is extended.
        for index in reversed(range(len(tokens))):
            token, edges = tokens[index], chart[index]
            edges += [(symbol, value, index + 1) for symbol, value in token.readings]
            seen: set[tuple[str, int]] = set()
            for symbol, value, end in edges:  # Grows as rules fire.
                if symbol in _RESULTS:
                    yield Phrase(token.start, tokens[end - 1].end, value)
                if symbol not in openers:
                    continue
                paths = [(openers[symbol], (value,) if symbol.isupper() else (), end)]
                for node, values, stop in paths:  # Grows as patterns advance.
                    for made, build in node.rules:
                        if (made, stop) not in seen and (result := build(*values)) is not None:
                            seen.add((made, stop))
                            edges.append((made, result, stop))
                    for name, more, further in chart[stop]:
                        if name in node.after and further - index <= _MOST_TOKENS:
                            passed: Any = (*values, more) if name.isupper() else values
                            paths.append((node.after[name], passed, further))


def same(value: Any) -> Any:
    """The value of a rule that only renames its one part, or adds words to it."""
    return value


def lexicon(tables: dict[str, dict[str, Any]]) -> dict[str, list[Reading]]:
    """Turn `{symbol: {"a synonym": value}}` into the readings of each word."""
    readings: dict[str, list[Reading]] = {}
    for symbol, table in tables.items():
        for words, value in table.items():
            for word in words.split():
                readings.setdefault(word, []).append((symbol, value))
    return readings
