"""One writer's life: it works on the store without pause until it is killed."""

import asyncio
import gc
import inspect
import logging
import multiprocessing
import os
import random
import threading
import time
import traceback
from contextlib import contextmanager
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NamedTuple

import dreamfold
from benchmarks.faults.ledger import (
    Erased,
    Erasing,
    Ledger,
    Stored,
    Trouble,
    Write,
    new_word,
    sentence,
)
from benchmarks.faults.stores import open_store, snapshots_from
from dreamfold import dreaming
from dreamfold.background.crew import Crew
from dreamfold.events.sqlite import SqliteLog
from dreamfold.projections.snapshots import Snapshots

BANKS = ("ana", "bo")
SNAPSHOTS_FROM = 12
# A writer is in a phase while this call runs. They nest: a dream ends with an append.
PHASES = {
    "append": (SqliteLog, "_commit"),
    "index save": (Snapshots, "save"),
    "dream": (dreaming, "dream"),
    "erasure": (dreamfold.Bank, "erase"),
    "erasure, after its commit": (Crew, "after_erasure"),
}


class Life(NamedTuple):
    folder: Path
    slot: int
    seed: int
    # The phase that the kill is aimed at.
    aim: str
    # A key of `DEFECTS`.
    defect: str | None


def live(life: Life, running, lasted, alarm: Connection) -> None:
    """`running` counts the calls under way in each phase, in memory that outlives the process.

    `alarm` is told when the aimed phase begins, and `lasted` how long it took if it ended.
    """
    gc.freeze()  # Or collecting would copy every page that is shared with the parent.
    threading.Thread(target=_end_with_the_harness, daemon=True).start()
    ledger = Ledger.read(life.folder / "ledger")
    writer = _Writer(life, ledger)
    for number, (name, (owner, attribute)) in enumerate(PHASES.items()):

        @contextmanager
        def phase(number=number, name=name):
            running[number] += 1
            began = time.monotonic()
            if aimed := name == life.aim and writer.steps_left <= 0:
                alarm.send_bytes(b"")
            try:
                yield
            finally:
                running[number] -= 1
                if aimed:
                    lasted[0] = time.monotonic() - began

        setattr(owner, attribute, _within(phase, getattr(owner, attribute)))
    if life.defect:
        DEFECTS[life.defect]()
    handler = logging.Handler(logging.WARNING)
    handler.emit = lambda record: ledger.add(Trouble(record.getMessage()))
    logging.getLogger().addHandler(handler)
    try:
        with snapshots_from(SNAPSHOTS_FROM):
            asyncio.run(writer.run())
    except Exception:
        ledger.add(Trouble(traceback.format_exc()))


def _end_with_the_harness() -> None:
    multiprocessing.parent_process().join()
    os._exit(1)


def _within(phase, function):
    async def awaiting(*arguments, **options):
        with phase():
            return await function(*arguments, **options)

    def blocking(*arguments, **options):
        with phase():
            return function(*arguments, **options)

    return awaiting if inspect.iscoroutinefunction(function) else blocking


class _Writer:
    def __init__(self, life: Life, ledger: Ledger) -> None:
        self._life, self._ledger = life, ledger
        self._draw = random.Random(life.seed)
        self.steps_left = self._draw.randrange(3)

    async def run(self) -> None:
        aim = self._life.aim
        aimed = {"append": self._write, "index save": self._save, "dream": self._dream}
        steps = (self._write, self._write, self._write, self._recall, self._erase, self._dream)
        path, background = self._life.folder / "store", self._draw.random() < 0.25
        async with open_store(path, background=background) as self._store:
            for write in self._own():
                if write.keyed and write.name not in self._ledger.stored:
                    await self._send(write)
            while True:
                await self._draw.choice(steps)()
                self.steps_left -= 1
                if self.steps_left <= 0:
                    await aimed.get(aim, self._erase)()

    def _own(self) -> list[Write]:
        return [write for write in self._ledger.writes.values() if write.slot == self._life.slot]

    def _bank(self) -> dreamfold.Bank:
        return self._store.bank(self._draw.choice(BANKS))

    async def _write(self) -> None:
        """Several at once, so that they share commits."""
        await asyncio.gather(*(self._write_one() for _ in range(self._draw.randint(1, 5))))

    async def _write_one(self) -> None:
        draw, verb = self._draw, self._draw.choice(("observe", "remember"))
        name, *words = (new_word(draw) for _ in range(4))
        words = (words if verb == "observe" else words[:1] * 2)[: draw.randint(1, 3)]
        write = Write(name, self._life.slot, draw.choice(BANKS), verb, words, draw.random() < 0.5)
        self._ledger.add(write)
        await self._send(write)

    async def _send(self, write: Write) -> None:
        bank = self._store.bank(write.bank)
        notes = [
            (sentence(word), f"{write.name}-{number}" if write.keyed else None)
            for number, word in enumerate(write.words)
        ]
        if write.verb == "remember":
            ids = [(await bank.remember(text, id=id)).ids[0] for text, id in notes]
        else:
            messages = [{"role": "user", "content": text, "id": id} for text, id in notes]
            ids = (await bank.observe(messages, session=write.name)).ids
        self._ledger.add(Stored(write.name, tuple(ids)))
        if write.verb == "observe":
            await bank.end_session(write.name)

    def _standing(self) -> list[Write]:
        stored, erasing = self._ledger.stored, self._ledger.erasing
        return [w for w in self._own() if w.name in stored and w.words[0] not in erasing]

    async def _recall(self) -> None:
        if standing := self._standing():
            write = self._draw.choice(standing)
            found = await self._store.bank(write.bank).recall(word := write.words[0])
            if not any(word in evidence.text for evidence in found):
                self._ledger.add(Trouble(f"lost: recall does not find {word}"))

    async def _erase(self) -> None:
        if not (standing := self._standing()):
            return
        write = self._draw.choice(standing)
        bank, ids = self._store.bank(write.bank), self._ledger.stored[write.name]
        if write.verb == "observe" and self._draw.random() < 0.3:
            words, scope = write.words, {"session": write.name}
        else:
            words = write.words[:1]
            scope = {"ids": ids[: write.words.count(words[0])]}
        self._ledger.add(Erasing(words))
        await bank.erase(**scope)
        self._ledger.add(Erased(words))

    async def _dream(self) -> None:
        await self._bank().dream()

    async def _save(self) -> None:
        await self._bank().settle(indexes=True)


def _acknowledge_unwritten() -> None:
    async def remember(bank: dreamfold.Bank, text: str, **_) -> dreamfold.Receipt:
        return dreamfold.Receipt(ids=("m1-000000",), position=1, added=1)

    dreamfold.Bank.remember = remember


def _store_twice() -> None:
    remember = dreamfold.Bank.remember

    async def twice(bank: dreamfold.Bank, text: str, **_) -> dreamfold.Receipt:
        await remember(bank, text)
        return await remember(bank, text)

    dreamfold.Bank.remember = twice


def _leave_in_files() -> None:
    SqliteLog.scrub = lambda log: asyncio.sleep(0)


# Ways to break the writers on purpose, each named after what the checks must then report.
DEFECTS = {"lost": _acknowledge_unwritten, "doubled": _store_twice, "leaked": _leave_in_files}
