"""Streaming the records of a JSON or JSON Lines file, each with its place."""

import json
import re
import zipfile
import zlib
from codecs import BOM_UTF8
from collections.abc import Iterator
from typing import IO, Any, NamedTuple

import ijson

from dreamfold.interfaces.importers.entries import Problem
from dreamfold.interfaces.importers.files import File

# Where an object keeps its list of records.
_LISTS = ("results", "memories", "conversations")
_LINE_BYTES = 8 << 20
_CHUNK_BYTES = 1 << 16
_HALF = rb"\\u[dD][89a-fA-F][0-9a-fA-F]{2}"
_ESCAPE = re.compile(rb"\\\\|\\u[dD][89abAB]..\\u[dD][c-fC-F]..|(" + _HALF + rb")")


class Record(NamedTuple):
    place: str
    value: Any
    # How far into the file the reader has come, in bytes.
    offset: int


class Unfinished(Problem, frozen=True):
    """A last line that stops short, as in a file that is still being written."""


def read_records(file: File) -> Iterator[Record | Problem]:
    """A bad line costs that line. A syntax error in a JSON document costs the rest of it."""
    try:
        with file.open() as stream:
            yield from (_lines if _is_lines(stream) else _document)(file.name, _rewind(stream))
    except (OSError, EOFError, NotImplementedError, zipfile.BadZipFile, zlib.error) as error:
        yield Problem(file.name, f"it cannot be read to its end: {error}.")


def _rewind(stream: IO[bytes]) -> IO[bytes]:
    stream.seek(0)
    if stream.read(len(BOM_UTF8)) != BOM_UTF8:
        stream.seek(0)
    return stream


def _decode(line: bytes) -> Any:
    return json.loads(line.decode("utf-8-sig"))


def _is_json(line: bytes) -> bool:
    try:
        _decode(line)
    except (ValueError, RecursionError):
        return False
    return True


def _is_lines(stream: IO[bytes]) -> bool:
    """JSON Lines has a whole value on its first line or, if that is bad, on one soon after."""
    lines = [line for line in _rewind(stream).read(_LINE_BYTES).split(b"\n", 50) if line.strip()]
    if not lines or _is_json(lines[0]):
        return len(lines) != 1 or not lines[0].lstrip().startswith(b"[")
    if lines[0].lstrip().startswith(b"[") or lines[0].rstrip().endswith((b"[", b"{")):
        return False
    return any(line.startswith(b"{") and _is_json(line) for line in lines[1:])


def _lines(name: str, stream: IO[bytes]) -> Iterator[Record | Problem]:
    offset = 0
    for number, line in enumerate(stream, 1):
        offset += len(line)
        if not line.strip():
            continue
        place = f"{name}, line {number}"
        try:
            value = _decode(line)
        except (ValueError, RecursionError) as error:
            yield (Problem if line.endswith(b"\n") else Unfinished)(place, _explain(error))
            continue
        key = next((k for k in _LISTS if type(value) is dict and type(value.get(k)) is list), None)
        if key is None:
            yield Record(place, value, offset)
        else:
            for index, item in enumerate(value[key], 1):
                yield Record(f"{place}, record {index}", item, offset)


def _document(name: str, stream: IO[bytes]) -> Iterator[Record | Problem]:
    number = 0
    try:
        prefix = _prefix(stream)
        values = ijson.items(_Chunks(stream), prefix, use_float=True, multiple_values=True)
        for number, value in enumerate(values, 1):
            yield Record(f"{name}, record {number}", value, stream.tell())
    except (ijson.JSONError, UnicodeDecodeError) as error:
        rest = " The rest of the file was not read." if number else ""
        yield Problem(f"{name}, record {number + 1}", _explain(error) + rest)


def _prefix(stream: IO[bytes]) -> str:
    """Where the records lie, in ijson's terms: in a list, in an object's list, or at the top."""
    for path, event, _ in ijson.parse(_Chunks(stream), multiple_values=True):
        if event == "start_array" and path in ("", *_LISTS):
            return f"{path}.item".lstrip(".")
        if event == "end_map" and not path:
            break
    return ""


def _explain(error: Exception) -> str:
    """The parser's complaint, without the stretch of text that it likes to quote."""
    if isinstance(error, UnicodeDecodeError) or "UTF8" in str(error)[:60]:
        return "it is not UTF-8. Save the file as UTF-8."
    if isinstance(error, json.JSONDecodeError):
        return f"it is not valid JSON ({error.msg.removesuffix(' at')} at column {error.colno})."
    complaint = re.split(r"\n|\\n", str(error).removeprefix("b'"))[0].rstrip(".")
    return f"it is not valid JSON in UTF-8 ({complaint})."


class _Chunks:
    """The stream from its start, for ijson, whose parser garbles or refuses half an emoji."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = _rewind(stream)

    def read(self, size: int) -> bytes:
        chunk = bytearray(self._stream.read(min(size, _CHUNK_BYTES)))
        # An escaped pair is twelve bytes long, and must not be cut.
        while b"\\" in chunk[-12:] and (more := self._stream.read(256)):
            chunk += more
        if b"\\ud" not in chunk and b"\\uD" not in chunk:
            return bytes(chunk)
        return _ESCAPE.sub(lambda match: rb"\ufffd" if match[1] else match[0], bytes(chunk))
