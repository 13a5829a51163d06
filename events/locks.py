"""File locks for asyncio. The system releases them when their process dies."""

import asyncio
import os
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from dreamfold.events.errors import StoreError
from dreamfold.events.folder import explain


class ProcessLock:
    """Excludes other tasks and other processes. Waiting never blocks the event loop."""

    def __init__(self, path: Path, *, poll: float, timeout: float = float("inf")) -> None:
        self._path = str(path)
        self._local = asyncio.Lock()
        self._poll = poll
        self._timeout = timeout

    @asynccontextmanager
    async def held(self, *, wait: bool = True) -> AsyncIterator[bool]:
        """Hold the lock. Without `wait`, give False at once if another has it."""
        import filelock  # A process that only reads never needs it.

        if self._local.locked() and not wait:
            yield False
            return
        async with self._local:
            # A `FileLock` would take longer than a commit does.
            descriptor, taken = self._open(), False
            try:
                deadline = time.monotonic() + self._timeout
                while not (taken := filelock.lock_descriptor(descriptor, blocking=False)) and wait:
                    if time.monotonic() > deadline:
                        raise StoreError(
                            f"Another process has held {self._path} for {self._timeout:.0f} s. "
                            "Nothing was written. Resume or stop that process, and try again."
                        )
                    await asyncio.sleep(self._poll)
                yield taken
            finally:
                if taken:
                    filelock.unlock_descriptor(descriptor)
                os.close(descriptor)

    def _open(self) -> int:
        try:
            return os.open(self._path, os.O_RDWR | os.O_CREAT, 0o600)
        except OSError as error:
            raise explain(error) from None
