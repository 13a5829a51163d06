"""A lane: one kind of background work, done for one bank after another when each is due."""

import asyncio
import logging
import math
import time
from collections.abc import Awaitable, Callable

from dreamfold.errors import DreamfoldError

logger = logging.getLogger("dreamfold")

_FIRST_RETRY_SECONDS = 2.0
_LONGEST_RETRY_SECONDS = 3600.0

# Does a bank's work, and returns the seconds until there is more, or None.
Job = Callable[[str], Awaitable[float | None]]
# Has a callback run after so many seconds, in place of any that was set before.
Alarm = Callable[[float, Callable[[], None]], Awaitable[None]]


def describe(error: Exception) -> str:
    """Our own messages hold no stored text. Those of other errors might."""
    return str(error) if isinstance(error, DreamfoldError) else f"{type(error).__name__} was raised"


class LoopAlarm:
    """An `Alarm` on the event loop's own timer."""

    _timer: asyncio.TimerHandle | None = None

    async def __call__(self, seconds: float, ring: Callable[[], None]) -> None:
        self.cancel()
        self._timer = asyncio.get_running_loop().call_later(seconds, ring)

    def cancel(self) -> None:
        if self._timer:
            self._timer.cancel()


class Lane:
    """A job that fails is tried again later and later, however often it is asked for."""

    def __init__(self, name: str, job: Job, delay: float, alarm: Alarm) -> None:
        self.name = name
        self._job = job
        self._delay = delay
        self._alarm = alarm
        self._due: dict[str, float] = {}
        self._failures: dict[str, int] = {}
        self._asleep_until = math.inf
        self._wake = asyncio.Event()

    def request(self, bank: str, delay: float | None = None) -> None:
        """Have the job run for a bank within `delay` seconds, by default the lane's own."""
        when = time.monotonic() + (self._delay if delay is None else delay)
        if when < self._due.get(bank, math.inf) and not (
            bank in self._due and bank in self._failures
        ):
            self._due[bank] = when
            if when < self._asleep_until:
                self._wake.set()

    async def run(self) -> None:
        while True:
            self._wake.clear()
            now = time.monotonic()
            self._asleep_until = min(self._due.values(), default=math.inf)
            if self._asleep_until <= now:
                for bank in [bank for bank, when in self._due.items() if when <= now]:
                    await self._attempt(bank)
                    await asyncio.sleep(0)
                continue
            if self._due:
                await self._alarm(self._asleep_until - now, self._wake.set)
            await self._wake.wait()

    async def _attempt(self, bank: str) -> None:
        del self._due[bank]
        try:
            again = await self._job(bank)
        except Exception as error:
            failures = self._failures[bank] = self._failures.get(bank, 0) + 1
            wait = min(_FIRST_RETRY_SECONDS * 2 ** min(failures - 1, 20), _LONGEST_RETRY_SECONDS)
            self._due[bank] = time.monotonic() + wait
            logger.warning(
                "The %s job will be tried again in %.0f s: %s", self.name, wait, describe(error)
            )
        else:
            self._failures.pop(bank, None)
            if again is not None:
                self.request(bank, again)
