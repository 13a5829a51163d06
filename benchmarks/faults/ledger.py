"""What the writers tried and what the store acknowledged, kept in a file outside the store."""

import random
import re
from pathlib import Path
from typing import Literal

import msgspec

WORD = re.compile(r"zq[b-m]{12}")


class Write(msgspec.Struct, tag=True):
    """One `observe` of all the words as a session, or one `remember` for each."""

    name: str
    slot: int
    bank: str
    verb: Literal["observe", "remember"]
    # Each is found in this write alone. `remember` may repeat one, for a dream to merge.
    words: list[str]
    # Whether it carries ids of its own, so that it can be sent again.
    keyed: bool


class Stored(msgspec.Struct, tag=True):
    name: str
    ids: tuple[str, ...]


class Erasing(msgspec.Struct, tag=True):
    words: list[str]


class Erased(msgspec.Struct, tag=True):
    words: list[str]


class Trouble(msgspec.Struct, tag=True):
    """An error or a warning in a writer. A peer's death must cause neither."""

    text: str


Line = Write | Stored | Erasing | Erased | Trouble


def new_word(draw: random.Random) -> str:
    return "zq" + "".join(draw.choices("bcdfghjklm", k=12))


def sentence(word: str) -> str:
    return f"My locker word is {word}."


class Ledger:
    """The file as it was when read, and what has been added through this object since."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.writes: dict[str, Write] = {}
        self.stored: dict[str, tuple[str, ...]] = {}
        self.erasing: set[str] = set()
        self.erased: set[str] = set()
        self.troubles: list[str] = []

    def add(self, line: Line) -> None:
        with self.path.open("ab", buffering=0) as file:
            file.write(b"\n" + msgspec.json.encode(line))
        self._take(line)

    @classmethod
    def read(cls, path: Path) -> "Ledger":
        ledger, decode = cls(path), msgspec.json.Decoder(Line).decode
        for text in path.read_bytes().splitlines():
            # A kill may cut a line short, and then its writer never acted on it.
            if text.endswith(b"}"):
                ledger._take(decode(text))
        return ledger

    def _take(self, line: Line) -> None:
        match line:
            case Write():
                self.writes[line.name] = line
            case Stored():
                self.stored[line.name] = line.ids
            case Erasing():
                self.erasing.update(line.words)
            case Erased():
                self.erased.update(line.words)
            case Trouble():
                self.troubles.append(line.text)
