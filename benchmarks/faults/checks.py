"""Comparing a store with the ledger. Each check yields what is wrong."""

import os
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Iterator
from contextlib import suppress
from pathlib import Path

import dreamfold
from benchmarks.faults.ledger import WORD, Ledger, Write
from benchmarks.faults.stores import copy_files, open_store
from benchmarks.faults.writer import BANKS

_ITEMS = ("episode.observed.v1", "memory.added.v1")


def words_in_files(folder: Path) -> set[str]:
    """This process must not have the store open: closing a file would drop SQLite's locks."""
    found = set()
    for file in _files(folder):
        with suppress(FileNotFoundError):
            found.update(WORD.findall(file.read_bytes().decode("latin-1")))
    return found


def _files(folder: Path) -> Iterator[Path]:
    # Unlike `rglob`, this passes over a folder that a writer has just removed.
    for parent, _, names in os.walk(folder):
        yield from (Path(parent, name) for name in names)


async def _originals(store: dreamfold.Store) -> dict[str, list[str]]:
    """For each word, the ids of the episodes and remembered memories that hold it."""
    found = defaultdict(list)
    for name in BANKS:
        async for event in store.bank(name).events(types=_ITEMS):
            if event.payload and getattr(event.event, "origin", "remembered") == "remembered":
                found[WORD.search(repr(event.payload))[0]].append(event.id)
    return found


def _compare(write: Write, ids: tuple[str, ...], found: dict, erasing: set[str]) -> Iterator[str]:
    for word, times in Counter(write.words).items():
        held = found.get(word, [])
        if len(held) > times:
            yield f"doubled: {word} is in {held}"
        expected = [id for id, own in zip(ids, write.words, strict=False) if own == word]
        if word not in erasing and not set(expected) <= set(held):
            yield f"lost: {word} was acknowledged as {expected}, and is in {held}"
    stored = {word in found for word in write.words if word not in erasing}
    if write.verb == "observe" and len(stored) > 1:
        yield f"torn: only some of {write.words} were stored"


async def check_running(folder: Path) -> AsyncIterator[str]:
    """What must hold at every instant, as an auditor beside the writers sees it."""
    before = Ledger.read(folder / "ledger")
    for word in before.erased & words_in_files(folder / "store"):
        yield f"leaked: {word} is in a file after its erasure was acknowledged"
    async with open_store(folder / "store", read_only=True) as store:
        for problem in (await store.verify()).problems:
            yield f"unverified: {problem}"
        found = await _originals(store)
    after = Ledger.read(folder / "ledger")
    for write in after.writes.values():
        for problem in _compare(write, before.stored.get(write.name, ()), found, after.erasing):
            yield problem


async def check_recovered(folder: Path) -> AsyncIterator[str]:
    """What must hold once all writers are dead, and the next one has taken up their work."""
    ledger = Ledger.read(folder / "ledger")
    async with open_store(folder / "store", sessions={"idle_seconds": 0}) as store:
        found, active = await _originals(store), Counter()
        for name in BANKS:
            bank = store.bank(name)
            if pending := await bank.settle(None):
                yield f"unfinished: {pending}"
            active.update(word for m in await bank.memories() for word in set(WORD.findall(m.text)))
        for problem in (await store.verify()).problems:
            yield f"unverified: {problem}"
        copy = copy_files(folder / "store", folder / "copy")
    for word in (ledger.erasing - found.keys()) & words_in_files(copy):
        yield f"leaked: {word} is in a file after its interrupted erasure was finished"
    for word in found.keys() | active.keys():
        if not active[word]:
            yield f"lost: no active memory holds {word}"
        elif active[word] > len(found.get(word, ())):
            yield f"doubled: {active[word]} active memories hold {word}"
