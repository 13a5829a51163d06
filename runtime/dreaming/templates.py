"""The rule-based consolidator of procedures: instances of one task become one with slots.

Slots in the summary are filled from the text of a task. The others are open: what they have been
is listed in the details, because a place or a name that worked before is worth trying first.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import count, product
from string import ascii_lowercase
from typing import Any, NamedTuple

import msgspec

from dreamfold.dreaming.alignment import abstract, align, bind, frame, overlap, words
from dreamfold.dreaming.families import families, is_instance, same_task
from dreamfold.events.payloads import Entry
from dreamfold.projections.items import Draft, Item
from dreamfold.projections.text import count_tokens
from dreamfold.writing.notation import (
    SLOT,
    Step,
    fill,
    gist,
    read_call,
    read_details,
    read_step,
    slot_for,
    verb,
    write_call,
    write_choices,
)

__all__ = ["is_instance", "merge_procedures"]

_AGREED = 0.75
_OPTIONAL = 0.15
_MOST_CHOICES = 12
_MOST_NOTES = 8
_MOST_RUNS = 40
# By variant: the share of instances that must have a step for it to be kept.
_SUPPORT = (0.5, 0.35, 0.65, 0.2)


class _Run(NamedTuple):
    """One way in which the task was done, and the values that its slots had."""

    task: str
    steps: list[Step]
    values: dict[str, str]


def merge_procedures(memories: Sequence[Item], variant: int = 0) -> list[Draft]:
    """One smaller procedure for each task that several of these memories are instances of.

    A draft cites the memories that it replaces, and `is_instance` holds for each. Memories that no
    draft cites are to stay. Other variants weigh the evidence differently; 0 is the best guess.
    """
    procedures = [(m, m.entry) for m in memories if m.entry and m.entry.kind == "procedural"]
    worked = [(item, entry) for item, entry in procedures if entry.steps]
    groups = [[worked[i] for i in family] for family in families([entry for _, entry in worked])]
    merged = [_merge(group, variant) for group in groups]
    for item, entry in procedures:
        if not entry.steps:
            fitting = (i for i, kept in enumerate(merged) if same_task(entry, kept))
            if (index := next(fitting, None)) is None:
                groups.append([(item, entry)])
                merged.append(entry)
            else:
                groups[index].append((item, entry))
    drafts = []
    for group, procedure in zip(groups, merged, strict=True):
        procedure = _with_notes(procedure, [entry for _, entry in group])
        replaced = [item for item, entry in group if is_instance(entry, procedure)]
        before = sum(count_tokens(item.text) for item in replaced)
        if len(replaced) > 1 and count_tokens(procedure.text) < before:
            drafts.append(Draft(procedure, tuple(sorted(item.position for item in replaced))))
    return drafts


def _with_notes(procedure: Entry, members: Sequence[Entry]) -> Entry:
    """Add the members' warnings and other remarks, once each."""
    choices, _ = read_details(procedure.details)
    notes: dict[str, str] = {}
    for entry in members:
        for note in read_details(entry.details)[1]:
            notes.setdefault(gist(note), note)
    lines = [write_choices(*choice) for choice in choices.items()]
    lines += list(notes.values())[:_MOST_NOTES]
    return msgspec.structs.replace(procedure, details="\n".join(lines))


