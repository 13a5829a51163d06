"""Checking a bank's whole chain, wherever its records come from."""

from collections.abc import Iterable

from dreamfold.events.chain import Head, Record, check_link, check_payload, read_event
from dreamfold.events.errors import DamagedLogError
from dreamfold.events.types import EVENT_TYPES, Removal

_PLAIN = {tag for tag, kind in EVENT_TYPES.items() if not issubclass(kind, Removal)}


def format_head(bank: str, head: Head) -> str:
    """A head as one word, to keep somewhere else."""
    return f"{bank}:{head.position}:{head.hash.hex()}"


class ChainCheck:
    """Feed it a bank's records in order, then call `finish`. Both raise `DamagedLogError`."""

    def __init__(self, bank: str, expected: Iterable[tuple[int, bytes]] = ()) -> None:
        self.head = Head.genesis(bank)
        self._expected = sorted(expected, reverse=True)
        self._missing: set[int] = set()

    def feed(self, records: Iterable[Record]) -> None:
        last: Head | Record = self.head
        expected = self._expected
        for record in records:
            check_link(last, record)
            check_payload(record)
            if record.payload is None and record.commitment:
                self._missing.add(record.position)
            if record.tag not in _PLAIN and isinstance(event := read_event(record), Removal):
                self._missing.difference_update(event.payloads)
            while expected and expected[-1][0] == record.position:
                if expected.pop()[1] != record.hash:
                    raise DamagedLogError("the history differs from the kept head", record.position)
            last = record
        self.head = Head(last.position, last.hash, last.recorded)

    def finish(self) -> Head:
        if self._missing:
            raise DamagedLogError("a payload is gone, but was never erased", min(self._missing))
        if self._expected:
            raise DamagedLogError("the log ends before the kept head", self.head.position + 1)
        return self.head
