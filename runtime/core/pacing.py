"""Sharing the event loop with the host during long work."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from typing import TypeVar

T = TypeVar("T")

# At a few microseconds each, this many steps hold the loop for a millisecond or two.
SLICE = 256


async def slices(work: Sequence[T], size: int = SLICE) -> AsyncIterator[Sequence[T]]:
    """Hand out work in slices, and let other tasks run between them."""
    for start in range(0, len(work), size):
        if start:
            await asyncio.sleep(0)
        yield work[start : start + size]
