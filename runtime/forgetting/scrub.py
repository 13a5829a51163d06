"""Finishing erasures: clearing this machine's index files, and the backend's own."""

from collections.abc import Collection

from dreamfold.core.services import Services
from dreamfold.events.folder import explained
from dreamfold.events.log import ERASED
from dreamfold.projections.threads import in_thread
from dreamfold.projections.view import SNAPSHOT_LEASE

_SCRUBBED = "scrubbed:"
_ASKED_SINGLY = 8


class Scrubber:
    """Every step can be repeated, so whoever opens the store next finishes an interrupted one."""

    def __init__(self, services: Services) -> None:
        self._services = services
        self._finished: dict[str, int] = {}

    async def run(self, banks: Collection[str] | None) -> list[str]:
        """Finish the erasures that this process has not seen finished, and return their banks.

        `banks` are those that may have one, or None for any.
        """
        log, marks = self._services.log, dict[str, int]()
        for bank in [""] if banks is None or len(banks) > _ASKED_SINGLY else banks:
            marks |= await log.marks(ERASED + bank)
        erasures = {name.removeprefix(ERASED): position for name, position in marks.items()}
        due = {bank: at for bank, at in erasures.items() if self._finished.get(bank) != at}
        if not due:
            return []
        scrubbed = await log.marks(_SCRUBBED)
        fresh = {bank: at for bank, at in due.items() if scrubbed.get(_SCRUBBED + bank, 0) < at}
        for bank, position in due.items():
            snapshots = self._services.snapshots(bank)
            # After a fresh erasure, the lease also waits out a snapshot that is being saved.
            if bank in fresh or snapshots.any_before(position):
                async with log.lease(SNAPSHOT_LEASE, bank):
                    with explained():
                        await in_thread(snapshots.discard, position)
        if fresh:
            await log.scrub()
            await log.mark({_SCRUBBED + bank: position for bank, position in fresh.items()})
        self._finished.update(due)
        return list(due)
