"""Group commit: callers queue work, and a task that none of them can cancel carries it out."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable
from typing import Any, Generic, TypeVar

Work = TypeVar("Work")


class Ticket(Generic[Work]):
    """A piece of queued work, and the way to tell its caller how it went."""

    __slots__ = ("future", "work")

    def __init__(self, work: Work, future: asyncio.Future[Any]) -> None:
        self.work = work
        self.future = future

    def settle(self, outcome: object) -> None:
        """Hand over a result or an exception, if the caller is still waiting."""
        if self.future.done():
            return
        if isinstance(outcome, Exception):
            self.future.set_exception(outcome)
        else:
            self.future.set_result(outcome)


class GroupQueue(Generic[Work]):
    """Runs queued work in order, a group at a time. Its task lives only while there is work.

    `run` settles the group's tickets; if it raises, those it has not settled get the error.
    `joins` says whether a piece of work may share the group that another one began.
    """

    def __init__(
        self,
        run: Callable[[list[Ticket[Work]]], Awaitable[None]],
        joins: Callable[[Work, Work], bool],
        most: int = 256,
    ) -> None:
        self._run = run
        self._joins = joins
        self._most = most
        self._waiting: deque[Ticket[Work]] = deque()
        self._task: asyncio.Task[None] | None = None

    def submit(self, work: Work) -> asyncio.Future[Any]:
        loop = asyncio.get_running_loop()
        ticket = Ticket(work, loop.create_future())
        self._waiting.append(ticket)
        if self._task is None:
            self._task = loop.create_task(self._drain(), name="dreamfold-commit")
        return ticket.future

    async def idle(self) -> None:
        """Wait until all that was submitted is done."""
        while self._task is not None:
            await asyncio.wait([self._task])

    async def _drain(self) -> None:
        waiting, group = self._waiting, []
        try:
            while waiting:
                group = [waiting.popleft()]
                while (
                    waiting
                    and len(group) < self._most
                    and self._joins(group[0].work, waiting[0].work)
                ):
                    group.append(waiting.popleft())
                try:
                    await self._run(group)
                except Exception as error:
                    for ticket in group:
                        ticket.settle(error)
        except asyncio.CancelledError:  # Only the loop's own shutdown does this.
            for ticket in (*group, *waiting):
                ticket.future.cancel()
            waiting.clear()
            raise
        finally:
            self._task = None
