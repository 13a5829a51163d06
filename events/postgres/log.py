"""The `Log` protocol on PostgreSQL."""

import asyncio
import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from itertools import starmap
from typing import Any, Self
from weakref import WeakValueDictionary

from dreamfold.events.chain import Record
from dreamfold.events.log import Prepare
from dreamfold.events.postgres import schema
from dreamfold.events.postgres.appending import ADD_TO_MARKS, SET_MARKS, Append
from dreamfold.events.postgres.leases import Leases
from dreamfold.events.postgres.listener import Listener
from dreamfold.events.postgres.pool import Pool, persist
from dreamfold.events.postgres.server import Connection, Server, run

APPENDS_AT_ONCE = 8
STATEMENTS_AT_ONCE = 4
# A wrong address should be reported soon, so opening is less patient than what follows.
_OPENING_SECONDS = 3

_ENVELOPE = "position, recorded, tag, body, commitment, hash"
_AMONG = "tag = ANY(%b::text[])"
# Visits only pages that changed since the last vacuum, and makes no reader or writer wait.
_VACUUM = "VACUUM (SKIP_LOCKED, INDEX_CLEANUP false, TRUNCATE false) dreamfold_events"


class PostgresLog:
    """A `Log` that any number of processes, on any number of machines, can share.

    An append keeps its connection while `prepare` reads the log. Reads come from a second pool,
    whose connections are lent for one statement only, so appends cannot starve their own reads.
    """

    _scope: str
    _leases: Leases
    _listener: Listener

    def __init__(self, server: Server) -> None:
        self._server = server
        self._statements = Pool(server, STATEMENTS_AT_ONCE)
        self._transactions = Pool(server, APPENDS_AT_ONCE)
        # Appends to one bank take turns here, so that a busy bank uses a single connection.
        self._turns = WeakValueDictionary[str, asyncio.Lock]()
        self._appends: set[asyncio.Task[None]] = set()

    @classmethod
    async def open(cls, url: str, *, read_only: bool = False) -> Self:
        server = Server(url, read_only=read_only)
        log = cls(server)
        try:
            log._scope = await persist(
                lambda: log._statements.use(lambda c: schema.prepare(c, create=not read_only)),
                patience=_OPENING_SECONDS,
            )
        except BaseException:
            await server.aclose()
            raise
        log._leases, log._listener = Leases(server, log._scope), Listener(server, log._scope)
        return log

    async def _query(self, sql: str, *parameters: object) -> list[Any]:
        """Run a statement that can safely be repeated."""
        return await persist(lambda: self._statements.use(lambda c: run(c, sql, *parameters)))

    async def position(self, bank: str) -> int:
        rows = await self._query("SELECT position FROM dreamfold_heads WHERE bank = %s", bank)
        return int(rows[0][0]) if rows else 0

    async def positions(self) -> dict[str, int]:
        sql = "SELECT bank, position FROM dreamfold_heads WHERE position > %s"
        return dict(await self._query(sql, 0))

    async def read(
        self,
        bank: str,
        after: int,
        limit: int,
        *,
        tags: Collection[str] | None = None,
        payloads: Collection[str] | None = None,
    ) -> list[Record]:
        payload = "payload" if payloads is None else f"CASE WHEN {_AMONG} THEN payload END"
        rows = await self._query(
            f"SELECT {_ENVELOPE}, {payload} FROM dreamfold_events WHERE bank = %s "
            f"AND position > %s {'' if tags is None else f'AND {_AMONG}'} "
            "ORDER BY position LIMIT %s",
            *([] if payloads is None else [list(payloads)]),
            bank,
            after,
            *([] if tags is None else [list(tags)]),
            limit,
        )
        return list(starmap(Record, rows))

    async def fetch(self, bank: str, positions: Sequence[int]) -> list[Record]:
        rows = await self._query(
            f"SELECT {_ENVELOPE}, payload FROM dreamfold_events "
            "WHERE bank = %s AND position = ANY(%s::bigint[]) ORDER BY position",
            bank,
            list(positions),
        )
        return list(starmap(Record, rows))

    async def append(self, bank: str, prepare: Prepare) -> None:
        # In a task of its own, so that a cancelled caller stops waiting and nothing else.
        task = asyncio.create_task(self._append(bank, prepare), name="dreamfold-append")
        self._appends.add(task)
        task.add_done_callback(self._appended)
        await asyncio.wait([task])
        task.result()

    async def _append(self, bank: str, prepare: Prepare) -> None:
        append = Append(bank, prepare, self._scope)
        async with self._turns.setdefault(bank, asyncio.Lock()):
            await persist(lambda: self._transactions.use(append.attempt), outcome=append.outcome)

    def _appended(self, task: asyncio.Task[None]) -> None:
        self._appends.remove(task)
        if not task.cancelled():
            task.exception()  # Its caller may have left, and asyncio must not log it instead.

    async def marks(self, prefix: str) -> dict[str, int]:
        sql = "SELECT name, value FROM dreamfold_marks WHERE name LIKE %s"
        return dict(await self._query(sql, re.sub(r"[\\%_]", r"\\\g<0>", prefix) + "%"))

    async def mark(self, values: Mapping[str, int]) -> None:
        await self._query(SET_MARKS, list(values), list(values.values()))

    async def tally(self, amounts: Mapping[str, int]) -> dict[str, int]:
        """A try whose answer was lost may have counted, so the next one adds but never takes."""
        due = list(amounts.values())

        async def add(connection: Connection) -> list[Any]:
            nonlocal due
            sent, due = due, [max(amount, 0) for amount in due]
            return await run(connection, ADD_TO_MARKS, list(amounts), sent)

        return dict(await persist(lambda: self._statements.use(add)))

    async def scrub(self) -> None:
        """Drop the rows that held removed payloads, if this role owns the table.

        Their bytes stay in free space and in the WAL until an operator clears those.
        """
        await persist(lambda: self._transactions.use(lambda c: run(c, _VACUUM)))

    def lease(
        self, kind: str, bank: str, *, wait: bool = True
    ) -> AbstractAsyncContextManager[bool]:
        return self._leases.hold(kind, bank, wait=wait)

    async def changes(self, timeout: float) -> Collection[str] | None:
        return await self._listener.changes(timeout)

    async def aclose(self) -> None:
        while self._appends:
            await asyncio.wait(self._appends)
        await self._listener.aclose()
        await self._server.aclose()
        for part in (self._leases, self._transactions, self._statements):
            await part.aclose()
