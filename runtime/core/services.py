"""What all banks of an open store share."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime, tzinfo
from pathlib import Path

from dreamfold.config import Config
from dreamfold.core.deferred import DeferredWrites
from dreamfold.core.digests import Digests
from dreamfold.errors import StoreError
from dreamfold.events.log import Log
from dreamfold.models.roster import Roster
from dreamfold.projections.snapshots import Snapshots


@dataclass(kw_only=True)
class Services:
    config: Config
    zone: tzinfo
    # Gives the time in `zone`.
    clock: Callable[[], datetime]
    log: Log
    digests: Digests
    models: Roster
    index_folder: Path
    # Whether all who use the store are on this machine.
    shares_indexes: bool
    read_only: bool
    closed: bool = False
    # Is told the key of each bank that this process has appended to.
    on_commit: Callable[[str], None] = lambda bank: None
    deferred: DeferredWrites = field(default_factory=DeferredWrites)

    def snapshots(self, bank: str) -> Snapshots:
        return Snapshots(self.index_folder / bank)

    def check_open(self) -> None:
        if self.closed:
            raise StoreError("The store is closed. Use it inside its `with` block.")

    def check_writable(self) -> None:
        self.check_open()
        if self.read_only:
            raise StoreError("The store was opened with read_only=True. Open it again without.")
