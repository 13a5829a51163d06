"""The verbs that check and copy a store, and that take things out of it."""

import re
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import dreamfold
from dreamfold import Bank, InputError, Removal, Verification
from dreamfold.interfaces.cli.display import one_line, print_json
from dreamfold.interfaces.cli.opening import existing_bank, existing_store
from dreamfold.interfaces.cli.running import FAULTS_FOUND, OK
from dreamfold.interfaces.cli.terminal import Styled, count, progress, say, warn

_LISTED = 50


@contextmanager
def _counting(label: str) -> Iterator[Callable[[int], None]]:
    """Progress through a number of events that is not known beforehand."""
    done = 0

    def add(events: int) -> None:
        nonlocal done
        advance(done := done + events, 0)

    with progress(label) as advance:
        yield add


async def verify(arguments: Namespace) -> int:
    heads = [*(arguments.head or ()), *(_read_heads(arguments.heads) if arguments.heads else ())]
    with _counting("Verifying events") as add:
        if arguments.file is not None:
            result = await dreamfold.verify_export(arguments.file, heads=heads, progress=add)
        else:
            async with existing_store(arguments) as store:
                result = await store.verify(
                    heads=heads, state=not arguments.chain_only, progress=add
                )
    return _show_verification(arguments, result, "Verified")


def _read_heads(path: str) -> list[str]:
    """Every word with two colons, so that a mangled head is refused and not passed over."""
    try:
        heads = re.findall(r'[^\s":]+:[^\s":]*:[^\s"]*', Path(path).read_text("utf-8-sig"))
    except (OSError, UnicodeDecodeError) as error:
        raise InputError(f"Cannot read heads from {path} as UTF-8 text: {error}.") from error
    if not heads:
        raise InputError(f"{path} holds no head. Save what `dreamfold verify` prints in it.")
    return heads


async def export(arguments: Namespace) -> int:
    async with existing_store(arguments) as store:
        with _counting("Exporting events") as add:
            result = await store.export(arguments.file, bank=arguments.bank, progress=add)
    return _show_verification(arguments, result, "Exported")


async def restore(arguments: Namespace) -> int:
    _refuse_bank(arguments)
    with _counting("Restoring events") as add:
        result = await dreamfold.restore(arguments.file, arguments.store, progress=add)
    return _show_verification(arguments, result, "Restored")


async def backup(arguments: Namespace) -> int:
    _refuse_bank(arguments)
    async with existing_store(arguments) as store:
        with _counting("Copying events") as add:
            result = await store.backup(arguments.to, progress=add)
    return _show_verification(arguments, result, "Copied")


def _refuse_bank(arguments: Namespace) -> None:
    """Or the user would take a copy of everyone's memory for one bank's."""
    if arguments.bank is not None:
        raise InputError(f"{arguments.verb} takes every bank. For one, use `export --bank`.")


def _show_verification(arguments: Namespace, result: Verification, did: str) -> int:
    if arguments.json:
        print_json(result)
    elif result.ok:
        say(
            Styled(f"{did} {count(result.events, 'event')}.", "green"),
            "Keep these heads elsewhere.",
        )
        for head in result.heads:
            say(head)
    else:
        say(Styled("Verification failed.", "red"))
        for problem in result.problems:
            place = f", position {problem.position}" if problem.position else ""
            say(f"Bank {problem.bank}{place}: {problem.cause}.", indent=2)
    return OK if result.ok else FAULTS_FOUND


async def forget(arguments: Namespace) -> None:
    async with existing_bank(arguments, write=not arguments.dry_run) as bank:
        removal = await bank.forget(arguments.ids, dry_run=arguments.dry_run)
        await _show_removal(
            arguments, bank, removal, "Would forget" if arguments.dry_run else "Forgot"
        )


async def erase(arguments: Namespace) -> None:
    if bool(arguments.ids) + (arguments.session is not None) + arguments.everything != 1:
        raise InputError("Say what to erase with exactly one of: ids, --session, --everything.")
    async with existing_bank(arguments, write=not arguments.dry_run) as bank:
        with progress("Erasing"):
            removal = await bank.erase(
                arguments.ids or None,
                session=arguments.session,
                everything=arguments.everything,
                dry_run=arguments.dry_run,
            )
        await _show_removal(
            arguments, bank, removal, "Would erase" if arguments.dry_run else "Erased"
        )
    if removal.applied:
        warn("Earlier backups and exports, and a model provider's logs, are out of reach.", "note")


async def _show_removal(arguments: Namespace, bank: Bank, removal: Removal, did: str) -> None:
    if arguments.json:
        print_json(removal)
        return
    records = {
        "recall": removal.recalls,
        "model call": removal.model_calls,
        "dream": removal.dreams,
    }
    counts = [count(number, noun) for noun, number in records.items() if number]
    say(f"{did} {', '.join([count(len(removal.ids), 'item'), *counts])}.")
    for id in removal.ids[:_LISTED]:
        # Whoever is deciding needs the words, and `why` has them even for what was forgotten.
        item = (await bank.why(id)).links[0].item if arguments.dry_run else None
        say(Styled(id, "cyan"), one_line(item.text) if item else None, indent=2)
    if len(removal.ids) > _LISTED:
        say(f"and {len(removal.ids) - _LISTED:,} more, which --json lists", indent=2)
    if removal.restored:
        say("Active again:", *removal.restored)
