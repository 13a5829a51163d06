"""Writes that nobody waits for: they go out shortly, and before any later write is acknowledged."""

import asyncio
import logging
from collections.abc import Callable
from typing import Any

logger = logging.getLogger("dreamfold")

_DELAY_SECONDS = 0.1
_MOST_WAITING = 256


class DeferredWrites:
    """Holds the records of recalls back a moment, so that many share one sync of the disk."""

    def __init__(self) -> None:
        self._waiting: list[Callable[[], asyncio.Future[Any]]] = []
        self._sent: set[asyncio.Future[Any]] = set()
        self._timer: asyncio.TimerHandle | None = None

    async def add(self, submit: Callable[[], asyncio.Future[Any]]) -> None:
        self._waiting.append(submit)
        if len(self._waiting) + len(self._sent) >= _MOST_WAITING:
            await self.flush()
        elif self._timer is None:
            self._timer = asyncio.get_running_loop().call_later(_DELAY_SECONDS, self.send)

    def send(self) -> tuple[asyncio.Future[Any], ...]:
        """Queue all that waits, and return whatever is not yet committed."""
        if self._timer is not None:
            self._timer.cancel()
            self._timer = None
        for submit in self._waiting:
            self._sent.add(future := submit())
            future.add_done_callback(self._done)
        self._waiting.clear()
        return tuple(self._sent)

    async def flush(self) -> None:
        if sent := self.send():
            await asyncio.wait(sent)

    def _done(self, future: asyncio.Future[Any]) -> None:
        self._sent.discard(future)
        if not future.cancelled() and (error := future.exception()):
            logger.warning("A recall could not be recorded: %s", error)
