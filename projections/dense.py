"""Cosine search over a bank's int8 vectors, centred on the bank's mean.

Vectors are kept in blocks. A block is scanned exactly unless it has an HNSW graph, and then too
if a mask leaves the graph too little to find.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dreamfold.projections.arrays import (
    Column,
    Hits,
    Mask,
    Rows,
    Scores,
    best,
    changes,
    distinct,
    fit,
    spread_out,
)
from dreamfold.projections.blocks import Block, Int8, Probe, quantise, unit_scales

# The mean is taken as if this many zero vectors were in the bank, so that the few vectors of a
# new bank are not centred on themselves.
_MEAN_PRIOR = 10
_SAMPLE = 1024
# Under a mask that allows no more rows than this, their vectors are compared one by one.
FEW_ROWS = 4096
# How many neighbours each graph is asked for. Fewer would miss some of the nearest.
_LEAST_REACH = 128
# About how many vectors can be compared in the time that a graph takes for each neighbour.
_SCANS_A_NEIGHBOUR = 40


class Chunks(NamedTuple):
    """Whose vectors a run holds: the row of each, and whether it is that row's first."""

    rows: Rows
    first: Mask

    @classmethod
    def of(cls, rows: Rows) -> "Chunks":
        """Take neighbouring vectors of one row for the chunks of one text."""
        return cls(rows, changes(rows))


class Vectors(NamedTuple):
    """An index's vectors at one moment, numbered in the order they were added."""

    blocks: tuple[Block, ...]
    # The number of each block's first vector, and last of all how many there are.
    bounds: tuple[int, ...]
    rows: Rows
    # For each row, its newest vectors: where they start and how many they are.
    spans: Rows
    centre: Scores
    # Whether no row has more than one vector, old ones included.
    one_each: bool

    def of_rows(self, rows: Rows) -> tuple[Rows, Rows]:
        """The numbers of some rows' vectors, and for each, which of those rows it belongs to."""
        starts, counts = self.spans.take(rows, axis=0, mode="clip").T
        # The table of spans is shared with the index, which may have gone on since.
        counts = counts * ((rows < len(self.spans)) & (starts + counts <= len(self.rows)))
        return spread_out(starts, counts)[0], np.arange(len(rows)).repeat(counts)

    def by_block(self, numbers: Rows) -> Iterator[tuple[Block, Rows, Rows]]:
        """Each block that holds some of the vectors, their places in it and in `numbers`."""
        order = numbers.argsort()
        ordered = numbers[order]
        cuts = ordered.searchsorted(self.bounds).tolist()
        for block, base, start, end in zip(self.blocks, self.bounds, cuts, cuts[1:], strict=False):
            if start < end:
                yield block, ordered[start:end] - base, order[start:end]

    def units(self, numbers: Rows) -> Scores:
        units = np.empty((len(numbers), self.blocks[0].vectors.shape[1]), np.float32)
        for block, places, where in self.by_block(numbers):
            units[where] = block.units(places)
        return units


