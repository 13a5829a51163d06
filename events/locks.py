"""File locks for asyncio. The system releases them when their process dies."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

import filelock

from dreamfold.events.errors import StoreError


class ProcessLock:
    """Excludes other tasks and other processes. Waiting never blocks the event loop."""

    def __init__(self, path: Path, *, poll: float, timeout: float = float("inf")) -> None:
        self._file = filelock.FileLock(path, mode=0o600, thread_local=False)
        self._local = asyncio.Lock()
        self._poll = poll
        self._timeout = timeout

    @asynccontextmanager
    async def held(self, *, wait: bool = True) -> AsyncIterator[bool]:
        """Hold the lock. Without `wait`, give False at once if another has it."""
        if self._local.locked() and not wait:
            yield False
            return
        async with self._local:
            deadline = time.monotonic() + self._timeout
            while not (taken := self._try()) and wait:
                if time.monotonic() > deadline:
                    raise StoreError(
                        f"Another process has held {self._file.lock_file} for {self._timeout:.0f} "
                        "seconds. Nothing was written. Resume or stop that process, and try again."
                    )
                await asyncio.sleep(self._poll)
            try:
                yield taken
            finally:
                if taken:
                    self._file.release()

    def _try(self) -> bool:
        try:
            self._file.acquire(blocking=False)
        except filelock.Timeout:
            return False
        except OSError as error:
            raise StoreError(
                f"Cannot lock {self._file.lock_file}: {error.strerror}. Nothing was written. "
                "Check the folder's permissions and free space, or open it with read_only=True."
            ) from error
        return True
