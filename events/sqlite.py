"""The log in a folder, on SQLite."""

import asyncio
import sqlite3
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from itertools import chain, starmap
from pathlib import Path
from typing import Any, Self

import aiosqlite
import msgspec

from dreamfold.events import folder as files
from dreamfold.events.chain import Record
from dreamfold.events.errors import StoreError
from dreamfold.events.grouping import GroupQueue, Ticket
from dreamfold.events.locks import ProcessLock
from dreamfold.events.log import Prepare

_WAIT_SECONDS = 60
_ROWS_A_STATEMENT = 1024
# Up to this many lookups by key take less time than handing them to a thread.
_INLINE_ROWS = 64
_ENVELOPE = "position, recorded, tag, body, commitment, hash"
_AMONG = "IN (SELECT value FROM json_each(?))"
_UPSERT = (
    "INSERT INTO marks SELECT key, value FROM json_each(?) WHERE true "
    "ON CONFLICT (name) DO UPDATE SET value = {} RETURNING name, value"
)
_SET, _ADD = _UPSERT.format("excluded.value"), _UPSERT.format("value + excluded.value")
_REMOVE = (
    "UPDATE payloads SET payload = NULL "
    f"WHERE id IN (SELECT id FROM events WHERE bank = ? AND position {_AMONG})"
)
# Steps from one bank to the next through the index, however many events each has.
_POSITIONS = """
WITH RECURSIVE banks (key) AS (
    SELECT min(bank) FROM events
    UNION ALL SELECT (SELECT min(bank) FROM events WHERE bank > key) FROM banks WHERE key NOTNULL
)
SELECT key, (SELECT max(position) FROM events WHERE bank = key) FROM banks WHERE key NOTNULL
"""

_Statement = tuple[str, Sequence[object]]
# An append to a bank, or (with no bank) something else that needs the write connection.
_Job = tuple[str, Prepare] | tuple[None, Callable[[], Awaitable[object]]]


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()