class DenseIndex:
    """The vectors of one embedder. Rows may get theirs in any order, and again."""

    def __init__(self) -> None:
        self.full: list[Block] = []
        self._bounds = [0]
        self._open: tuple[Column, Column] | None = None
        self._rows = Column(np.empty(0, np.int32))
        self._first = Column(np.empty(0, np.bool_))
        self._spans = Column(np.empty((0, 2), np.int32))
        self._sum: Any = 0.0
        self._embedded = 0
        self._now: Vectors | None = None
        self._sample: tuple[int, Block] | None = None

    def __len__(self) -> int:
        return len(self._rows)

    @property
    def dimensions(self) -> int:
        """The length of its vectors, or 0 before the first."""
        return len(self._sum) if len(self) else 0

    @property
    def open_size(self) -> int:
        """How many vectors are in no full block."""
        return len(self) - self._bounds[-1]

    @property
    def nbytes(self) -> int:
        columns = sum(column.nbytes for column in (self._rows, self._spans, *(self._open or ())))
        return columns + sum(block.vectors.nbytes + block.scales.nbytes for block in self.full)

    def add(self, rows: Rows | Chunks, vectors: Int8) -> None:
        """Give rows their vectors, in place of any they had. A row's chunks come together."""
        if not len(vectors):
            return
        vectors = np.ascontiguousarray(vectors)
        scales = unit_scales(vectors)
        if self._open is None:
            self._open = Column(vectors[:0]), Column(scales[:0])
        self._open[0].extend(vectors)
        self._open[1].extend(scales)
        total = np.einsum("i,ij->j", scales, vectors.astype(np.float32))
        self._record(rows if isinstance(rows, Chunks) else Chunks.of(np.asarray(rows)), total)

    def cover(self, size: int) -> None:
        """Know of at least this many rows, whether or not they have vectors."""
        if size > len(self._spans):
            self._spans.extend(np.zeros((size - len(self._spans), 2), np.int32))
            self._now = None

    def end_block(self) -> None:
        """Declare the open block full."""
        self.full.append(self.now.blocks[-1])
        self._bounds.append(len(self))
        self._open = self._now = None

    def add_block(self, block: Block, chunks: Chunks, total: Scores) -> None:
        """Append a full block, given the sum of its vectors. No block may be open."""
        self._record(chunks, total)
        self.full.append(block)
        self._bounds.append(len(self))

    def merge(self, start: int, block: Block) -> None:
        """Put one block in the place of the full ones that hold the same vectors."""
        first, last = map(self._bounds.index, (start, start + len(block.scales)))
        self.full[first:last] = [block]
        del self._bounds[first + 1 : last]
        self._now = None

    def chunks(self, start: int, end: int) -> Chunks:
        return Chunks(self._rows.values[start:end], self._first.values[start:end])

    def query(self, vector: NDArray[Any]) -> "DenseQuery | None":
        """Search the vectors there are now. None if there are none of that length."""
        if len(vector) != self.dimensions:
            return None
        direction = _unit(_unit(np.asarray(vector, np.float32)) - self.now.centre)
        return DenseQuery(self.now, direction, self._sampled() if self.full else None)

    def _record(self, chunks: Chunks, total: Scores) -> None:
        self.cover(int(chunks.rows.max()) + 1)
        firsts = chunks.first.nonzero()[0]
        spans = np.empty((len(firsts), 2), np.int32)
        spans[:, 0] = firsts + len(self)
        spans[:-1, 1] = firsts[1:] - firsts[:-1]
        spans[-1, 1] = len(chunks.rows) - firsts[-1]
        owners = chunks.rows[firsts]
        self._embedded += int(np.count_nonzero(self._spans.values[distinct(owners), 1] == 0))
        self._spans.values[owners] = spans
        self._rows.extend(chunks.rows)
        self._first.extend(chunks.first)
        self._sum = self._sum + total.astype(np.float64)
        self._now = None

    @property
    def now(self) -> Vectors:
        if self._now is None:
            blocks, bounds = tuple(self.full), tuple(self._bounds)
            if self._open:
                blocks += (Block(self._open[0].values, self._open[1].values),)
                bounds += (len(self),)
            centre = (self._sum / (len(self) + _MEAN_PRIOR)).astype(np.float32)
            self._now = Vectors(
                blocks,
                bounds,
                self._rows.values,
                self._spans.values,
                centre,
                self._embedded == len(self),
            )
        return self._now

    def _sampled(self) -> Block:
        """Vectors from all over a large bank, drawn again whenever it has grown by a little."""
        step = 1 << max(0, len(self).bit_length() - 6)
        size = len(self) // step * step
        if self._sample is None or self._sample[0] != size:
            # Multiples of the golden ratio spread evenly, and fall in with no rhythm in the log.
            numbers = (np.arange(_SAMPLE) * 0.6180339887498949 % 1 * size).astype(np.int64)
            self._sample = size, Block(*quantise(self.now.units(numbers)))
        return self._sample[1]


def _unit(vector: Scores) -> Scores:
    unit: Scores = vector / (float(vector.dot(vector)) ** 0.5 or 1)
    return unit


