"""Finding the JSON files behind a path: itself, or those in a folder or a zip archive."""

import io
import os
import re
import sys
import zipfile
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, NamedTuple

from dreamfold.errors import InputError

_CONVERSATIONS = re.compile(r"conversations([-_]\d+)?\.json", re.IGNORECASE)
_SUFFIXES = (".json", ".jsonl", ".ndjson")


class File(NamedTuple):
    name: str
    size: int
    open: Callable[[], IO[bytes]]


def find_files(given: str | os.PathLike[str], stack: ExitStack) -> tuple[list[File], int]:
    """The files to read in order, and how many others lay beside them. `-` is standard input."""
    path = Path(given)
    try:
        if path.is_dir():
            found = (child for child in path.rglob("*") if child.is_file())
            return _choose([_on_disk(child, child.relative_to(path)) for child in found], path)
        if given == "-" or not path.is_file():
            # A pipe cannot be read twice, and a spool file would hold its credentials unmasked.
            data = sys.stdin.buffer.read() if given == "-" else path.read_bytes()
            name = "standard input" if given == "-" else str(path)
            return [File(name, len(data), partial(io.BytesIO, data))], 0
        with path.open("rb") as stream:
            if stream.read(2) != b"PK":
                return [_on_disk(path, Path(path.name))], 0
        archive = stack.enter_context(zipfile.ZipFile(path))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except zipfile.BadZipFile as error:
        raise InputError(f"{path} is a damaged or unfinished zip. Download it again.") from error
    members = [member for member in archive.infolist() if not member.is_dir()]
    if any(member.flag_bits & 1 for member in members):
        raise InputError(f"{path} needs a password. Unpack it, and import the folder.")
    return _choose([File(m.filename, m.file_size, partial(archive.open, m)) for m in members], path)


def _on_disk(path: Path, name: Path) -> File:
    return File(name.as_posix(), path.stat().st_size, lambda: path.open("rb"))


def _choose(files: list[File], path: Path) -> tuple[list[File], int]:
    """An export's other JSON files are account settings, feedback and the like."""
    named = [(PurePosixPath(file.name).name, file) for file in sorted(files, key=lambda f: f.name)]
    chosen = [file for name, file in named if _CONVERSATIONS.fullmatch(name)] or [
        file for name, file in named if name.lower().endswith(_SUFFIXES) and name[0] != "."
    ]
    if not chosen:
        raise InputError(f"{path} holds no .json or .jsonl file. If it holds a zip, unpack that.")
    return chosen, len(files) - len(chosen)
