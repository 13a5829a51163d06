"""The verbs that say what the agent knew at any moment, and why. None of them writes."""

import sys
from argparse import Namespace
from collections.abc import AsyncIterator

import msgspec

from dreamfold import InputError, LoggedEvent, PastRecall
from dreamfold.events import payloads
from dreamfold.events.types import EVENT_TYPES
from dreamfold.interfaces.cli.display import (
    as_json,
    one_line,
    print_json,
    show_diff,
    show_fields,
    show_item,
    show_items,
    when,
)
from dreamfold.interfaces.cli.opening import existing_bank
from dreamfold.interfaces.cli.running import FAULTS_FOUND, OK
from dreamfold.interfaces.cli.terminal import Styled, count, progress, say


async def why(arguments: Namespace) -> None:
    async with existing_bank(arguments) as bank:
        lineage = await bank.why(arguments.id)
    if arguments.json:
        print_json(lineage)
        return
    depths: dict[str, int] = {}
    for link in lineage:
        depth = depths.get(link.id, 0)
        depths.update(dict.fromkeys((*link.sources, *link.replaces), min(depth + 2, 16)))
        if link.item is None:
            say(Styled(link.id, "cyan"), Styled(link.status, "dim"), indent=depth)
            continue
        notes = {
            f"by dream {link.dream}": link.dream,
            "by the writer": link.origin == "writer",
            "remembered": link.origin == "remembered",
            f"model calls at {', '.join(map(str, link.calls))}": link.calls,
            f"from {', '.join(link.sources)}": link.sources,
            f"corrects {', '.join(link.replaces)}": link.replaces,
            f"corrected by {link.corrected_by}": link.corrected_by,
            link.status: link.status != "active" and not link.corrected_by,
        }
        show_item(link.item, *(note for note, holds in notes.items() if holds), indent=depth)


async def log(arguments: Namespace) -> None:
    types = arguments.type and [tag for start in arguments.type for tag in _types(start)]
    async with existing_bank(arguments) as bank:
        after = arguments.after
        if arguments.last is not None:
            after = max(after, (await bank.status()).position - arguments.last)
        events = bank.events(after=after, types=types, follow=arguments.follow)
        if arguments.json and not arguments.follow:
            await _print_array(events)
            return
        async for event in events:
            if arguments.json:
                say(as_json(event))
            else:
                _show_event(event)
            if arguments.follow:
                sys.stdout.flush()


def _types(start: str) -> list[str]:
    if not (tags := [tag for tag in EVENT_TYPES if tag.startswith(start)]):
        raise InputError(f"No event's type starts with {start!r}. Use: {', '.join(EVENT_TYPES)}.")
    return tags


async def _print_array(events: AsyncIterator[LoggedEvent]) -> None:
    """One JSON document, without ever holding all of the log."""
    lead = "["
    async for event in events:
        sys.stdout.write(f"{lead}\n{as_json(event)}")
        lead = ","
    sys.stdout.write("[]\n" if lead == "[" else "\n]\n")


def _show_event(event: LoggedEvent) -> None:
    say(
        f"{event.position:>6}",
        Styled(event.recorded_at.astimezone().isoformat(" ", "seconds"), "dim"),
        event.type.rpartition(".")[0].ljust(16),
        Styled(event.id or "", "cyan"),
        one_line(_gist(event), 80),
    )


def _gist(event: LoggedEvent) -> str:
    match event.payload:
        case payloads.Episode(speaker=speaker, role=role, text=text):
            return f"{speaker or role}: {text}"
        case payloads.Memory(entry=entry):
            return entry.text
        case payloads.Name(name=text) | payloads.Query(text=text) | payloads.Verdict(reason=text):
            return text
        case payloads.Exchange(model=model, error=error):
            return f"{model}: {error}" if error else model
        case None if event.id:
            return "(erased or expired)"
    fields = msgspec.to_builtins(event.event).items()
    return ", ".join(
        f"{name}: {len(value)}" if isinstance(value, list | tuple) else f"{name}: {value}"
        for name, value in fields
        if name not in ("key", "space", "shown")
    )


async def diff(arguments: Namespace) -> None:
    async with existing_bank(arguments) as bank:
        change = await bank.diff(arguments.start, arguments.end)
    if arguments.json:
        print_json(change)
        return
    for mark, items in (("-", change.removed), ("+", change.added)):
        for item in items:
            first, *rest = item.text.splitlines()
            show_diff([f"{mark} {item.id} {first}", *(f"{mark}   {line}" for line in rest)])
    added, span = count(len(change.added), "memory"), f"{change.start} to {change.end}"
    say(f"From position {span}: {added} added, {len(change.removed):,} removed.")


async def recalls(arguments: Namespace) -> None:
    if arguments.id and arguments.using:
        raise InputError("Give a recall's id or --using, not both.")
    async with existing_bank(arguments) as bank:
        one = await bank.recalled(arguments.id) if arguments.id else None
        found = [one] if one else await bank.recalls(using=arguments.using)
    if arguments.json:
        print_json(one or found)
        return
    if not found:
        say("No recalls. Those of `dreamfold recall` are not recorded, since it only reads.")
    for recall in found:
        facts = f"{when(recall.recorded_at.astimezone())} · {count(len(recall.ids), 'result')}"
        query = one_line(recall.query.text) if recall.query else "(erased or expired)"
        say(Styled(recall.id, "cyan"), Styled(facts, "dim"), query)
    if one:
        _show_returned(one)


def _show_returned(recall: PastRecall) -> None:
    items = {item.id: item for item in recall.items}
    scores = dict(zip(recall.ids, recall.query.scores if recall.query else (), strict=False))
    for id in recall.ids:
        if id in items:
            show_item(items[id], f"score {scores[id]:.2f}" if id in scores else None, indent=2)
        else:
            say(Styled(id, "cyan"), Styled("erased", "dim"), indent=2)


async def replay(arguments: Namespace) -> int:
    async with existing_bank(arguments) as bank:
        past = None if arguments.as_of is None else await bank.memories(as_of=arguments.as_of)
        with progress("Replaying"):
            result = await bank.replay()
    if arguments.json:
        print_json(msgspec.structs.asdict(result) | ({} if past is None else {"memories": past}))
    else:
        if past is not None:
            show_items(past, "No memories were active then.")
        verdict = "matches" if result.matches else "DIFFERS FROM"
        say(f"Replayed {count(result.position, 'event')}. The state {verdict} the one in use.")
        show_fields({"digest": result.digest})
    return OK if result.matches else FAULTS_FOUND
