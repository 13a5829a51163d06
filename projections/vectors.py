"""Keeping a dense index level with a view, and its older vectors in saved graphs."""

import asyncio
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, chain
from pathlib import Path
from typing import NamedTuple

import numpy as np

from dreamfold.events.types import Embedded
from dreamfold.projections.arrays import Scores
from dreamfold.projections.blocks import Block, GraphBuilder, Int8, open_block
from dreamfold.projections.dense import Chunks, DenseIndex, Vectors
from dreamfold.projections.texts import read_snapshot
from dreamfold.projections.threads import in_thread
from dreamfold.projections.view import BankView

# From about this many vectors on, a graph is quicker than a scan.
GRAPHS_FROM = 20_000
# After that, a graph is extended whenever this many more have come.
TAIL = 4_000
# Until it is this large, which bounds the memory that extending takes and the size of each save.
GRAPH_SIZE = 100_000
# About how many vectors are read between two turns of the event loop, and added in one step.
_SLICE = 1024
_STEP = 250
_GRAPH = "graph.usearch"


@dataclass
class _Stretch:
    """The vectors of one graph: `size` from number `start`, from the events after `after`."""

    start: int
    after: int
    size: int = 0
    # The last of those events.
    through: int = 0
    # How many are saved, or would be, had the disk not refused them.
    saved: int = 0


class _Saved(NamedTuple):
    folder: Path
    block: Block
    origin: Scores
    through: int
    chunks: Chunks
    # The sum of the vectors, from which the bank's mean is had without reading them.
    total: Scores


def _read(folder: Path) -> _Saved:
    rows, first, scales, origin, total, through = (
        np.load(folder / f"{name}.npy")
        for name in ("rows", "first", "scales", "origin", "total", "through")
    )
    block = open_block(folder / _GRAPH, scales, origin)
    return _Saved(folder, block, origin, int(through), Chunks(rows, first), total)


class _Draft:
    """A stretch's graph, while it is being extended. Every method blocks."""

    def __init__(self, origin: Scores, saved: _Saved | None = None) -> None:
        self.graph = GraphBuilder(origin, saved and (saved.folder / _GRAPH, saved.block.scales))
        self._total = saved.total if saved else np.zeros_like(origin)

    def extend(self, vectors: Vectors, start: int, size: int) -> None:
        done = len(self.graph)
        units = vectors.units(start + np.arange(done, min(size, done + _STEP)))
        self.graph.add(units)
        self._total = self._total + units.sum(axis=0)

    def write(self, folder: Path, chunks: Chunks, through: int) -> None:
        self.graph.save(folder / _GRAPH)
        arrays = {
            **chunks._asdict(),
            "scales": self.graph.scales.values,
            "origin": self.graph.origin,
            "total": self._total,
            "through": np.array(through),
        }
        for name, array in arrays.items():
            np.save(folder / f"{name}.npy", array)