class SqliteLog:
    """A `Log` that any number of processes on one machine can share.

    Every write and checkpoint happens under one file lock. That makes deciding and appending a
    single step, and keeps clear of the WAL-reset bug of SQLite before 3.51.3, which needs a
    checkpoint on one connection to race a write on another.
    """

    _inline: sqlite3.Connection
    _reader: aiosqlite.Connection
    _writer: aiosqlite.Connection

    def __init__(self, folder: Path) -> None:
        self._folder = folder = folder.expanduser().absolute()
        self._lock = ProcessLock(folder / files.LOCKS / "write", poll=0.001, timeout=_WAIT_SECONDS)
        self._leases: dict[str, ProcessLock] = {}
        self._queue = GroupQueue[_Job](self._run, lambda a, b: None not in (a[0], b[0]))
        self._connections = AsyncExitStack()
        self._version = -1

    @classmethod
    async def open(cls, folder: Path, *, read_only: bool = False) -> Self:
        log = cls(folder)
        try:
            with files.explained():
                await log._connect(read_only)
        except BaseException:
            await log._connections.aclose()
            raise
        return log

    async def _connect(self, read_only: bool) -> None:
        folder = self._folder
        files.prepare(folder, create=not read_only)
        if not read_only:
            (folder / files.LOCKS).mkdir(mode=0o700, exist_ok=True)
        if not (folder / files.LOG_FILE).exists():
            async with self._lock.held():
                files.create_log(folder)
        address = files.address(folder, read_only=read_only)
        options: dict[str, Any] = {"uri": True, "isolation_level": None, "timeout": _WAIT_SECONDS}

        async def connect(pragmas: str) -> aiosqlite.Connection:
            connection = aiosqlite.connect(address, **options)
            # Or a store that is never closed would keep its process from exiting.
            connection._thread.daemon = True
            self._connections.callback(connection._thread.join, 1)
            await self._connections.enter_async_context(connection)
            await connection.executescript(pragmas)
            return connection

        self._inline = sqlite3.connect(address, **options)
        self._connections.callback(self._inline.close)
        self._inline.execute("PRAGMA query_only = ON")
        files.check_format(self._inline, folder)
        self._writer = self._reader = await connect("PRAGMA query_only = ON")
        if not read_only:
            self._writer = await connect(
                "PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA secure_delete = ON;"
                "PRAGMA journal_size_limit = 16777216"
            )

    def _ask(self, sql: str, *parameters: object) -> list[Any]:
        """Run a query of a few index lookups. In WAL mode it waits for no writer."""
        try:
            return self._inline.execute(sql, parameters).fetchall()
        except sqlite3.Error as error:
            raise files.explain(error) from None

    async def _query(self, sql: str, *parameters: object) -> list[Any]:
        with files.explained():
            return list(await self._reader.execute_fetchall(sql, parameters))

    async def position(self, bank: str) -> int:
        return self._last(bank)

    def _last(self, bank: str) -> int:
        return int(self._ask("SELECT max(position) FROM events WHERE bank = ?", bank)[0][0] or 0)

    async def positions(self) -> dict[str, int]:
        return dict(await self._query(_POSITIONS))

    async def read(
        self,
        bank: str,
        after: int,
        limit: int,
        *,
        tags: Collection[str] | None = None,
        payloads: Collection[str] | None = None,
    ) -> list[Record]:
        payload = "payload" if payloads is None else f"CASE WHEN tag {_AMONG} THEN payload END"
        rows = await self._query(
            f"SELECT {_ENVELOPE}, {payload} FROM records WHERE bank = ? AND position > ? "
            f"{'' if tags is None else f'AND tag {_AMONG}'} ORDER BY position LIMIT ?",
            *([] if payloads is None else [_json(list(payloads))]),
            bank,
            after,
            *([] if tags is None else [_json(list(tags))]),
            limit,
        )
        return list(starmap(Record, rows))

    async def fetch(self, bank: str, positions: Sequence[int]) -> list[Record]:
        query = (
            f"SELECT {_ENVELOPE}, payload FROM records WHERE bank = ? AND position {_AMONG} "
            "ORDER BY position",
            bank,
            _json(list(positions)),
        )
        rows = self._ask(*query) if len(positions) <= _INLINE_ROWS else await self._query(*query)
        return list(starmap(Record, rows))

    async def append(self, bank: str, prepare: Prepare) -> None:
        await self._queue.submit((bank, prepare))

    async def marks(self, prefix: str) -> dict[str, int]:
        sql = "SELECT name, value FROM marks WHERE name >= ? AND name < ?"
        return dict(await self._query(sql, prefix, prefix + "\U0010ffff"))

    async def mark(self, values: Mapping[str, int]) -> None:
        await self._alone(_SET, _json(values))

    async def tally(self, amounts: Mapping[str, int]) -> dict[str, int]:
        return dict(await self._alone(_ADD, _json(amounts)))

    async def scrub(self) -> None:
        ((blocked, _, _),) = await self._alone("PRAGMA wal_checkpoint(TRUNCATE)")
        if blocked:
            raise StoreError("A long read keeps erased text in SQLite's write-ahead file.")

    def lease(
        self, kind: str, bank: str, *, wait: bool = True
    ) -> AbstractAsyncContextManager[bool]:
        # Banks share lock files, so that their number is bounded.
        name = f"{kind}-{bank[:2]}"
        if name not in self._leases:
            self._leases[name] = ProcessLock(self._folder / files.LOCKS / name, poll=0.02)
        return self._leases[name].held(wait=wait)

    async def changes(self, timeout: float) -> Collection[str] | None:
        await asyncio.sleep(timeout)
        before, self._version = self._version, self._ask("PRAGMA data_version")[0][0]
        return () if self._version == before else None

    async def aclose(self) -> None:
        await self._queue.idle()
        # Closing checkpoints only if no other connection is left, so it needs no lock.
        await self._connections.aclose()

    async def _alone(self, sql: str, *parameters: object) -> list[Any]:
        job = (None, lambda: self._writer.execute_fetchall(sql, parameters))
        return list(await self._queue.submit(job))

    async def _run(self, group: list[Ticket[_Job]]) -> None:
        async with self._lock.held():
            with files.explained():
                first = group[0].work
                if first[0] is None:
                    group[0].settle(await first[1]())
                    return
                while group:
                    group = await self._append(group)

    async def _append(self, group: list[Ticket[_Job]]) -> list[Ticket[_Job]]:
        """Commit one append for each bank, and return the rest, which must see that commit."""
        taken: dict[str, Ticket[_Job]] = {}
        later: list[Ticket[_Job]] = []
        rows: list[tuple[object, ...]] = []
        statements: list[_Statement] = []
        for ticket in group:
            assert ticket.work[0] is not None
            bank, prepare = ticket.work
            if bank in taken:
                later.append(ticket)
                continue
            try:
                change = await prepare(self._last(bank))
            except Exception as error:
                ticket.settle(error)
                continue
            taken[bank] = ticket
            rows += ((bank, *msgspec.structs.astuple(record)) for record in change.records)
            if change.removed:
                statements.append((_REMOVE, (bank, _json(change.removed))))
            if marks := change.marks(bank):
                statements.append((_SET, (_json(marks),)))
        await self._commit([*_inserts(rows), *statements])
        for ticket in taken.values():
            ticket.settle(None)
        return later

    async def _commit(self, statements: list[_Statement]) -> None:
        # A lone statement is its own transaction, which saves two trips to the thread.
        if len(statements) > 1:
            statements = [("BEGIN IMMEDIATE", ()), *statements, ("COMMIT", ())]
        try:
            for statement in statements:
                await self._writer.execute_fetchall(*statement)
        except BaseException:
            await self._writer.rollback()
            raise


def _inserts(rows: list[tuple[object, ...]]) -> list[_Statement]:
    """Many rows to a statement: `executemany` would compete for the GIL again at every row."""
    parts = (rows[i : i + _ROWS_A_STATEMENT] for i in range(0, len(rows), _ROWS_A_STATEMENT))
    return [
        (
            "INSERT INTO records VALUES " + ",".join(["(?,?,?,?,?,?,?,?)"] * len(part)),
            tuple(chain.from_iterable(part)),
        )
        for part in parts
    ]
