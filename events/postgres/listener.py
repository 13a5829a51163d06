"""Hearing of other processes' appends, through LISTEN."""

import asyncio
from collections.abc import Collection
from contextlib import aclosing, suppress

import psycopg

from dreamfold.events.postgres.pool import pauses
from dreamfold.events.postgres.server import Failure, Server, guarded, run

# A busy fleet's notifications are taken in heaps, rather than with a wake-up for each.
_GATHER_SECONDS = 0.25


class Listener:
    """Listens from the first call to `changes`, and between calls too.

    The server must keep every notification until its slowest listener has read it.
    """

    def __init__(self, server: Server, channel: str) -> None:
        self._server = server
        self._channel = channel
        self._task: asyncio.Task[None] | None = None
        self._news = asyncio.Event()
        self._banks: set[str] = set()
        self._listening = False
        # Whether there was a time since the last call when nobody listened.
        self._missed = True

    async def changes(self, timeout: float) -> Collection[str] | None:
        self._server.check_open()
        if self._task is None:
            self._task = asyncio.create_task(self._keep_listening(), name="dreamfold-listen")
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                await self._news.wait()
        self._news.clear()
        banks, self._banks = self._banks, set()
        missed, self._missed = self._missed, not self._listening
        return None if missed else banks

    async def _keep_listening(self) -> None:
        # Nothing is reported from here: callers are told to look for themselves, and meet the
        # failure then.
        for pause in pauses(1):
            with suppress(Failure, psycopg.Error):
                await self._listen()
            self._listening, self._missed = False, True
            await asyncio.sleep(pause)

    async def _listen(self) -> None:
        connection = await self._server.connect()
        async with guarded(connection):
            await run(connection, f"LISTEN {self._channel}")
            self._listening = True
            while True:
                self._news.set()
                await asyncio.sleep(_GATHER_SECONDS)
                async with aclosing(connection.notifies(stop_after=1)) as notifications:
                    async for notification in notifications:
                        self._banks.add(notification.payload)

    async def aclose(self) -> None:
        if self._task is not None:
            self._task.cancel()
            await asyncio.wait([self._task])
        self._news.set()
