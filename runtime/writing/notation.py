"""How a procedure is written down: slots, repeats, tool calls, choices and warnings.

It all reads as plain text to a language model, and can be parsed back for merging.
"""

import json
import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

SLOT = re.compile(r"\{([a-z][a-z_]*)\}")
THEN = " then "
# Between the wordings of a task.
OR = "\nOr: "

_MARKS = re.compile(r"(.*?)(?: \((\d{1,4}) times\))?( \(if needed\))?", re.DOTALL)
_CALL = re.compile(r"([\w.:/-]+)\((\{.*\})?\)", re.DOTALL)
_CHOICES = re.compile(rf"{SLOT.pattern} has been: (.*)")
_WARNING = re.compile(r"Warning: `(.*?)` failed: (.*)")


class Step(NamedTuple):
    """An action, or several joined by `THEN` that are repeated together."""

    action: str
    times: int = 1
    optional: bool = False

    def __str__(self) -> str:
        times = f" ({self.times} times)" if self.times > 1 else ""
        return f"{self.action}{times}{' (if needed)' if self.optional else ''}"

    @property
    def actions(self) -> list[str]:
        return self.action.split(THEN) if self.times > 1 else [self.action]


def read_step(text: str) -> Step:
    marks = _MARKS.fullmatch(text)
    assert marks  # Every part of the pattern is optional.
    return Step(marks[1], int(marks[2] or 1), bool(marks[3]))


def read_call(action: str) -> tuple[str, dict[str, Any]] | None:
    """The tool and arguments of `name(arguments as JSON)`, or None for any other action."""
    if not (call := _CALL.fullmatch(action)):
        return None
    try:
        return call[1], json.loads(call[2] or "{}")
    except (ValueError, RecursionError):
        return None


def write_call(tool: str, arguments: Mapping[str, Any]) -> str:
    return f"{tool}({json.dumps(arguments, ensure_ascii=False) if arguments else ''})"


def verb(action: str) -> str:
    """What kind of action this is: a tool's name, or a command's first word."""
    return re.split(r"[\s(]", action, maxsplit=1)[0].casefold()


def slot_for(argument: str) -> str:
    """A slot named after a tool's argument."""
    name = "_".join(re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", "_", argument).lower()))
    return f"{{{name or 'value'}}}"


def fill(text: str, values: Mapping[str, str]) -> str:
    """Put values into their slots, leaving the other slots open."""
    return SLOT.sub(lambda slot: values.get(slot[1], slot[0]), text)


def write_choices(slot: str, values: Iterable[str]) -> str:
    return f"{{{slot}}} has been: {' | '.join(values)}"


def read_details(details: str) -> tuple[dict[str, list[str]], list[str]]:
    """The values that each open slot has had, commonest first, and the remaining lines."""
    choices, notes = {}, []
    for line in details.splitlines():
        if found := _CHOICES.fullmatch(line):
            choices[found[1]] = found[2].split(" | ")
        elif line.strip():
            notes.append(line)
    return choices, notes


def write_warning(action: str, answer: str) -> str:
    return f"Warning: `{action}` failed: {answer}"


def gist(note: str) -> str:
    """What two notes share if they say the same: for a warning, the verb and the complaint."""
    if not (warning := _WARNING.fullmatch(note)):
        return note
    echoed = set(re.findall(r"\w+", warning[1].casefold()))
    said = re.findall(r"\w+", warning[2].casefold())
    return " ".join([verb(warning[1]), *(w for w in said if w.isalpha() and w not in echoed)])
