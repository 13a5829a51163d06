"""A recall's arguments, checked."""

from collections.abc import Collection, Mapping
from datetime import datetime
from numbers import Integral
from typing import Any

import msgspec

from dreamfold.core.services import Services
from dreamfold.errors import InputError
from dreamfold.observing import inputs
from dreamfold.projections.items import KINDS, Kind

MAX_RESULTS = 10_000


class Filters(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The hard conditions on results. `since` is inclusive, and `until` is not."""

    kinds: tuple[Kind, ...] | None = None
    where: dict[str, Any] | None = None
    since: datetime | None = None
    until: datetime | None = None
    session: str | None = None
    as_of: int | None = None


def check_count(value: object, what: str, limit: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or not 1 <= int(value) <= limit:
        raise InputError(f"{what} must be a whole number from 1 to {limit:,}.")
    return int(value)


def check_filters(
    services: Services,
    kinds: object,
    where: object,
    since: object,
    until: object,
    session: object,
    as_of: int | None,
) -> Filters:
    if where is not None and not isinstance(where, Mapping):
        raise InputError('where must be a mapping of metadata, such as {"project": "kiln"}.')
    filters = Filters(
        kinds=None if kinds is None else _check_kinds(kinds),
        where=inputs.clean_metadata(where)[0] or None,
        since=None if since is None else inputs.check_time(since, services.zone, "since"),
        until=None if until is None else inputs.check_time(until, services.zone, "until"),
        session=None if session is None else inputs.check_name(session, "session"),
        as_of=as_of,
    )
    if filters.since and filters.until and filters.since > filters.until:
        raise InputError("since is later than until, so nothing could match. Swap them.")
    return filters


def _check_kinds(value: object) -> tuple[Kind, ...]:
    given = [value] if isinstance(value, str) else value
    if not (isinstance(given, Collection) and given and all(kind in KINDS for kind in given)):
        raise InputError(f"kinds must be a list of one or more of: {', '.join(KINDS)}.")
    return tuple(kind for kind in KINDS if kind in given)
