"""A bank in figures."""

import msgspec
import numpy as np

from dreamfold.background.jobs import Pending
from dreamfold.core.open_bank import OpenBank
from dreamfold.dreaming import Backlog
from dreamfold.events.integrity import format_head
from dreamfold.models.budget import Spending, spent_today
from dreamfold.models.roster import RULES
from dreamfold.projections.state import Status


class BankStatus(msgspec.Struct, frozen=True, kw_only=True):
    """Counts are of active items, unless their name says otherwise."""

    position: int
    head: str
    episodes: int
    memories: int
    forgotten: int
    erased: int
    sessions: int
    open_sessions: int
    # Dreams that stand, memories that wait for one, and those whose dreams kept failing.
    dreams: int
    undreamt: int
    parked: int
    pending: Pending
    embedder: str
    writer: str
    # By the writer and the dreamer, in the whole store.
    spent_today: Spending


async def status_of(bank: OpenBank, pending: Pending) -> BankStatus:
    services, state, facts = bank.services, bank.state, bank.state.facts
    status, backlog = state.rows["status"], Backlog(state)
    counts = np.bincount(status, minlength=len(Status)).tolist()
    memories = len(state.active_memories())
    return BankStatus(
        position=state.position,
        head=format_head(bank.key, facts.head),
        episodes=counts[Status.ACTIVE] - memories,
        memories=memories,
        forgotten=counts[Status.FORGOTTEN],
        erased=counts[Status.ERASED],
        sessions=sum(session.first_row >= 0 for session in facts.sessions),
        open_sessions=len(facts.open_sessions),
        dreams=len(facts.replacements.keys() - facts.reverted_by.keys() - facts.erased_by.keys()),
        undreamt=len(backlog.waiting),
        parked=len(backlog.parked),
        pending=pending,
        embedder=services.models.chosen.embedder,
        writer=services.models.chosen.writer or RULES,
        spent_today=await spent_today(services.log.marks, services.clock),
    )
