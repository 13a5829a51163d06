"""Blocking work off the event loop, with no pool whose threads would outlive a store."""

import asyncio
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import TypeVar, TypeVarTuple

import anyio

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")


async def to_the_end(work: Awaitable[T]) -> T:
    """Await work that must not be left half done. A cancellation takes effect once it has ended."""
    future = asyncio.ensure_future(work)
    try:
        await asyncio.wait([future])
    except asyncio.CancelledError:
        with anyio.CancelScope(shield=True):
            while not future.done():
                with suppress(asyncio.CancelledError):
                    await asyncio.wait([future])
        if not future.cancelled():
            future.exception()  # Looked at, so that asyncio does not log it.
        raise
    return future.result()


async def in_thread(function: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
    """Run a function to its end in a thread of its own."""
    result = Future[T]()

    def run() -> None:
        try:
            result.set_result(function(*arguments))
        except BaseException as error:
            result.set_exception(error)

    (thread := threading.Thread(target=run, name="dreamfold")).start()
    try:
        return await to_the_end(asyncio.wrap_future(result))
    finally:
        thread.join()
