"""Which banks stay in memory."""

from collections import OrderedDict
from collections.abc import Iterator
from weakref import WeakValueDictionary

from dreamfold.core.open_bank import OpenBank
from dreamfold.core.services import Services

# What a bank costs before it holds anything.
_BANK_BYTES = 32 << 10


class Residents:
    """Keeps the most recently used banks within `[store] memory_mb`.

    The one in use stays even if it alone is larger. An evicted bank is only let go of, so work
    under way on it is not disturbed.
    """

    def __init__(self, services: Services) -> None:
        self.services = services
        self._cap = services.config.store.memory_mb << 20
        self._alive: WeakValueDictionary[str, OpenBank] = WeakValueDictionary()
        self._kept: OrderedDict[str, tuple[OpenBank, int]] = OrderedDict()
        self._total = 0

    def __iter__(self) -> Iterator[OpenBank]:
        return iter(list(self._alive.values()))

    def peek(self, key: str) -> OpenBank:
        """The bank, not refreshed, and without making it any likelier to stay."""
        if (bank := self._alive.get(key)) is None:
            bank = self._alive[key] = OpenBank(self.services, key)
        return bank

    def keep(self, bank: OpenBank) -> None:
        """Note that the bank was just used, and evict others to make room for its present size."""
        _, before = self._kept.pop(bank.key, (None, 0))
        self._kept[bank.key] = bank, (size := bank.nbytes + _BANK_BYTES)
        self._total += size - before
        while self._total > self._cap and len(self._kept) > 1:
            self._total -= self._kept.popitem(last=False)[1][1]

    def clear(self) -> None:
        self._kept.clear()
        self._total = 0
