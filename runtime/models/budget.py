"""Daily caps on what background work may spend. They hold across processes and crashes."""

from collections.abc import Awaitable, Callable, Mapping
from datetime import UTC, date, datetime, time, timedelta

import msgspec

from dreamfold.config import BudgetConfig
from dreamfold.models.failures import CapReachedError

# Adds to durable counters in one atomic step, and returns their new totals.
Tally = Callable[[Mapping[str, int]], Awaitable[dict[str, int]]]
# Reads the counters whose names start with a prefix.
Marks = Callable[[str], Awaitable[dict[str, int]]]
Clock = Callable[[], datetime]

# The counters hold whole numbers.
_NANODOLLARS = 10**9


class Spending(msgspec.Struct, frozen=True, kw_only=True):
    """Calls, tokens and US dollars that count against one UTC day."""

    day: date
    calls: int = 0
    tokens: int = 0
    dollars: float = 0.0


class Budget:
    """The most that an attempt could cost is taken first, and what it did not use is given back.

    So a process that dies in the middle of a call leaves too much counted, never too little.
    """

    def __init__(self, caps: BudgetConfig, tally: Tally, clock: Clock) -> None:
        self._caps = caps
        self._tally = tally
        self._clock = clock

    async def reserve(self, tokens: int, dollars: float) -> Spending:
        """Count one attempt, or raise `BudgetError` and count nothing."""
        day = _today(self._clock)
        total = await self._add(day, 1, tokens, dollars)
        for setting, needed, spent in (
            ("calls_per_day", 1, total.calls),
            ("tokens_per_day", tokens, total.tokens),
            ("dollars_per_day", dollars, total.dollars),
        ):
            if needed and spent > (cap := getattr(self._caps, setting)):
                await self._add(day, -1, -tokens, -dollars)
                midnight = datetime.combine(day + timedelta(days=1), time(), UTC)
                raise CapReachedError(setting, cap, midnight)
        return Spending(day=day, calls=1, tokens=tokens, dollars=dollars)

    async def settle(self, reserved: Spending, tokens: int, dollars: float) -> None:
        """Put what an attempt really used in the place of its reservation."""
        await self._add(reserved.day, 0, tokens - reserved.tokens, dollars - reserved.dollars)

    async def _add(self, day: date, calls: int, tokens: int, dollars: float) -> Spending:
        amounts = {"calls": calls, "tokens": tokens, "nanodollars": round(dollars * _NANODOLLARS)}
        totals = await self._tally({_prefix(day) + name: n for name, n in amounts.items()})
        return _spending(day, totals)


async def spent_today(marks: Marks, clock: Clock) -> Spending:
    """What the writer and the dreamer have spent since midnight UTC. Writes nothing."""
    day = _today(clock)
    return _spending(day, await marks(_prefix(day)))


def _today(clock: Clock) -> date:
    # Processes in different zones must agree on the day.
    return clock().astimezone(UTC).date()


def _prefix(day: date) -> str:
    return f"spent/{day}/"


def _spending(day: date, counters: Mapping[str, int]) -> Spending:
    prefix = _prefix(day)
    return Spending(
        day=day,
        calls=counters.get(prefix + "calls", 0),
        tokens=counters.get(prefix + "tokens", 0),
        dollars=counters.get(prefix + "nanodollars", 0) / _NANODOLLARS,
    )
