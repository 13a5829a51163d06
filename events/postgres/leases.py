"""Leases, as advisory locks: the server frees them when their connection ends."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from hashlib import sha256
from weakref import WeakValueDictionary

from dreamfold.events.grouping import GroupQueue, Ticket
from dreamfold.events.postgres.pool import pauses, persist
from dreamfold.events.postgres.server import Connection, Failure, Server, guarded, run

_TAKE = "SELECT pg_try_advisory_lock(key) FROM unnest(%s::bigint[]) AS key"
_FREE = "SELECT pg_advisory_unlock(%s::bigint)"

# A lock's key, and whether to take it or to free it.
_Request = tuple[int, bool]


class Leases:
    """All of a process's leases share one connection, so a task that waits for one polls.

    If that connection is lost, so are the leases, while their holders work on. They are taken
    again with the next request, unless another process has been quicker. Leases therefore save
    work from being done twice, and the checks inside an append keep it from being applied twice.
    """

    def __init__(self, server: Server, scope: str) -> None:
        self._server = server
        self._scope = scope
        self._connection: Connection | None = None
        self._held: set[int] = set()
        # A connection can take the same lock twice, so tasks of one process take turns here.
        self._turns = WeakValueDictionary[int, asyncio.Lock]()
        # Requests run in order and cannot be cancelled, so `_held` always tells the truth.
        self._queue = GroupQueue[_Request](self._serve, lambda *_: False)

    @asynccontextmanager
    async def hold(self, kind: str, bank: str, *, wait: bool) -> AsyncIterator[bool]:
        digest = sha256(f"{self._scope}/{kind}/{bank}".encode()).digest()
        key = int.from_bytes(digest[:8], signed=True)
        turn = self._turns.setdefault(key, asyncio.Lock())
        if turn.locked() and not wait:
            yield False
            return
        async with turn:
            try:
                for pause in pauses(0.25):
                    if (taken := await self._take(key)) or not wait:
                        break
                    await asyncio.sleep(pause)
                yield taken
            finally:
                await self._queue.submit((key, False))

    async def _take(self, key: int) -> bool:
        return bool(await persist(lambda: self._queue.submit((key, True))))

    async def _serve(self, group: list[Ticket[_Request]]) -> None:
        (ticket,) = group
        key, take = ticket.work
        if take:
            connection = await self._connected()
            async with guarded(connection):
                if await run(connection, _TAKE, [key]) == [(True,)]:
                    self._held.add(key)
        elif key in self._held:
            self._held.remove(key)
            if self._connection is not None and not self._connection.closed:
                with suppress(Failure):  # Closing the connection frees the lock just as well.
                    async with guarded(self._connection):
                        await run(self._connection, _FREE, key)
        ticket.settle(key in self._held)

    async def _connected(self) -> Connection:
        if self._connection is None or self._connection.closed:
            self._connection = await self._server.connect()
            if self._held:
                async with guarded(self._connection):
                    await run(self._connection, _TAKE, list(self._held))
        return self._connection

    async def aclose(self) -> None:
        await self._queue.idle()
        if self._connection is not None:
            await self._connection.close()