class VectorProjection:
    """One embedder's vectors. No method may overlap itself.

    A block ends with the event that fills it, so every process cuts a log in the same places, and
    can take up any other's graphs.
    """

    def __init__(self, view: BankView, space: int | None) -> None:
        self._view = view
        self.space = space
        self.dense = DenseIndex()
        self._through = 0
        self._events_per_slice = 4
        self._stretches = [_Stretch(0, 0)]
        self._draft: _Draft | None = None

    @property
    def _events(self) -> Sequence[int]:
        return () if self.space is None else self._view.state.facts.embedded.get(self.space, ())

    @property
    def is_level(self) -> bool:
        events = self._events
        return not events or events[-1] <= self._through

    @property
    def needs_saving(self) -> bool:
        return any(stretch.saved < stretch.size for stretch in self._stretches)

    @property
    def _room(self) -> int:
        """How many more vectors fill the open block."""
        return (TAIL if self.dense.full else GRAPHS_FROM) - self.dense.open_size

    async def catch_up(self) -> None:
        while not self.is_level:
            stretch = self._stretches[-1]
            if len(self.dense) == stretch.start and (saved := await self._load(stretch)):
                self.dense.add_block(saved.block, saved.chunks, saved.total)
                self._through, stretch.saved = saved.through, len(saved.block.scales)
                self._note_full_block()
            else:
                await self._read_slice()
            if not self.is_level:
                await asyncio.sleep(0)

    async def _load(self, stretch: _Stretch) -> _Saved | None:
        return await read_snapshot(await self._view.load_snapshot(self._name(stretch)), _read)

    def _name(self, stretch: _Stretch) -> str:
        return f"vectors-2-{self.space}-{stretch.after}"

    async def _read_slice(self) -> None:
        start = bisect_right(self._events, self._through)
        positions = self._events[start : start + self._events_per_slice]
        events = await self._view.vectors(positions)
        # An embedder that changed its length but not its name made vectors that fit no others.
        width = self.dense.dimensions or (events[0][0].dimensions if events else 0)
        ends = list(accumulate(len(rows) * (rows.shape[1] == width) for _, rows in events))
        taken = bisect_right(ends, self._room - 1) + 1
        if fitting := [pair for pair in events[:taken] if pair[0].dimensions == width]:
            self._add(fitting)
            suits = _SLICE * len(ends) // max(1, ends[-1])
            self._events_per_slice = max(1, min(256, 4 * len(ends), suits))
        # An event can be missing only if it was just erased, and then nothing here is kept.
        self._through = positions[taken - 1] if taken < len(events) else positions[-1]
        if self._room <= 0:
            self.dense.end_block()
            self._note_full_block()

    def _add(self, events: Sequence[tuple[Embedded, Int8]]) -> None:
        items = chain.from_iterable(event.items for event, _ in events)
        chunks = Chunks.of(np.array(list(map(self._view.state.row, items)), np.int32))
        # The same row at the end of one event and the start of the next was embedded again.
        chunks.first[list(accumulate(len(vectors) for _, vectors in events[:-1]))] = True
        self.dense.add(chunks, np.concatenate([vectors for _, vectors in events]))

    def _note_full_block(self) -> None:
        stretch = self._stretches[-1]
        stretch.size, stretch.through = len(self.dense) - stretch.start, self._through
        if stretch.size >= GRAPH_SIZE:
            self._stretches.append(_Stretch(len(self.dense), self._through))

    async def save(self) -> None:
        """Extend the oldest graph that lags, and save it once level. Cancelling loses nothing."""
        stretch = next((each for each in self._stretches if each.saved < each.size), None)
        if stretch is None:
            return
        draft = self._draft = self._draft or await self._start_draft(stretch)
        for _ in range(GRAPHS_FROM // _STEP + 2):
            if len(draft.graph) >= stretch.size:
                await self._finish(stretch, draft)
                return
            await in_thread(draft.extend, self.dense.now, stretch.start, stretch.size)

    async def _start_draft(self, stretch: _Stretch) -> _Draft:
        # What is on disk is checked again, and may be another process's newer work.
        saved = await self._load(stretch)
        draft = None
        if saved and len(saved.block.scales) <= stretch.size:
            draft = await read_snapshot(saved.folder, lambda _: _Draft(saved.origin, saved))
        if draft is not None:
            return draft
        return await in_thread(_Draft, self.dense.now.centre)

    async def _finish(self, stretch: _Stretch, draft: _Draft) -> None:
        size, through = stretch.size, stretch.through
        chunks = self.dense.chunks(stretch.start, stretch.start + size)
        folder = await self._view.save_snapshot(
            self._name(stretch), lambda path: draft.write(path, chunks, through)
        )
        # What the disk refused stays in memory, and is searched exactly.
        if saved := await read_snapshot(folder, _read):
            self.dense.merge(stretch.start, saved.block)
        stretch.saved, self._draft = size, None
