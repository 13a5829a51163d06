"""What each page reads. How it looks is in the template of the same name."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from statistics import fmean
from typing import NamedTuple

import msgspec
from starlette.responses import RedirectResponse, Response

from dreamfold.bank import RecallOptions
from dreamfold.errors import NotFoundError
from dreamfold.events import types as ev
from dreamfold.interfaces.inspector.charts import growth
from dreamfold.interfaces.inspector.drawing import draw
from dreamfold.interfaces.inspector.reader import Held, Logged, Reader, extent, window
from dreamfold.interfaces.inspector.visit import Visit
from dreamfold.projections.items import KINDS, Kind
from dreamfold.recall import Frame

Page = Callable[[Visit], Awaitable[Response]]

_ROWS = 50
_RESULTS = 10
_LATEST = 6
_CHANGES = 25
# How many of one memory's sources or heirs are listed.
_RELATIVES = 6
_EVENT_GROUPS = {
    "episodes": (ev.EpisodeObserved.tag,),
    "memories": (ev.MemoryAdded.tag,),
    "dreams": (ev.RegionReplaced.tag, ev.RegionKept.tag, ev.DreamReverted.tag),
    "recalls": (ev.Recalled.tag,),
    "model calls": (ev.ModelCalled.tag,),
    "removals": (ev.Forgotten.tag, ev.Erased.tag, ev.Expired.tag),
}


class Change(NamedTuple):
    """Some of the memories that a dream retired, and the one that stands for them, if any."""

    before: list[Held]
    more: int
    after: Held | None


async def banks(visit: Visit) -> Response:
    sought = visit.text("q").casefold()
    names = [name for name in await visit.store.banks() if sought in name.casefold()][::-1]
    shown = window(range(len(names)), visit.number("before"), _ROWS)
    rows = [(names[at], *await extent(visit.store.bank(names[at]))) for at in shown.positions]
    return visit.render("banks", rows=rows, window=shown)


async def verification(visit: Visit) -> Response:
    return visit.render("verification")


async def overview(visit: Visit) -> Response:
    reader = await visit.reader()
    latest = window(range(1, reader.last + 1), None, _LATEST)
    return visit.render(
        "overview",
        status=await reader.bank.status(),
        events=await reader.events(latest.positions),
        growth=growth(reader, by_time=True),
    )


async def timeline(visit: Visit) -> Response:
    reader = await visit.reader()
    tags = _EVENT_GROUPS.get(visit.choice("show", _EVENT_GROUPS), ())
    shown = window(await reader.tagged(tags), visit.number("before"), _ROWS)
    return visit.render(
        "timeline",
        events=await reader.events(shown.positions),
        window=shown,
        groups=_EVENT_GROUPS,
        growth=growth(reader, by_time=False),
    )


async def event(visit: Visit) -> Response:
    reader = await visit.reader()
    position = visit.number("position")
    if not position or position > reader.last:
        raise NotFoundError(f"This bank's events run from 1 to {reader.last}.")
    (logged,) = await reader.events([position])
    if not isinstance(logged.event, ev.Recalled):
        return visit.render("event", logged=logged)
    return visit.render(
        "recall",
        logged=logged,
        frame=msgspec.convert({"need": "", **logged.payload.frame}, Frame)
        if logged.payload
        else None,
        results=await reader.held(logged.event.shown),
    )


async def memories(visit: Visit) -> Response:
    reader = await visit.reader()
    active = reader.memories(visit.choice("kind", KINDS[1:]))
    shown = window(active, visit.number("before"), _ROWS)
    return visit.render(
        "memories",
        memories=await reader.held(shown.positions),
        window=shown,
        kinds=KINDS[1:],
        growth=growth(reader, by_time=False),
    )


async def search(visit: Visit) -> Response:
    reader, query, found = await visit.reader(), visit.text("q").strip(), None
    chosen = visit.choice("kind", KINDS)
    with suppress(NotFoundError):
        # Ids are what prompts and answers cite, so one that is pasted in leads to its page.
        if reader.id_of(reader.locate(query, "emd")) == query:
            return RedirectResponse(visit.link("/dream" if query[0] == "d" else "/item", id=query))
    if query:
        kinds: list[Kind] = [kind for kind in KINDS if chosen in ("", kind)]
        then = None if reader.as_of is None else reader.recorded_at(reader.as_of)
        options = RecallOptions(
            k=visit.number("k") or _RESULTS,
            kinds=kinds if chosen else None,
            as_of=reader.as_of,
            now=visit.text("now") or (then and then.astimezone(visit.store.config.zone())),
        )
        found = await reader.bank.recall(query, **options)
    reasons = [evidence.reasons for evidence in found or ()]
    return visit.render(
        "search",
        found=found,
        kinds=KINDS,
        signals=_most_telling_first(reasons),
        largest=max((part for one in reasons for part in one.values() if part > 0), default=1),
    )


def _most_telling_first(reasons: list[dict[str, float]]) -> list[list[tuple[str, float]]]:
    """Each result's signals, furthest from the mean first: what all share decides nothing."""
    names = set[str]().union(*reasons)
    means = {name: fmean(one.get(name, 0) for one in reasons) for name in names}
    return [sorted(one.items(), key=lambda pair: -abs(pair[1] - means[pair[0]])) for one in reasons]


