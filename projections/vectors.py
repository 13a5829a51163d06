"""Keeping a dense index level with a view, and saving each full block with its graph."""

import asyncio
from bisect import bisect_right
from collections import deque
from collections.abc import Sequence
from itertools import accumulate, chain
from pathlib import Path
from typing import NamedTuple

import numpy as np

from dreamfold.events.types import Embedded
from dreamfold.projections.arrays import Scores
from dreamfold.projections.blocks import Block, GraphBuilder, Int8, open_block
from dreamfold.projections.dense import Chunks, DenseIndex
from dreamfold.projections.texts import read_snapshot
from dreamfold.projections.threads import in_thread
from dreamfold.projections.view import BankView

# From about this many vectors on, a graph is quicker than a scan.
BLOCK = 20_000
# About how many vectors are read between two turns of the event loop.
_SLICE = 1024
_GRAPH = "graph.usearch"


class _Stretch(NamedTuple):
    """A full block's share of the log: the `Embedded` events after one position, up to another."""

    number: int
    after: int
    through: int
    chunks: Chunks


class _Saved(NamedTuple):
    block: Block
    through: int
    chunks: Chunks
    total: Scores


def _read(folder: Path) -> _Saved:
    rows, first, scales, origin, total, through = (
        np.load(folder / f"{name}.npy")
        for name in ("rows", "first", "scales", "origin", "total", "through")
    )
    return _Saved(
        open_block(folder / _GRAPH, scales, origin), int(through), Chunks(rows, first), total
    )


def _write(folder: Path, stretch: _Stretch, builder: GraphBuilder) -> None:
    builder.save(folder / _GRAPH)
    arrays = {
        "rows": stretch.chunks.rows.astype(np.int32),
        "first": stretch.chunks.first,
        "scales": builder.scales,
        "origin": builder.origin,
        "total": builder.total,
        "through": np.array(stretch.through),
    }
    for name, array in arrays.items():
        np.save(folder / f"{name}.npy", array)


class VectorProjection:
    """One embedder's vectors. No method may overlap itself.

    A block ends with the event that fills it, so every process cuts a log into the same blocks.
    """

    def __init__(self, view: BankView, space: int | None) -> None:
        self._view = view
        self.space = space
        self.dense = DenseIndex()
        # The last event taken in, and the last one of the last full block.
        self._through = self._full_through = 0
        self._events_per_slice = 4
        self._unsaved: deque[_Stretch] = deque()
        self._builder: GraphBuilder | None = None

    @property
    def _events(self) -> Sequence[int]:
        return () if self.space is None else self._view.state.facts.embedded.get(self.space, ())

    @property
    def is_level(self) -> bool:
        events = self._events
        return not events or events[-1] <= self._through

    @property
    def needs_saving(self) -> bool:
        return bool(self._unsaved)

    async def catch_up(self) -> None:
        while not self.is_level:
            if not self.dense.open_size and (saved := await self._load(self._full_through)):
                self.dense.add_block(saved.block, saved.chunks, saved.total)
                self._through = self._full_through = saved.through
            else:
                await self._read_slice()
            if not self.is_level:
                await asyncio.sleep(0)

    async def _load(self, after: int) -> _Saved | None:
        return await read_snapshot(await self._view.load_snapshot(self._name(after)), _read)

    def _name(self, after: int) -> str:
        return f"vectors-1-{self.space}-{after}"

    async def _read_slice(self) -> None:
        start = bisect_right(self._events, self._through)
        positions = self._events[start : start + self._events_per_slice]
        events = await self._view.vectors(positions)
        ends = list(accumulate(len(vectors) for _, vectors in events))
        taken = bisect_right(ends, BLOCK - 1 - self.dense.open_size) + 1
        if events:
            self._add(events[:taken])
            self._events_per_slice = max(
                1, min(256, 4 * len(ends), _SLICE * len(ends) // max(1, ends[-1]))
            )
        # An event can be missing only if it was just erased, and then nothing here is kept.
        self._through = positions[taken - 1] if taken < len(events) else positions[-1]
        if self.dense.open_size >= BLOCK:
            self._end_block()

    def _add(self, events: Sequence[tuple[Embedded, Int8]]) -> None:
        items = chain.from_iterable(event.items for event, _ in events)
        chunks = Chunks.of(np.array(list(map(self._view.state.row, items)), np.int32))
        # The same row at the end of one event and the start of the next was embedded again.
        chunks.first[list(accumulate(len(vectors) for _, vectors in events[:-1]))] = True
        self.dense.add(chunks, np.concatenate([vectors for _, vectors in events]))

    def _end_block(self) -> None:
        stretch = _Stretch(
            len(self.dense.full), self._full_through, self._through, self.dense.end_block()
        )
        self._unsaved.append(stretch)
        self._full_through = self._through

    async def save(self) -> None:
        """Give the oldest full block that lacks one its graph. A cancelled call is resumed."""
        if not self._unsaved:
            return
        stretch = self._unsaved[0]
        saved = await self._load(stretch.after) or await self._build(stretch)
        # A block that the disk refused stays in memory, and is searched exactly.
        if saved and saved.through == stretch.through:
            self.dense.replace_block(stretch.number, saved.block)
        self._unsaved.popleft()
        self._builder = None

    async def _build(self, stretch: _Stretch) -> _Saved | None:
        builder = self._builder or GraphBuilder(self.dense.full[stretch.number], self.dense.centre)
        self._builder = builder
        while not builder.done:
            await in_thread(builder.step)
        name = self._name(stretch.after)
        folder = await self._view.save_snapshot(name, lambda path: _write(path, stretch, builder))
        return await read_snapshot(folder, _read)
