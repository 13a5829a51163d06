"""The log beside a bare SQLite table and the `eventsourcing` library."""

import json
import sqlite3
from contextlib import closing
from itertools import chain
from pathlib import Path

from benchmarks.speed.jobs import Job
from benchmarks.speed.steps import Bench, bench_for
from benchmarks.speed.systems import ALL
from benchmarks.speed.timing import time_each, timed


async def bare_commit(job: Job) -> dict[str, float]:
    """The floor under any durable write: one row, one synced commit."""
    notes = Bench(job).fresh(job.queries)
    with closing(sqlite3.connect(Path(job.folder) / "bare.db", isolation_level=None)) as db:
        db.executescript(
            "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; CREATE TABLE log (payload TEXT)"
        )

        async def commit(payload: str) -> None:
            db.execute("INSERT INTO log VALUES (?)", (payload,))

        payloads = [json.dumps(note.message(), default=str) for note in notes]
        return (await time_each(commit, payloads, job.patience))[0]


async def read_log(job: Job) -> dict[str, float]:
    """Events a second: read with their payloads, and verified against the chain and the state."""
    async with bench_for(job) as bench:
        store = bench.system.store

        async def read() -> int:
            return sum([1 async for _ in store.bank(ALL).events()])

        reading, count = await timed(read())
        verifying, report = await timed(store.verify())
        if not report.ok:
            raise RuntimeError("the store does not verify")
        return {"events": count, "read": count / reading, "verify": count / verifying}


async def replay(job: Job) -> dict[str, float]:
    """The same messages as the events of one aggregate, which `eventsourcing` then rebuilds."""
    from eventsourcing.application import Application

    from benchmarks.speed.aggregate import Bank

    corpus = Bench(job).corpus
    database = str(Path(job.folder) / "events.db")
    settings = {"PERSISTENCE_MODULE": "eventsourcing.sqlite", "SQLITE_DBNAME": database}
    application, bank = Application(settings), Bank()
    size = job.size // len(corpus.banks)
    for batch in chain.from_iterable(corpus.batches(name, size) for name in corpus.banks):
        for note, _ in batch:
            bank.observe(note.id, note.session, note.speaker, note.at, note.text)
        application.save(bank)

    async def rebuild() -> Bank:
        return application.repository.get(bank.id)

    seconds, rebuilt = await timed(rebuild())
    return {"events": rebuilt.version, "read": rebuilt.version / seconds}