async def item(visit: Visit) -> Response:
    reader = await visit.reader()
    position = reader.locate(visit.text("id"))
    lineage = await reader.bank.why(visit.text("id"))
    subject, heirs = lineage.links[0], reader.heirs(position)
    return visit.render(
        "item",
        subject=subject,
        position=position,
        anchor=subject.item and reader.anchor(subject.item),
        drawing=draw(lineage),
        heirs=await reader.held(heirs[-_ROWS:]),
        heir_count=len(heirs),
    )


async def recalls(visit: Visit) -> Response:
    reader = await visit.reader()
    if using := visit.text("using"):
        positions: Sequence[int] = await reader.recalls_of(reader.locate(using))
    else:
        positions = await reader.tagged(_EVENT_GROUPS["recalls"])
    shown = window(positions, visit.number("before"), _ROWS)
    return visit.render("recalls", recalls=await reader.events(shown.positions), window=shown)


async def dreams(visit: Visit) -> Response:
    reader = await visit.reader()
    positions = [position for position in reader.dreams() if position <= reader.position]
    shown = window(positions, visit.number("before"), _ROWS)
    return visit.render("dreams", dreams=await reader.events(shown.positions), window=shown)


async def dream(visit: Visit) -> Response:
    reader = await visit.reader()
    position = reader.locate(visit.text("id"), "d")
    (logged,) = await reader.events([position])
    assert isinstance(logged.event, ev.Dreamed)
    changes = _changes(reader, logged)[::-1]
    shown = window(range(len(changes)), visit.number("before"), _CHANGES)
    return visit.render(
        "dream",
        logged=logged,
        report=await reader.report(position),
        changes=[await _read_change(reader, *changes[at]) for at in shown.positions],
        window=shown,
        calls=await reader.events(logged.event.calls),
    )


def _changes(reader: Reader, dream: Logged) -> list[tuple[Sequence[int], int | None]]:
    """Each new memory with those it replaces, then what has no heir; or else the kept region."""
    event = dream.event
    if isinstance(event, ev.RegionKept):
        return [([memory], None) for memory in event.region]
    assert isinstance(event, ev.RegionReplaced)
    retired = set(event.retired)
    changes: list[tuple[Sequence[int], int | None]] = [
        ([source for source in reader.sources(heir) if source in retired], heir)
        for heir in event.added
    ]
    heirless = retired.difference(*(before for before, _ in changes))
    return changes + [([memory], None) for memory in sorted(heirless)]


async def _read_change(reader: Reader, before: Sequence[int], after: int | None) -> Change:
    listed = await reader.held(before[:_RELATIVES])
    heir = (await reader.held([after]))[0] if after else None
    return Change(listed, len(before) - len(listed), heir)


PAGES: dict[str, Page] = {
    "/": banks,
    "/verification": verification,
    "/overview": overview,
    "/timeline": timeline,
    "/event": event,
    "/memories": memories,
    "/search": search,
    "/item": item,
    "/recalls": recalls,
    "/dreams": dreams,
    "/dream": dream,
}
