"""The export format: JSON Lines that hold each record's stored bytes, and so verify alone.

The first line names the format. Then come each bank's records in order, the store's own last.
The last line lists the heads, so that a file cut short is noticed.
"""

import base64
from collections.abc import Iterable, Iterator

import msgspec

from dreamfold.events.chain import FORMAT, SALT_BYTES, Record
from dreamfold.events.errors import DamagedLogError, NewerFormatError
from dreamfold.events.types import Embedded


class _Start(msgspec.Struct, forbid_unknown_fields=True):
    dreamfold_export: int


class _End(msgspec.Struct, forbid_unknown_fields=True):
    heads: list[str]


class _Line(msgspec.Struct, omit_defaults=True, forbid_unknown_fields=True, gc=False):
    bank: str
    position: int
    recorded: int
    type: str
    event: msgspec.Raw
    hash: str
    commitment: str = ""
    salt: str = ""
    # JSON as stored, or for vectors a base64 string.
    payload: msgspec.Raw = msgspec.Raw()


_encoder = msgspec.json.Encoder()
_decode_line = msgspec.json.Decoder(_Line).decode

FIRST_LINE = _encoder.encode_lines([_Start(FORMAT)])


def last_line(heads: Iterable[str]) -> bytes:
    return _encoder.encode_lines([_End(list(heads))])


def to_lines(bank: str, records: Iterable[Record]) -> bytes:
    lines = []
    for record in records:
        body, link = msgspec.Raw(record.body), record.hash.hex()
        line = _Line(bank, record.position, record.recorded, record.tag, body, link)
        line.commitment = record.commitment.hex()
        if record.payload is not None:
            line.salt, content = record.payload[:SALT_BYTES].hex(), record.payload[SALT_BYTES:]
            if record.tag == Embedded.tag:
                content = b'"' + base64.b64encode(content) + b'"'
            line.payload = msgspec.Raw(content)
        lines.append(line)
    return _encoder.encode_lines(lines)


def _record(line: _Line) -> Record:
    payload = None
    if line.salt or len(line.payload):
        content = bytes(line.payload)
        if line.type == Embedded.tag:
            content = msgspec.json.decode(content, type=bytes)
        payload = bytes.fromhex(line.salt) + content
    commitment, link = bytes.fromhex(line.commitment), bytes.fromhex(line.hash)
    return Record(
        line.position, line.recorded, line.type, bytes(line.event), commitment, link, payload
    )


class ExportReader:
    """Iterates over an export's banks and records. `heads` is set once its last line is read."""

    def __init__(self, lines: Iterable[str]) -> None:
        self.heads: list[str] | None = None
        self._lines = ((number, text) for number, text in enumerate(lines, 1) if text.strip())

    def __iter__(self) -> Iterator[tuple[str, Record]]:
        number = 1
        try:
            _, first = next(self._lines, (1, ""))
            if (version := msgspec.json.decode(first, type=_Start).dreamfold_export) > FORMAT:
                raise NewerFormatError(f"format {version}")
            for number, text in self._lines:  # noqa: B007
                if self.heads is not None:
                    raise ValueError("nothing may follow the heads")
                try:
                    line = _decode_line(text)
                except msgspec.ValidationError:
                    self.heads = msgspec.json.decode(text, type=_End).heads
                else:
                    yield line.bank, _record(line)
        except (msgspec.DecodeError, ValueError):
            raise DamagedLogError(f"line {number} is not a line of a Dreamfold export") from None
        if self.heads is None:
            raise DamagedLogError("the export is cut short: its last line, the heads, is missing")
