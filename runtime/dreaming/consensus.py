"""The one way of doing a task that several runs of it agree on.

Runs are lined up step by step. What most of them did is kept and the rest was a detour. Where they
did the same thing to different objects, the object becomes a slot.
"""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import count, pairwise, product
from string import ascii_lowercase
from typing import Any, NamedTuple

from dreamfold.dreaming.alignment import (
    SLOT_WORDS,
    Action,
    Frame,
    abstract,
    align,
    frame,
    overlap,
    words,
)
from dreamfold.projections.text import STOP_WORDS, count_tokens
from dreamfold.writing.notation import SLOT, THEN, Step, fill, read_call, slot_for, verb, write_call

_MOST_RUNS = 40
_SETTING = re.compile(r"[a-z_ -]{1,30}")
_CHOICE_TOKENS = 60
# Shares of the runs: above which a value needs no slot, that make a likeness more than chance,
# and that make a step worth a mention.
_FIXED = 0.8
_AGREED = 0.75
_OPTIONAL = 0.15
# By variant, the share of the runs that must have taken a step for it to be kept.
_SUPPORT = (0.5, 0.3, 0.7)


class _Act(NamedTuple):
    text: str
    times: int
    # It is repeated together with the action before it.
    joined: bool


class Run:
    """One way in which the task was done, and the values that the slots had in it."""

    def __init__(self, task: str, steps: Sequence[Step]) -> None:
        self.task = task
        self.acts = [
            _Act(text, step.times, place > 0)
            for step in steps
            for place, text in enumerate(step.actions)
        ]
        self.values: dict[str, str] = {}

    def actions(self) -> list[Action]:
        texts = [act.text for act in self.acts]
        pairs = pairwise([*texts, ""])
        return [Action(text, abstract(text, self.values), verb(after)) for text, after in pairs]


_Column = list[tuple[Run, _Act]]


