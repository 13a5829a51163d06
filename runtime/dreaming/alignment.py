"""Lining up texts word by word, and sequences of actions step by step."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from difflib import SequenceMatcher
from functools import cache
from typing import NamedTuple

from dreamfold.writing.notation import SLOT, verb

# Scripts without spaces, which begin at U+2E80, are taken a character at a time.
_LETTERS = r"[^\W\u2e80-\uffff]+"
_WORD = re.compile(rf"\s*(?:{SLOT.pattern}|{_LETTERS}(?:[-./@:]{_LETTERS})*|\S)")


class Frame(NamedTuple):
    """What some texts share. Text `i` is `fixed[0] + gaps[0][i] + fixed[1] + ...`."""

    fixed: list[str]
    gaps: list[list[str]]

    def text(self, fillers: Sequence[str]) -> str:
        return "".join(a + b for a, b in zip(self.fixed, [*fillers, ""], strict=True)).strip()


def words(text: str) -> list[str]:
    """Words, slots and punctuation marks, in lower case."""
    return [word[0].strip().casefold() for word in _WORD.finditer(text)]


def overlap(first: Collection[str], second: Collection[str]) -> float:
    """Dice's coefficient of two sets."""
    first, second = set(first), set(second)
    return 2 * len(first & second) / (len(first) + len(second) or 1)


def frame(texts: Sequence[str]) -> Frame:
    """Split texts into the words that all have, in order, and the gaps where they differ."""
    spelt = [[word[0] for word in _WORD.finditer(text)] for text in texts]
    shared = words(texts[0])
    places = [list(range(len(shared)))]
    for text in texts[1:]:
        blocks = SequenceMatcher(None, shared, words(text), autojunk=False).get_matching_blocks()
        kept = [a + offset for a, _, size in blocks for offset in range(size)]
        shared = [shared[index] for index in kept]
        places = [[row[index] for index in kept] for row in places]
        places.append([b + offset for _, b, size in blocks for offset in range(size)])
    bounds = [[-1, *row, len(tokens)] for row, tokens in zip(places, spelt, strict=True)]
    fixed, gaps = [""], []
    for index in range(len(shared) + 1):
        between = [
            "".join(t[b[index] + 1 : b[index + 1]]) for t, b in zip(spelt, bounds, strict=True)
        ]
        if any(between):
            fixed[-1] += " " if max(between, key=bool).startswith((" ", "\n")) else ""
            gaps.append([value.strip() for value in between])
            fixed.append("")
        if index < len(shared):
            fixed[-1] += spelt[0][places[0][index]]
    return Frame(fixed, gaps)


def bind(template: str, text: str) -> tuple[dict[str, str], float]:
    """The values that a text gives a template's slots, and how well the rest agrees, from 0 to 1."""
    values: dict[str, str] = {}
    shared = frame([template, text])
    agreed, differing = len(words(shared.text([""] * len(shared.gaps)))), 0
    for ours, theirs in shared.gaps:
        if slot := SLOT.search(ours):
            values.setdefault(slot[1], theirs)
            differing += len(words(SLOT.sub("", ours)))
        else:
            differing += max(len(words(ours)), len(words(theirs)))
    return values, agreed / (agreed + differing or 1)


def abstract(action: str, values: Mapping[str, str]) -> str:
    """Put slots where their values stand in an action, longest value first. The verb stays."""
    slots = {value.casefold(): name for name, value in reversed(list(values.items())) if value}
    if not slots:
        return action
    either = "|".join(map(re.escape, sorted(slots, key=len, reverse=True)))
    pattern = rf"(?<![A-Za-z0-9{{])(?:{either})(?![A-Za-z0-9}}])|{SLOT.pattern}"

    def slot(found: re.Match[str]) -> str:
        name = slots.get(found[0].casefold())
        return f"{{{name}}}" if name else found[0]

    start = len(verb(action))
    return action[:start] + re.sub(pattern, slot, action[start:], flags=re.IGNORECASE)


def align(sequences: Sequence[Sequence[str]]) -> list[dict[int, int]]:
    """Columns of actions that play the same part: each maps a sequence to its action's index.

    Sequences are added in the order given, so the most typical should come first.
    """
    likeness = cache(_likeness)
    columns: list[dict[int, int]] = []
    for row, sequence in enumerate(sequences):
        held = [[sequences[r][index] for r, index in column.items()] for column in columns]
        columns = _add(columns, row, _scores(held, sequence, likeness))
        if not row:
            columns = [{0: index} for index in range(len(sequence))]
    return columns


def _likeness(first: str, second: str) -> float:
    return 0.1 + overlap(words(first)[1:] or "-", words(second)[1:] or "-") ** 2


def _scores(
    columns: list[list[str]], sequence: Sequence[str], likeness: Callable[[str, str], float]
) -> list[list[float]]:
    """How much each action gains by joining each column. Only those with its verb can be joined."""
    verbs = [verb(action) for action in sequence]
    table = []
    for held in columns:
        kind = verb(held[0])
        table.append(
            [
                sum(likeness(other, action) for other in held) if kind == its else 0.0
                for action, its in zip(sequence, verbs, strict=True)
            ]
        )
    return table


def _add(
    columns: list[dict[int, int]], row: int, scores: list[list[float]]
) -> list[dict[int, int]]:
    """Needleman-Wunsch with free gaps. Ties go to the later pair: a walk is known by its end."""
    length = len(scores[0]) if scores else 0
    best = [[0.0] * (length + 1)]
    for gains in scores:
        above, line = best[-1], [0.0]
        for index, gain in enumerate(gains):
            line.append(max(above[index] + gain, above[index + 1], line[-1]))
        best.append(line)
    merged = []
    column, index = len(columns), length
    while column or index:
        gain = scores[column - 1][index - 1] if column and index else 0.0
        if gain and best[column][index] <= best[column - 1][index - 1] + gain + 1e-9:
            column, index = column - 1, index - 1
            merged.append({**columns[column], row: index})
        elif column and (not index or best[column][index] == best[column - 1][index]):
            column -= 1
            merged.append(columns[column])
        else:
            index -= 1
            merged.append({row: index})
    return merged[::-1]
