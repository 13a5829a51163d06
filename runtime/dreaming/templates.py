"""The rule-based consolidator of procedures: instances of one task become one with slots.

Slots in the summary are filled from the text of a task. The others are open: what they have been
is listed in the details, because a place or a name that worked before is worth trying first.
"""

from collections.abc import Iterator, Sequence

import msgspec

from dreamfold.dreaming.consensus import consensus
from dreamfold.dreaming.families import families
from dreamfold.dreaming.instances import is_instance, same_task
from dreamfold.dreaming.slots import Run
from dreamfold.events.payloads import Entry
from dreamfold.projections.items import Draft, Item
from dreamfold.projections.text import count_tokens
from dreamfold.writing.notation import SLOT, fill, gist, read_details, read_step, write_choices

__all__ = ["is_instance", "merge_procedures"]

_MOST_NOTES = 8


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
    task, steps, choices = consensus(runs, variant)
    details = "\n".join(write_choices(*choice) for choice in choices.items())
    return Entry(kind="procedural", summary=task, steps=tuple(map(str, steps)), details=details)


def _runs(entry: Entry, sources: int) -> Iterator[Run]:
    """An instance is one run. A merged procedure stands for several, with each of its choices."""
    # The commonest value comes up twice, so that it stays ahead.
    choices = {name: [had[0], *had] for name, had in read_details(entry.details)[0].items()}
    merged = choices or SLOT.search(entry.summary)
    # The task's slots are renamed, so that they cannot be taken for the new ones.
    old = {name: f"{{old_{name}}}" for name in SLOT.findall(entry.summary)}
    for turn in range(max(sources, *map(len, choices.values()), 2) if merged else 1):
        chosen = dict(old)
        for name, had in choices.items():
            chosen[name] = fill(had[turn % len(had)], chosen)
        steps = [read_step(fill(step, chosen)) for step in entry.steps]
        taken = [step for step in steps if not step.optional or turn % 3 == 0]
        yield Run(fill(entry.summary, old), taken)