class DenseQuery:
    """One query's view of an index as it was when the query was made."""

    def __init__(self, vectors: Vectors, direction: Scores, sample: Block | None) -> None:
        self._vectors, self._sample = vectors, sample
        self._probe = Probe(np.array((direction, vectors.centre)))
        self._offset, self._square = self._probe.vectors.dot(vectors.centre).tolist()

    @property
    def mean(self) -> float:
        """The mean cosine over the bank; in a large one, over a sample."""
        return self._moments[0]

    @property
    def spread(self) -> float:
        """The standard deviation that goes with `mean`. Never zero."""
        return self._moments[1]

    def cosines(self, rows: Rows | None = None) -> Scores:
        """Each row's best chunk, or NaN if it has no vector. None stands for all rows."""
        if rows is None:
            return self._by_row[:-1]
        if self._sample is None:
            return self._by_row.take(rows, mode="clip")
        numbers, owners = self._vectors.of_rows(rows)
        dots = np.empty((2, len(numbers)), np.float32)
        for block, places, where in self._vectors.by_block(numbers):
            dots[:, where] = block.dots(self._probe, places)
        return _best_chunks(self._centred(dots), owners, len(rows))

    def top(self, limit: int, mask: Mask | None = None) -> Hits:
        """The nearest rows that the mask allows. No mask can starve it."""
        rows: Rows
        allowed = fit(mask, len(self._vectors.spans))
        if self._sample is not None:
            if np.count_nonzero(allowed) <= FEW_ROWS:
                rows = allowed.nonzero()[0]
                return _nearest(rows, self.cosines(rows), limit)
            rows, cosines = self._nominate(limit, allowed)
            if len(rows) >= limit:
                return rows[:limit], cosines[:limit]
        rows = allowed.nonzero()[0]
        return _nearest(rows, self._by_row[rows], limit)

    def _nominate(self, limit: int, allowed: Mask) -> Hits:
        """Allowed rows with a chunk among the nearest, nearest first."""
        vectors = self._vectors
        # Several of the nearest chunks may be of one row.
        wanted = limit if vectors.one_each else 2 * limit
        graphs = [number for number, b in enumerate(vectors.blocks) if b.graph is not None]
        reach = max(_LEAST_REACH, 3 * wanted // (2 * max(1, len(graphs))))
        found = [self._search(number, reach, allowed) for number in range(len(vectors.blocks))]
        numbers, cosines = _merge(found, wanted)
        if reach < wanted and len(cosines):
            # A graph that gave much of the list may hold more that belongs on it.
            crowded = [
                n for n in graphs if np.count_nonzero(found[n][1] >= cosines[-1]) > reach / 2
            ]
            for number in crowded:
                found[number] = self._search(number, wanted, allowed)
            numbers, cosines = _merge(found, wanted)
        rows = vectors.rows[numbers]
        if vectors.one_each:
            return rows, cosines
        current = (vectors.spans[rows, 0] <= numbers).nonzero()[0]
        firsts = current[np.sort(np.unique(rows[current], return_index=True)[1])]
        return rows[firsts], cosines[firsts]

    def _search(self, number: int, reach: int, allowed: Mask) -> Hits:
        """The numbers and cosines of allowed vectors in one block, the nearest among them."""
        block, start = self._vectors.blocks[number], self._vectors.bounds[number]
        rows = self._vectors.rows[start : start + len(block.scales)]
        if block.graph is not None:
            glimpse = allowed.take(rows[:: 1 + len(rows) // 128])
            share = np.count_nonzero(glimpse) / len(glimpse)
            if reach * _SCANS_A_NEIGHBOUR < len(rows) * share**2:
                near = block.neighbours(self._probe, int(reach / share))
                near = near[allowed.take(rows[near])]
                if len(near) >= reach // 2:
                    return near + start, self._centred(block.dots(self._probe, near))
        places = allowed.take(rows).nonzero()[0]
        if len(places) > len(rows) // 3:
            return places + start, self._centred(block.dots(self._probe))[places]
        return places + start, self._centred(block.dots(self._probe, places))

    def _centred(self, dots: Scores) -> Scores:
        """Cosines about the centre, from unit vectors' products with the query and the centre."""
        squares = np.maximum(1 + self._square - 2 * dots[1], 1e-3)
        cosines: Scores = (dots[0] - self._offset) / np.sqrt(squares)
        return cosines

    @cached_property
    def _by_vector(self) -> Scores:
        return np.concatenate([self._centred(b.dots(self._probe)) for b in self._vectors.blocks])

    @cached_property
    def _by_row(self) -> Scores:
        """With one more at the end, which stands for any row beyond."""
        cosines, rows, spans = self._by_vector, self._vectors.rows, self._vectors.spans
        if not self._vectors.one_each:
            current = spans[:, 0].take(rows) <= np.arange(len(rows))
            cosines, rows = cosines[current], rows[current]
        return _best_chunks(cosines, rows, len(spans) + 1)

    @cached_property
    def _moments(self) -> tuple[float, float]:
        sample = self._sample
        cosines = self._by_vector if sample is None else self._centred(sample.dots(self._probe))
        mean = float(cosines.sum()) / len(cosines)
        return mean, max(1e-6, float(cosines.dot(cosines)) / len(cosines) - mean**2) ** 0.5


def _best_chunks(cosines: Scores, owners: Rows, size: int) -> Scores:
    highest = np.full(size, np.nan, np.float32)
    np.fmax.at(highest, owners, cosines)
    return highest


def _nearest(rows: Rows, cosines: Scores, limit: int) -> Hits:
    embedded = ~np.isnan(cosines)
    return best(rows[embedded], cosines[embedded], limit)


def _merge(found: list[Hits], limit: int) -> Hits:
    numbers, cosines = zip(*found, strict=True)
    return best(np.concatenate(numbers), np.concatenate(cosines), limit)
