"""What a dream did, or would do."""

from collections.abc import Sequence
from datetime import datetime
from typing import Literal

import msgspec

from dreamfold.core.open_bank import OpenBank
from dreamfold.dreaming.rewrite import tokens_of
from dreamfold.events.payloads import Entry, Verdict
from dreamfold.events.types import ModelCalled, RegionKept
from dreamfold.projections.items import Item
from dreamfold.projections.threads import in_thread
from dreamfold.projections.view import BankView

# Only the first four are in the log. A dry run that would be applied is "proposed".
Outcome = Literal[
    "applied", "unchanged", "refused", "failed", "proposed", "idle", "stale", "capped"
]


class DreamReport(msgspec.Struct, frozen=True, kw_only=True):
    """`id` is None where no dream was logged. Tokens are those of the whole region.

    In a dry run `retired` and `added` are what would be, and the added go by `new-1` and so on.
    """

    id: str | None = None
    applied: bool = False
    outcome: Outcome
    reason: str
    retired: tuple[str, ...] = ()
    added: tuple[str, ...] = ()
    tokens_before: int = 0
    tokens_after: int = 0
    region: tuple[str, ...] = ()
    # Lines that start with "-" for what is retired and "+" for what is added or was proposed.
    diff: str = ""
    objections: tuple[str, ...] = ()
    # "rules", or a model's name.
    consolidator: str = ""
    rewards: dict[str, float] = {}
    calls: int = 0
    model_tokens: int = 0
    # In US dollars, where the price is known.
    cost: float | None = None
    reverted: bool = False
    # When the daily cap that stopped it starts afresh.
    retry_at: datetime | None = None


def _marked(mark: str, text: str) -> str:
    return f"{mark} " + f"\n{mark}   ".join(text.splitlines())


def diff_of(retired: Sequence[Item], added: Sequence[Item], refused: Sequence[Entry] = ()) -> str:
    """Each added memory under those that it replaces, and then what left with no heir."""
    left, lines = {memory.id: memory for memory in retired}, list[str]()
    for heir in added:
        lines += (_marked("-", f"{id} {left.pop(id).text}") for id in heir.sources if id in left)
        lines.append(_marked("+", f"{heir.id} {heir.text}"))
    lines += (_marked("-", f"{id} {memory.text}") for id, memory in left.items())
    lines += (_marked("+", f"(refused) {entry.text}") for entry in refused)
    return "\n".join(lines)


async def with_cost(report: DreamReport, view: BankView, calls: Sequence[int]) -> DreamReport:
    made = [event for _, event, _ in await view.fetch(calls) if isinstance(event, ModelCalled)]
    prices = [call.cost for call in made if call.cost is not None]
    return msgspec.structs.replace(
        report,
        calls=len(made),
        model_tokens=sum(call.input_tokens + call.output_tokens for call in made),
        cost=sum(prices) if prices else None,
    )


def sizes(
    region: Sequence[Item], retired: Sequence[Item], added: Sequence[Item]
) -> tuple[int, int]:
    """A region's tokens before and after a rewrite."""
    before = tokens_of(region)
    return before, before - tokens_of(retired) + tokens_of(added)


async def report_of(bank: OpenBank, position: int) -> DreamReport:
    """The report of the dream at a position. Of an erased one only ids and counts are left."""
    view, facts = bank.view, bank.state.facts
    dream = facts.kept_regions.get(position) or facts.replacements[position]
    ((_, _, verdict),) = await view.fetch([position])
    verdict = verdict or Verdict(reason="What this dream said was erased.", consolidator="")
    retired, added = ((), ()) if isinstance(dream, RegionKept) else (dream.retired, dream.added)
    changed = await view.items(retired), await view.items(added)
    retired_ids, added_ids, region_ids = await in_thread(
        lambda: [tuple(map(view.id_of, some)) for some in (retired, added, dream.region)]
    )
    report = DreamReport(
        id=view.id_of(position),
        applied=not isinstance(dream, RegionKept),
        outcome=dream.outcome if isinstance(dream, RegionKept) else "applied",
        reason=verdict.reason,
        retired=retired_ids,
        added=added_ids,
        tokens_before=dream.tokens_before,
        tokens_after=dream.tokens_after,
        region=region_ids,
        diff=await in_thread(diff_of, *changed, verdict.proposed),
        objections=verdict.objections,
        consolidator=verdict.consolidator,
        rewards=verdict.rewards,
        reverted=position in facts.reverted_by,
    )
    return await with_cost(report, view, dream.calls)
