"""Opening the store that the options name, with no more rights than a verb needs."""

from argparse import Namespace
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager

import dreamfold
from dreamfold import Bank, Store
from dreamfold.interfaces.cli.terminal import warn
from dreamfold.observing.inputs import check_name


def bank_name(arguments: Namespace) -> str:
    return check_name("default" if arguments.bank is None else arguments.bank, "--bank")


def existing_store(
    arguments: Namespace, *, write: bool = False
) -> AbstractAsyncContextManager[Store]:
    """A store that is there already: a mistyped path must not make a new one."""
    return dreamfold.open(
        arguments.store, arguments.config, read_only=not write, create=False, background=False
    )


@asynccontextmanager
async def existing_bank(arguments: Namespace, *, write: bool = False) -> AsyncIterator[Bank]:
    """A bank that nobody has written to is empty, and more often than not a slip."""
    name = bank_name(arguments)
    async with existing_store(arguments, write=write) as store:
        if name not in await store.banks():
            warn(f"The bank {name!r} is empty. `dreamfold banks` lists those that --bank can name.")
        yield store.bank(name)
