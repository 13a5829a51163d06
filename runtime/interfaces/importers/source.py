"""A path to import: its files, the format of each, and their entries in order."""

import os
from collections.abc import Iterator
from contextlib import ExitStack
from functools import cached_property
from itertools import islice
from typing import Any, Protocol, Self

from dreamfold.errors import InputError
from dreamfold.interfaces.importers import chatgpt, claude, claude_code, mem0, plain
from dreamfold.interfaces.importers.entries import Entry, Fact, LeftOut, Problem, guarded
from dreamfold.interfaces.importers.files import File, find_files
from dreamfold.interfaces.importers.records import Record, Unfinished, read_records


class Reader(Protocol):
    def recognises(self, record: Any) -> bool: ...

    def read(self, place: str, record: Any) -> Iterator[Entry]: ...


# From the most particular shape to the loosest.
READERS: dict[str, Reader] = {
    "chatgpt": chatgpt,
    "claude": claude,
    "claude-code": claude_code,
    "mem0": mem0,
    "messages": plain,
}
_RECORDS_TO_RECOGNISE = 100


class Source:
    """Making one reads enough to refuse what cannot be imported, before anything is written."""

    def __init__(self, path: str | os.PathLike[str], format: str | None = None) -> None:
        if not isinstance(path, str | os.PathLike):
            raise InputError(f"The file to import must be a path, not {type(path).__name__}.")
        if format is not None and format not in READERS:
            raise InputError(f"There is no format {format!r}. Use one of {', '.join(READERS)}.")
        with ExitStack() as stack:
            files, self._other_files = find_files(path, stack)
            self._files = [(file, format or _recognise(file)) for file in files]
            self.formats = sorted({found for _, found in self._files if isinstance(found, str)})
            if not self.formats and isinstance(refusal := self._files[0][1], Problem):
                raise InputError(f"Cannot import {refusal.place}: {refusal.reason}")
            self._stack = stack.pop_all()
        self.total_bytes = sum(file.size for file in files)
        self.read_bytes = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def check_users(self, user: str | None, bank_each: bool) -> None:
        """Refuse an import that would mix several users' facts in one bank, or import nobody's."""
        if (user is not None or bank_each) and self.formats != ["mem0"]:
            raise InputError("Only a mem0 file says which user a record is about.")
        if "mem0" not in self.formats:
            return
        users = self._users
        listed = ", ".join(map(repr, users[:5])) + (", ..." if len(users) > 5 else "")
        if user is not None and user not in users:
            raise InputError(f"The file has no facts of {user!r}. Its users: {listed or 'none'}.")
        if user is None and len(users) > 1 and not bank_each:
            raise InputError(
                f"The file has facts of {len(users)} users ({listed}), and a bank is one owner's. "
                "Choose one with --user, or give each a bank with --bank-per-user."
            )

    @cached_property
    def _users(self) -> list[str]:
        facts = (entry for entry in self.entries() if isinstance(entry, Fact))
        return sorted({fact.user for fact in facts if fact.user is not None})

    def entries(self) -> Iterator[Entry | File]:
        """Each file, followed by what it holds."""
        yield LeftOut("other files", self._other_files)
        self.read_bytes = before = 0
        for file, format in self._files:
            yield file
            if isinstance(format, Problem):
                yield format
            else:
                yield from self._read(file, format, before)
            self.read_bytes = before = before + file.size

    def _read(self, file: File, format: str, before: int) -> Iterator[Entry]:
        for record in read_records(file):
            if isinstance(record, Record):
                self.read_bytes = before + record.offset
                yield from guarded(READERS[format].read, record.place, record.value)
            elif isinstance(record, Unfinished) and format == "claude-code":
                yield LeftOut(f"line still being written ({record.place})")
            else:
                yield record


def _recognise(file: File) -> str | Problem:
    first: Record | Problem | None = None
    for record in islice(read_records(file), _RECORDS_TO_RECOGNISE):
        first = first or record
        for format, reader in READERS.items():
            if isinstance(record, Record) and reader.recognises(record.value):
                return format
    if isinstance(first, Problem):
        return first
    if first is None:
        return Problem(file.name, "it holds no records.")
    return Problem(
        first.place,
        "it is no message with `role` and `content`, nor part of an export from ChatGPT, Claude, "
        "Claude Code or mem0. A Dreamfold export is read by `restore`.",
    )