def _merge(group: Sequence[tuple[Item, Entry]], variant: int) -> Entry:
    if len(group) == 1:
        return group[0][1]
    runs = [run for item, entry in group for run in _runs(entry, len(item.sources))]
    names = _names()
    summary = _summary(runs, names)
    runs = _typical_first(runs)[:_MOST_RUNS]
    runs.insert(0, runs.pop(variant // len(_SUPPORT) % len(runs)))
    steps, choices = _steps(runs, names, _SUPPORT[variant % len(_SUPPORT)])
    return Entry(
        kind="procedural",
        summary=summary,
        steps=tuple(map(str, steps)),
        details="\n".join(write_choices(*choice) for choice in choices.items()),
    )


def _runs(entry: Entry, sources: int) -> Iterator[_Run]:
    """An instance is one run. A merged procedure stands for several, with each of its choices."""
    choices, _ = read_details(entry.details)
    merged = choices or SLOT.search(entry.summary)
    # Its slots are renamed, so that they cannot be taken for the new ones.
    old = {name: f"{{old_{name}}}" for name in SLOT.findall(entry.summary)}
    for turn in range(max(sources, *map(len, choices.values()), 2) if merged else 1):
        chosen = {name: fill(had[turn % len(had)], old) for name, had in choices.items()}
        steps = [read_step(fill(step, old | chosen)) for step in entry.steps]
        yield _Run(
            fill(entry.summary, old), [s for s in steps if not s.optional or turn % 3 == 0], {}
        )


def _names() -> Iterator[str]:
    for length in count(1):
        yield from map("".join, product(ascii_lowercase, repeat=length))


def _summary(runs: Sequence[_Run], names: Iterator[str]) -> str:
    """The task with a slot wherever the runs differ. Notes each run's values."""
    shared = frame([run.task for run in runs])
    if any(len(words(value)) > 6 for gap in shared.gaps for value in gap):
        # Requests in people's own words share no frame: the most typical speaks for all.
        task = max(
            (run.task for run in runs),
            key=lambda t: sum(overlap(words(t), words(r.task)) for r in runs),
        )
        return task
    slots: dict[tuple[str, ...], str] = {}
    for gap in shared.gaps:
        if tuple(gap) not in slots:
            slots[tuple(gap)] = name = next(names)
            for run, value in zip(runs, gap, strict=True):
                run.values[name] = value
    return shared.text([f"{{{slots[tuple(gap)]}}}" for gap in shared.gaps])


def _pattern(run: _Run) -> list[str]:
    return [abstract(step.action, run.values) for step in run.steps]


def _typical_first(runs: Sequence[_Run]) -> list[_Run]:
    patterns = [set(_pattern(run)) for run in runs]
    uses = Counter(action for pattern in patterns for action in pattern)
    scores = [sum(uses[action] / len(runs) - 0.4 for action in sorted(p)) for p in patterns]
    return [runs[index] for index in sorted(range(len(runs)), key=lambda index: -scores[index])]


def _steps(
    runs: Sequence[_Run], names: Iterator[str], support: float
) -> tuple[list[Step], dict[str, list[str]]]:
    """The steps that most runs share, and the values of the open slots in them."""
    columns = align([_pattern(run) for run in runs])
    steps: dict[int, Step] = {}
    choices: dict[str, list[str]] = {}
    for place, column in enumerate(columns):
        if len(column) > support * len(runs):
            taken = [(runs[row], runs[row].steps[index]) for row, index in column.items()]
            action = _generalise([(run, step.action) for run, step in taken], names, choices)
            steps[place] = Step(action, max(step.times for _, step in taken))
    for place, column in enumerate(columns):
        if place not in steps:
            actions = [abstract(runs[r].steps[i].action, runs[r].values) for r, i in column.items()]
            action, uses = Counter(actions).most_common(1)[0]
            if uses >= max(2, _OPTIONAL * len(runs)) and SLOT.search(action):
                steps[place] = Step(action, optional=True)
    return [steps[place] for place in sorted(steps)], choices


def _generalise(
    taken: Sequence[tuple[_Run, str]], names: Iterator[str], choices: dict[str, list[str]]
) -> str:
    """One action that stands for what several runs did at one point."""
    patterns = [abstract(action, run.values) for run, action in taken]
    calls = [call for pattern in patterns if (call := read_call(pattern))]
    if len(calls) == len(taken):
        return _generalise_call(calls)
    candidates = dict.fromkeys([*(action for _, action in taken), *patterns])
    hits = {c: sum(fill(c, run.values) == action for run, action in taken) for c in candidates}
    best = max(hits, key=hits.__getitem__)
    if hits[best] >= _AGREED * len(taken):
        return best
    shared = frame(patterns)
    fillers = []
    for gap in shared.gaps:
        seen = Counter(gap)
        value, uses = seen.most_common(1)[0]
        if uses < _AGREED * len(gap):
            name = next(names)
            choices[name] = [value for value, _ in seen.most_common(_MOST_CHOICES) if value]
            for (run, _), own in zip(taken, gap, strict=True):
                run.values[name] = fill(own, run.values)
            value = f"{{{name}}}"
        fillers.append(value)
    return re.sub(" +", " ", shared.text(fillers))


def _generalise_call(calls: Sequence[tuple[str, dict[str, Any]]]) -> str:
    """Keep the arguments on which all calls agree, and name a slot after each of the others."""
    tool, first = calls[0]
    arguments = {}
    for key in dict.fromkeys(key for _, given in calls for key in given):
        same = all(key in given and given[key] == first.get(key) for _, given in calls)
        arguments[key] = first[key] if same else slot_for(key)
    return write_call(tool, arguments)
