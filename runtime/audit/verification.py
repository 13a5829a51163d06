"""Verifying a store: each chain, each payload, and each live state against a rebuilt one."""

import re
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable
from hashlib import sha256

import msgspec

from dreamfold.core.open_bank import OpenBank
from dreamfold.core.residents import Residents
from dreamfold.errors import DamagedLogError, InputError
from dreamfold.events.integrity import ChainCheck, format_head
from dreamfold.events.log import STORE, pages
from dreamfold.projections.view import BankView

_HEAD = re.compile(rf"({STORE}|[0-9a-f]{{16}}):([1-9][0-9]{{0,17}}):([0-9a-f]{{64}})")

# Is told how many more events have been read.
Progress = Callable[[int], object]


class Problem(msgspec.Struct, frozen=True, kw_only=True):
    """The first thing wrong in one bank's log."""

    # The bank's name, or its key where that is not known.
    bank: str
    position: int | None
    cause: str


class Verification(msgspec.Struct, frozen=True, kw_only=True):
    """Keep `heads` elsewhere: only checking against them shows that the end was not cut off."""

    ok: bool
    events: int
    heads: tuple[str, ...]
    problems: tuple[Problem, ...] = ()


class Replay(msgspec.Struct, frozen=True, kw_only=True):
    """A bank's state built again from its first event, with no snapshot and no model."""

    position: int
    # Equal states have equal digests, within one version of Dreamfold.
    digest: str
    # Whether it equals the state that recall is served from.
    matches: bool


def kept_heads(heads: str | Iterable[str] | None) -> dict[str, list[tuple[int, bytes]]]:
    kept = defaultdict(list)
    for head in heads.split() if isinstance(heads, str) else heads or ():
        if not (match := _HEAD.fullmatch(str(head).strip())):
            raise InputError(
                "A head looks like BANK:POSITION:HASH. Give it as `verify` printed it."
            )
        kept[match[1]].append((int(match[2]), bytes.fromhex(match[3])))
    return kept


async def replay(bank: OpenBank) -> Replay:
    rebuilt = await BankView.load(bank.services.log, bank.key)
    while True:
        await bank.refresh()
        position, served = await bank.view.dump()
        await rebuilt.catch_up(through=position)
        if rebuilt.spent:
            rebuilt = await BankView.load(bank.services.log, bank.key)
        elif rebuilt.state.position <= position:
            break
    _, data = await rebuilt.dump()
    return Replay(position=position, digest=sha256(data).hexdigest(), matches=data == served)


async def verify(
    residents: Residents,
    name_of: Callable[[str], Awaitable[str]],
    heads: str | Iterable[str] | None,
    *,
    state: bool,
    progress: Progress | None,
) -> Verification:
    log, kept = residents.services.log, kept_heads(heads)
    count, found, problems = 0, [], []
    positions = await log.positions()
    for key in sorted(positions.keys() | kept.keys()):
        check = ChainCheck(key, kept.get(key, ()))
        try:
            async for page in pages(log, key):
                check.feed(page)
                count += len(page)
                if progress:
                    progress(len(page))
            if (head := check.finish()).position < positions.get(key, 0):
                raise DamagedLogError("the last events are missing", head.position + 1)
            if state and key != STORE and not (await replay(residents.peek(key))).matches:
                raise DamagedLogError("the state in use differs from the one that the log gives")
            found.append(format_head(key, head))
        except DamagedLogError as error:
            name = await name_of(key)
            problems.append(Problem(bank=name, position=error.position, cause=error.cause))
    return Verification(ok=not problems, events=count, heads=tuple(found), problems=tuple(problems))
