"""The verbs that consolidate memories, and that look at or undo what a dream did."""

from argparse import Namespace

from dreamfold import DreamReport, InputError, NotFoundError
from dreamfold.interfaces.cli.display import one_line, print_json, show_diff
from dreamfold.interfaces.cli.opening import existing_bank
from dreamfold.interfaces.cli.running import FAILED, OK
from dreamfold.interfaces.cli.terminal import Styled, count, progress, say

_GO_ON = ("applied", "unchanged", "refused")


async def dream(arguments: Namespace) -> int:
    if arguments.all and (arguments.dry_run or arguments.again):
        raise InputError("--all would never end with --dry-run or --again. Leave one out.")
    reports: list[DreamReport] = []
    async with existing_bank(arguments, write=True) as bank:
        while not reports or (arguments.all and reports[-1].outcome in _GO_ON):
            with progress("Dreaming"):
                reports.append(await bank.dream(dry_run=arguments.dry_run, again=arguments.again))
            if not arguments.json:
                _show(reports[-1])
        if not arguments.dry_run and any(report.applied for report in reports):
            await bank.settle()
    if arguments.json:
        print_json(reports if arguments.all else reports[0])
    return FAILED if reports[-1].outcome in ("failed", "capped") else OK


async def dreams(arguments: Namespace) -> None:
    async with existing_bank(arguments) as bank:
        reports = [report for report in await bank.dreams() if arguments.id in (None, report.id)]
    if arguments.id and not reports:
        raise NotFoundError("This bank has no dream with that id. `dreamfold dreams` lists them.")
    if arguments.json:
        print_json(reports[0] if arguments.id else reports)
    elif arguments.id:
        _show(reports[0])
    elif not reports:
        say("No dreams.")
    else:
        for report in reports:
            say(*_headline(report), Styled(one_line(report.reason), "dim"))


async def revert(arguments: Namespace) -> None:
    async with existing_bank(arguments, write=True) as bank:
        reversal = await bank.revert(arguments.id, cascade=arguments.cascade)
    if arguments.json:
        print_json(reversal)
        return
    back, gone = count(len(reversal.restored), "memory"), len(reversal.retired)
    say(f"Reverted {', '.join(reversal.dreams)}: {back} restored, {gone:,} retired.")


def _headline(report: DreamReport) -> tuple[str | Styled | None, ...]:
    size = f"{len(report.retired):,} → {count(len(report.added), 'memory')},"
    size += f" {report.tokens_before:,} → {report.tokens_after:,} tokens"
    return (
        Styled(report.id or "", "cyan"),
        Styled("reverted" if report.reverted else report.outcome, "bold"),
        size if report.retired else None,
    )


def _show(report: DreamReport) -> None:
    show_diff(report.diff.splitlines())
    say(*_headline(report))
    say(report.reason, indent=2)
    for objection in report.objections:
        say("-", objection, indent=2)
    if report.calls:
        cost = "" if report.cost is None else f", ${report.cost:.4f}"
        usage = f"{count(report.calls, 'call')}, {count(report.model_tokens, 'token')}{cost}"
        say(Styled(f"{report.consolidator}: {usage}", "dim"), indent=2)
