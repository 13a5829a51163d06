"""Compact containers for state that grows with a bank."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from dreamfold.projections.arrays import Column


class Table:
    """Named numpy columns of equal length, which grow at the end in constant amortised time.

    `table["name"]` is a writable view. It stays valid when the table grows, but stops following it.
    """

    def __init__(self, columns: Mapping[str, DTypeLike]) -> None:
        self._columns = {name: Column(np.empty(0, dtype)) for name, dtype in columns.items()}

    def __len__(self) -> int:
        return len(next(iter(self._columns.values())))

    def __getitem__(self, name: str) -> NDArray[Any]:
        return self._columns[name].values

    @property
    def nbytes(self) -> int:
        return sum(column.nbytes for column in self._columns.values())

    def extend(self, rows: Sequence[tuple[Any, ...]]) -> None:
        by_column = zip(*rows, strict=True)
        for column, values in zip(self._columns.values(), by_column, strict=bool(rows)):
            column.extend(values)

    def dump(self) -> dict[str, bytes]:
        return {name: column.values.tobytes() for name, column in self._columns.items()}

    def load(self, dumped: Mapping[str, bytes]) -> None:
        for name, column in self._columns.items():
            self._columns[name] = Column(np.frombuffer(dumped[name], column.values.dtype))


class KeyIndex:
    """Positions by key digest: a sorted array, and a dict of what came since it was sorted."""

    _KEY = np.dtype("S24")

    def __init__(self) -> None:
        self._keys = np.empty(0, self._KEY)
        self._positions = np.empty(0, np.int64)
        self._recent: dict[str, int] = {}

    @property
    def nbytes(self) -> int:
        return self._keys.nbytes + self._positions.nbytes + 140 * len(self._recent)

    def add(self, key: str, position: int) -> None:
        self._recent[key] = position

    def get(self, key: str) -> int | None:
        if (position := self._recent.get(key)) is not None or not len(self._keys):
            return position
        index = self._keys.searchsorted(wanted := key.encode())
        found = index < len(self._keys) and self._keys[index] == wanted
        return int(self._positions[index]) if found else None

    def dump(self) -> dict[str, bytes]:
        """Sort the recent keys in, and return all of them."""
        keys = np.concatenate([self._keys, np.array(list(self._recent), self._KEY)])
        positions = np.concatenate([self._positions, np.fromiter(self._recent.values(), np.int64)])
        order = np.argsort(keys, kind="stable")
        dumped = {"keys": keys[order].tobytes(), "positions": positions[order].tobytes()}
        self.load(dumped)
        return dumped

    def load(self, dumped: Mapping[str, bytes]) -> None:
        self._keys, self._positions, self._recent = (
            np.frombuffer(dumped["keys"], self._KEY),
            np.frombuffer(dumped["positions"], np.int64),
            {},
        )
