"""The dreamer's clock, on APScheduler. Its jobs only wake a task that the store owns."""

import asyncio
import logging
import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta, tzinfo
from importlib import import_module
from typing import Any

from dreamfold.errors import ConfigError
from dreamfold.projections.threads import in_thread

_WEEKDAYS = ("sun", "mon", "tue", "wed", "thu", "fri", "sat")
_NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
}
_RANGE = re.compile(r"(?:\*|([0-7])(?:-([0-7]))?)(?:/([1-7]))?")
_LONGEST_SLEEP = 86_400
_IMPORT_DELAY = 1.0


def _weekdays(field: str) -> str:
    """Cron counts from Sunday as 0 or 7, and APScheduler from Monday, so spell the days out."""
    for number, name in enumerate(_WEEKDAYS):
        field = field.lower().replace("-sun", "-7").replace(name, str(number))
    days: set[int] = set()
    for part in field.split(","):
        if not (match := _RANGE.fullmatch(part)):
            raise ValueError(f"{part!r} is no weekday")
        first, last, step = match.groups()
        end = int(last) if last else int(first) if first and not step else 6
        days.update(day % 7 for day in range(int(first or 0), end + 1, int(step or 1)))
    return ",".join(_WEEKDAYS[day] for day in sorted(days))


def cron_trigger(expression: str, zone: tzinfo) -> Any:
    """An APScheduler trigger that fires when cron itself would."""
    from apscheduler.triggers.combining import OrTrigger
    from apscheduler.triggers.cron import CronTrigger

    try:
        minute, hour, day, month, weekday = _NICKNAMES.get(expression, expression).split()
        common = {"minute": minute, "hour": hour, "month": month, "timezone": zone}
        dates: list[dict[str, str]] = [{"day": day}, {"day_of_week": _weekdays(weekday)}]
        # Cron fires on either when both are restricted, and APScheduler on both.
        if day.startswith("*") or weekday.startswith("*"):
            dates = [dates[0] | dates[1]]
        return OrTrigger([CronTrigger(**common, **date) for date in dates])
    except ValueError as error:
        raise ConfigError(
            f"`[dreamer] cron` is {expression!r}, which is no cron line ({error}). "
            'Give five fields, such as "30 3 * * 1-5".'
        ) from error


class Schedule:
    """An `Alarm`, and cron lines. APScheduler starts when it is first needed."""

    def __init__(self) -> None:
        self._scheduler: Any = None

    async def __call__(self, seconds: float, ring: Callable[[], None]) -> None:
        when = datetime.now(UTC) + timedelta(seconds=min(seconds, _LONGEST_SLEEP))
        if self._scheduler is None:
            # A short-lived process is over before it would pay for the import.
            await asyncio.sleep(min(seconds, _IMPORT_DELAY))
        await self._add("alarm", ring, trigger="date", run_date=when)

    async def repeat(self, trigger: Any, ring: Callable[[], None]) -> None:
        await self._add("cron", ring, trigger=trigger)

    async def _add(self, name: str, ring: Callable[[], None], **when: Any) -> None:
        if self._scheduler is None:
            module = await in_thread(import_module, "apscheduler.schedulers.asyncio")
            self._scheduler = self._scheduler or self._start(module)

        async def job() -> None:
            ring()

        # Without a grace time, a stalled event loop would drop the job.
        self._scheduler.add_job(
            job, id=name, replace_existing=True, misfire_grace_time=None, max_instances=2, **when
        )

    @staticmethod
    def _start(module: Any) -> Any:
        quiet = logging.getLogger("dreamfold.schedule")
        quiet.setLevel(logging.WARNING)
        scheduler = module.AsyncIOScheduler(timezone=UTC, logger=quiet)
        scheduler.start()
        return scheduler

    async def aclose(self) -> None:
        if self._scheduler is not None:
            self._scheduler.pause()
            for _ in range(2):  # A job that has just fired ends, rather than being cancelled.
                await asyncio.sleep(0)
            self._scheduler.shutdown(wait=False)
            await asyncio.sleep(0)
