"""Telling which procedures are instances of one task, with no labels to go by.

Two task texts name one task if what differs between them is an argument: a number, or words that
the steps go on to use. Any other difference, such as "open" against "close", may ask for other
steps, and keeps the two apart unless their steps agree all the same.
"""

from collections import defaultdict
from collections.abc import Sequence
from itertools import groupby
from typing import TypeVar

from dreamfold.dreaming.alignment import abstract, bind, frame, overlap, words
from dreamfold.events.payloads import Entry
from dreamfold.projections.text import STOP_WORDS, terms
from dreamfold.writing.notation import SLOT, gist, read_call, read_details, read_step, verb

_T = TypeVar("_T")

_SIMILAR_TASKS = 0.6
_FITS = 0.9
_SIMILAR_VERBS = 0.5
_SIMILAR_REQUESTS = 0.3


def is_instance(memory: Entry, procedure: Entry) -> bool:
    """Whether a procedure says what a memory does: its task, its kind of steps and its warnings."""
    if memory.kind != "procedural" or procedure.kind != "procedural":
        return False
    kept = {gist(note) for note in read_details(procedure.details)[1]}
    if any(gist(note) not in kept for note in read_details(memory.details)[1]):
        return False
    return same_task(memory, procedure)


def same_task(memory: Entry, procedure: Entry) -> bool:
    """Whether a memory's task fills the procedure's slots, and is done in a like way."""
    if _same_calls(memory, procedure):
        return True
    if memory.steps and overlap(_verbs(memory), _verbs(procedure)) < _SIMILAR_VERBS:
        return False
    if not terms(SLOT.sub("", procedure.summary)):
        return False
    values, agreement = bind(procedure.summary, memory.summary)
    # A slot stands for a name or a phrase, never for most of another task.
    swallowed = sum(len(words(value)) for value in values.values())
    return agreement == 1 and swallowed <= 6 * len(values)


def families(entries: Sequence[Entry]) -> list[list[int]]:
    """Group entries that have steps by task. Returns their indexes, each in one group."""
    found = [part for group in _alike(entries) for part in _split(entries, group)]
    found.sort(key=len, reverse=True)
    kept: list[tuple[list[int], Entry]] = []
    for group in found:
        for members, outline in kept:
            if _joins([entries[index] for index in group], outline, len(members)):
                members += group
                break
        else:
            kept.append((group, _outline([entries[index] for index in group])))
    return [sorted(members) for members, _ in kept]


def _verbs(entry: Entry) -> list[str]:
    return [verb(step) for step in entry.steps]


def _same_calls(first: Entry, second: Entry) -> bool:
    """People word one request in many ways, so tool calls are told apart by the tools used."""
    if not first.steps or not all(read_call(read_step(s).unrolled()[0]) for s in first.steps):
        return False
    ours, theirs = ([tool for tool, _ in groupby(_verbs(entry))] for entry in (first, second))
    asked = (terms(SLOT.sub("", entry.summary)) for entry in (first, second))
    return ours == theirs and overlap(*asked) >= _SIMILAR_REQUESTS


def _arguments(entry: Entry) -> set[str]:
    """The words that the steps act on. The entry's own slots count among them."""
    used = {word for step in entry.steps for word in words(step)} - set(_verbs(entry))
    return used | {slot[0] for slot in SLOT.finditer(entry.summary)}


def _alike(entries: Sequence[Entry]) -> list[list[int]]:
    """Rough groups, by the words of the task that are not arguments."""
    groups: list[tuple[set[str], list[int]]] = []
    for index, entry in enumerate(entries):
        said = set(words(entry.summary))
        plain = said - (_arguments(entry) - STOP_WORDS)
        scores = [overlap(plain, theirs) for theirs, _ in groups]
        if scores and max(scores) >= _SIMILAR_TASKS:
            groups[scores.index(max(scores))][1].append(index)
        else:
            groups.append((plain, [index]))
    return [members for _, members in groups]


def _split(entries: Sequence[Entry], group: list[int]) -> list[list[int]]:
    """Part a group wherever its tasks differ in something that is not an argument."""
    if len(group) < 2:
        return [group]
    members = [entries[index] for index in group]
    used = [_arguments(entry) for entry in members]
    gaps = frame([entry.summary for entry in members]).gaps
    splits = []
    for gap in gaps:
        said = [words(value) for value in gap]
        arguments = {w for value, own in zip(said, used, strict=True) for w in value if w in own}
        parts = defaultdict(list)
        for index, value in zip(group, said, strict=True):
            rest = (w for w in value if w not in arguments and w.isalpha() and w not in STOP_WORDS)
            parts[next(rest, "")].append(index)
        if len(parts) > 1:
            splits.append(list(parts.values()))
    if not splits or _done_alike(members, gaps):
        return [group]
    return [piece for part in min(splits, key=len) for piece in _split(entries, part)]


def _done_alike(members: Sequence[Entry], gaps: list[list[str]]) -> bool:
    """Whether the steps are the same but for the words that come from the task."""
    ways = set()
    for row, entry in enumerate(members):
        values = {"_" * (place + 1): gap[row] for place, gap in enumerate(gaps)}
        ways.add(tuple(abstract(step, values) for step in entry.steps))
    return len(ways) == 1


def _outline(members: Sequence[Entry]) -> Entry:
    shared = frame([entry.summary for entry in members])
    slots = [f"{{x{'_' * place}}}" for place in range(len(shared.gaps))]
    return Entry(kind="procedural", summary=shared.text(slots), steps=members[0].steps)


def _joins(group: Sequence[Entry], outline: Entry, size: int) -> bool:
    """Whether a group is only a special case of a family that is at least as large."""
    return all(same_task(entry, outline) for entry in group)
