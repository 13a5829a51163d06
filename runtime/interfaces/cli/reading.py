"""The verbs that show what a bank holds now."""

from argparse import Namespace
from typing import Any

import msgspec

from dreamfold import BankStatus, Evidence
from dreamfold.interfaces.cli.display import (
    as_json,
    describe_pending,
    print_json,
    show_fields,
    show_item,
    show_items,
    when,
)
from dreamfold.interfaces.cli.opening import existing_bank, existing_store
from dreamfold.interfaces.cli.terminal import Styled, count, progress, say, say_text, warn


def _options(arguments: Namespace) -> dict[str, Any]:
    options = {key: getattr(arguments, key) for key in ("k", "now", "since", "until", "session")}
    where = dict(arguments.where) if arguments.where else None
    return options | {"kinds": arguments.kind, "where": where, "as_of": arguments.as_of}


async def recall(arguments: Namespace) -> None:
    async with existing_bank(arguments) as bank:
        found = await bank.recall(arguments.query, **_options(arguments))
    for note in found.notes:
        warn(note, "note")
    rendered = found.render(arguments.max_tokens) if arguments.render else None
    if arguments.json:
        print_json(found.to_dict() | ({} if rendered is None else {"rendered": rendered}))
    elif rendered is not None:
        say_text(rendered)
    else:
        if window := found.frame.time:
            words = found.frame.time_words
            say(Styled(f"{words!r} is {when(window.start)} to {when(window.end)}", "yellow"))
        for evidence in found:
            _show_evidence(evidence)
        if not found:
            say("Nothing found.")


def _show_evidence(evidence: Evidence, indent: int = 0) -> None:
    later = evidence.superseded_by and f"superseded by {evidence.superseded_by}"
    show_item(evidence.item, f"score {evidence.score:.2f}", later, indent=indent)


async def ask(arguments: Namespace) -> None:
    # It writes, since every model call is recorded.
    async with existing_bank(arguments, write=True) as bank:
        with progress("Asking"):
            answer = await bank.ask(arguments.query, **_options(arguments))
    for note in answer.recall.notes:
        warn(note, "note")
    if arguments.json:
        cited = [evidence.to_dict() for evidence in answer.evidence]
        fields = {"text": answer.text, "answered": answer.answered, "recall": answer.recall.id}
        print_json(fields | {"evidence": cited})
        return
    say_text(answer.text)
    for evidence in answer.evidence:
        _show_evidence(evidence, indent=2)


async def memories(arguments: Namespace) -> None:
    async with existing_bank(arguments) as bank:
        items = await bank.memories(as_of=arguments.as_of)
    if arguments.json:
        print_json(items)
    else:
        show_items(items, "No memories.")


async def get(arguments: Namespace) -> None:
    async with existing_bank(arguments) as bank:
        item = await bank.get(arguments.id)
    if arguments.json:
        print_json(item)
        return
    show_item(item, whole=True)
    show_fields(
        {
            "recorded": when(item.recorded_at.astimezone()),
            "own id": item.key,
            "sources": ", ".join(item.sources),
            "metadata": as_json(item.metadata) if item.metadata else None,
        }
    )


async def status(arguments: Namespace) -> None:
    async with existing_bank(arguments) as bank:
        figures = await bank.status()
    if arguments.json:
        print_json({"bank": bank.name, **msgspec.structs.asdict(figures)})
    else:
        show_fields({"bank": bank.name, **_in_words(figures)})


def _in_words(figures: BankStatus) -> dict[str, Any]:
    spent = figures.spent_today
    return {
        "events": figures.position,
        "episodes": figures.episodes,
        "memories": figures.memories,
        "sessions": f"{figures.sessions:,} ({figures.open_sessions:,} open)",
        "dreams": f"{figures.dreams:,} ({count(figures.undreamt, 'memory')} waiting)",
        "parked": figures.parked or None,
        "forgotten": figures.forgotten or None,
        "erased": figures.erased or None,
        "waiting": describe_pending(figures.pending),
        "embedder": figures.embedder or "none",
        "writer": figures.writer,
        "spent today": f"{count(spent.calls, 'call')}, {count(spent.tokens, 'token')}, "
        f"${spent.dollars:.2f}",
        "head": figures.head,
    }


async def banks(arguments: Namespace) -> None:
    async with existing_store(arguments) as store:
        names = await store.banks()
    if arguments.json:
        print_json(names)
        return
    for name in names:
        say(name)