def consensus(runs: Sequence[Run], variant: int) -> tuple[str, list[Step], dict[str, list[str]]]:
    """The task with its slots, the steps, and the values that each open slot has had."""
    slots = _Slots()
    task = slots.task(runs)
    runs = _typical_first(runs)[:_MOST_RUNS]
    runs.insert(0, runs.pop(variant // len(_SUPPORT) % len(runs)))
    columns = [
        [(runs[row], runs[row].acts[index]) for row, index in column.items()]
        for column in align([run.actions() for run in runs])
    ]
    needed = _SUPPORT[variant % len(_SUPPORT)] * len(runs)
    usual = {place: slots.action(c) for place, c in enumerate(columns) if len(c) > needed}
    usual = _without_passages(usual, slots.choices)
    steps: list[Step] = []
    for place, column in enumerate(columns):
        if place in usual:
            _append(steps, usual[place], [act for _, act in column])
        elif action := slots.occasional(column, len(runs), list(usual.values())):
            steps.append(Step(action, optional=True))
    used = {name for step in steps for name in SLOT.findall(step.action)}
    task = task or _typical_request(runs, used)
    return task, steps, {name: had for name, had in slots.choices.items() if name in used}


def _typical_first(runs: Sequence[Run]) -> list[Run]:
    """A run is typical if it has the common actions and few others."""
    patterns = [{action.pattern for action in run.actions()} for run in runs]
    uses = Counter(action for pattern in patterns for action in pattern)
    scores = [sum(5 * uses[action] - 2 * len(runs) for action in pattern) for pattern in patterns]
    return [runs[index] for index in sorted(range(len(runs)), key=lambda index: -scores[index])]


def _without_passages(actions: dict[int, str], choices: dict[str, list[str]]) -> dict[int, str]:
    """Drop what only leads to the next action of its kind, by a way that differs from run to run."""
    uses = Counter(name for action in actions.values() for name in SLOT.findall(action))
    following = dict(zip(actions, list(actions.values())[1:], strict=False))
    return {
        place: action
        for place, action in actions.items()
        if not (
            verb(following.get(place, "")) == verb(action)
            and (names := SLOT.findall(action))
            and all(name in choices and uses[name] == 1 for name in names)
            and not choices.keys() & SLOT.findall(following[place])
        )
    }


def _append(steps: list[Step], action: str, acts: Sequence[_Act]) -> None:
    """Add a step, repeated as often as would have been enough for three runs in four."""
    times = sorted(act.times for act in acts)[3 * len(acts) // 4]
    if sum(act.joined for act in acts) > len(acts) / 2 and steps and steps[-1].times > 1:
        steps[-1] = steps[-1]._replace(action=steps[-1].action + THEN + action)
    elif steps and steps[-1].action == action and not steps[-1].optional:
        steps[-1] = Step(action, steps[-1].times + times)
    else:
        steps.append(Step(action, times))


class _Slots:
    """Hands out slots, and notes in each run the value that it gives them."""

    def __init__(self) -> None:
        self.choices: dict[str, list[str]] = {}
        self._taken: set[str] = set()
        self._names = (
            "".join(name) for size in count(1) for name in product(ascii_lowercase, repeat=size)
        )

    def task(self, runs: Sequence[Run]) -> str | None:
        """The task with a slot wherever the runs differ, or None if they share no wording."""
        shared = frame([run.task for run in runs])
        given = [_arguments(run) for run in runs]
        values = {value for gap in shared.gaps for value in gap}
        if any(len(words(v)) > SLOT_WORDS or (any(given) and not _is_name(v)) for v in values):
            return None
        names: dict[tuple[str, ...], str] = {}
        for gap in map(tuple, shared.gaps):
            if gap not in names:
                named = Counter(
                    n for v, own in zip(gap, given, strict=True) for n in own if own[n] == v
                )
                names[gap] = self._new(runs, gap, max(named, key=named.__getitem__, default=None))
        return shared.text([f"{{{names[tuple(gap)]}}}" for gap in shared.gaps])

    def action(self, column: _Column) -> str:
        """One action that stands for what several runs did at one point."""
        patterns = self._patterns(column)
        calls = [call for pattern in patterns if (call := read_call(pattern))]
        if len(calls) == len(column):
            return self._call(calls)
        best, uses = Counter(patterns).most_common(1)[0]
        if uses > _FIXED * len(column):
            return best
        runs, shared = self._frame([run for run, _ in column], patterns)
        fillers = []
        for gap in shared.gaps:
            value, uses = Counter(gap).most_common(1)[0]
            fillers.append(value if uses > _FIXED * len(gap) else self._open(runs, gap))
        return " ".join(shared.text(fillers).split())

    def occasional(self, column: _Column, runs: int, usual: Sequence[str]) -> str | None:
        """What only some runs had to do to an object of the task, such as unlocking it."""
        action, uses = Counter(self._patterns(column)).most_common(1)[0]
        known = {
            verb(other) for other in usual if set(SLOT.findall(other)) & set(SLOT.findall(action))
        }
        common = uses >= max(2, _OPTIONAL * runs)
        return action if common and known and verb(action) not in known else None

    def _call(self, calls: Sequence[tuple[str, dict[str, Any]]]) -> str:
        """Keep the arguments on which all calls agree, and name a slot after each of the others."""
        arguments = {}
        for key in dict.fromkeys(key for _, given in calls for key in given):
            values = [given[key] for _, given in calls if key in given]
            same = values.count(values[0]) == len(calls)
            if same and (not slot_for(key).endswith("_id}") or SLOT.search(str(values[0]))):
                arguments[key] = values[0]
            elif same:
                # The runs may all have been for one customer, whose id is no part of the method.
                arguments[key] = slot_for(key)
                self.choices.setdefault(slot_for(key)[1:-1], [str(values[0])])
            elif 2 * len(values) >= len(calls):
                arguments[key] = slot_for(key)
                # Settings that recur are worth listing, and other people's ids are not.
                seen = Counter(v for v in values if isinstance(v, str) and _SETTING.fullmatch(v))
                if len(seen) > 1 and 2 * len(seen) <= seen.total():
                    self.choices.setdefault(slot_for(key)[1:-1], [v for v, _ in seen.most_common()])
        return write_call(calls[0][0], arguments)

    def _patterns(self, column: _Column) -> list[str]:
        """The actions with slots in them, but not where a value turns up by coincidence."""

        def holds(act: _Act, value: str) -> bool:
            return (
                value.casefold() in act.text.casefold()
                and abstract(act.text, {"_": value}) != act.text
            )

        rows: dict[str, set[int]] = {}
        for row, (run, act) in enumerate(column):
            for name, value in run.values.items():
                if holds(act, value):
                    rows.setdefault(name, set()).add(row)
        # Which of the task's slots is meant may itself be the choice, as in "if so A, else B".
        from_task = set().union(*(held for name, held in rows.items() if name not in self.choices))
        either = len(from_task) >= 0.9 * len(column)
        real = []
        for name in sorted(rows, key=lambda name: -len(rows[name])):
            share = _AGREED if name in self.choices else 0 if either else 1 / 3
            value = column[min(rows[name])][0].values[name]
            constant = all(holds(act, value) for _, act in column)
            if len(rows[name]) >= share * len(column) and (
                len(rows[name]) == len(column) or not constant
            ):
                real.append(name)
        return [
            abstract(act.text, {name: run.values[name] for name in real if name in run.values})
            for run, act in column
        ]

    def _frame(self, runs: list[Run], patterns: list[str]) -> tuple[list[Run], Frame]:
        """The frame of the patterns, leaving out the few that would wreck it."""
        uses = Counter(word for pattern in patterns for word in set(words(pattern)))
        usual = {word for word, seen in uses.items() if seen >= _AGREED * len(patterns)}
        rows = [row for row, pattern in enumerate(patterns) if usual <= set(words(pattern))]
        rows = rows if len(rows) > 1 else list(range(len(runs)))
        shared = frame([patterns[row] for row in rows])
        if len(shared.gaps) > 2 or (len(shared.gaps) == 2 and not all(map(all, shared.gaps))):
            shared = shared.joined()
        return [runs[row] for row in rows], shared

    def _open(self, runs: Sequence[Run], gap: Sequence[str]) -> str:
        """A slot for these values: an earlier one, if most runs gave it the same."""
        values = [fill(value, run.values) for run, value in zip(runs, gap, strict=True)]
        for name in reversed(self.choices):
            same = sum(run.values.get(name) == v for run, v in zip(runs, values, strict=True))
            if same >= _AGREED * len(runs):
                return f"{{{name}}}"
        name = self._new(runs, values)
        had: list[str] = []
        for value, _ in Counter(filter(None, gap)).most_common():
            if not had or count_tokens(" | ".join([*had, value])) <= _CHOICE_TOKENS:
                had.append(value)
        self.choices[name] = had
        return f"{{{name}}}"

    def _new(self, runs: Sequence[Run], values: Sequence[str], name: str | None = None) -> str:
        while name is None or name in self._taken:
            name = next(self._names)
        self._taken.add(name)
        for run, value in zip(runs, values, strict=True):
            run.values[name] = value
        return name


def _typical_request(runs: Sequence[Run], slots: set[str]) -> str:
    """Requests in people's own words share no frame, so one speaks for all, less its arguments."""
    said = [set(words(run.task)) for run in runs]
    _, run = max(
        zip(said, runs, strict=True), key=lambda pair: sum(overlap(pair[0], s) for s in said)
    )
    return abstract(run.task, {name: v for name, v in _arguments(run).items() if name in slots})


def _arguments(run: Run) -> dict[str, str]:
    """What a run passed to its tools, by the name of the slot for each argument."""
    calls = filter(None, (read_call(act.text) for act in run.acts))
    return {
        slot_for(key)[1:-1]: str(value)
        for _, arguments in calls
        for key, value in arguments.items()
        if isinstance(value, str | int | float) and value != slot_for(key)
    }


def _is_name(value: str) -> bool:
    return any(word[-1].isalnum() and word not in STOP_WORDS for word in words(value)) or bool(
        SLOT.search(value)
    )
