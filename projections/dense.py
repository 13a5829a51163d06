"""Cosine search over a bank's int8 vectors, centred on the bank's mean.

Vectors are kept in blocks. A block is scanned exactly until it is full and has been given an HNSW
graph, and also afterwards whenever a mask leaves the graph too little to find.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dreamfold.projections.arrays import Column, Hits, Mask, Rows, Scores, best, fit, spread_out
from dreamfold.projections.blocks import Block, Int8, Probe, quantise, unit_scales

# The mean is taken as if this many zero vectors were in the bank, so that the few vectors of a
# new bank are not centred on themselves.
_MEAN_PRIOR = 10
_SAMPLE = 1024
# Under a mask that allows no more rows than this, their vectors are compared one by one.
FEW_ROWS = 4096
# How many neighbours each graph is asked for at first.
_FIRST_REACH = 64


class Chunks(NamedTuple):
    """Whose vectors a run holds: the row of each, and whether it is that row's first."""

    rows: Rows
    first: Mask

    @classmethod
    def of(cls, rows: Rows) -> "Chunks":
        """Take neighbouring vectors of one row for the chunks of one text."""
        first = np.ones(len(rows), np.bool_)
        first[1:] = rows[1:] != rows[:-1]
        return cls(rows, first)


class Vectors(NamedTuple):
    """An index's vectors at one moment, numbered in the order they were added."""

    blocks: tuple[Block, ...]
    # The number of each block's first vector, and last of all how many there are.
    bounds: tuple[int, ...]
    rows: Rows
    # For each row, its newest vectors: where they start and how many they are.
    spans: Rows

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
        self._now: Vectors | None = None
        self._sample: tuple[int, Block] | None = None

    def __len__(self) -> int:
        return len(self._rows)

    @property
    def open_size(self) -> int:
        """How many vectors are in no full block."""
        return len(self) - self._bounds[-1]

    @property
    def nbytes(self) -> int:
        columns = sum(column.nbytes for column in (self._rows, self._spans, *(self._open or ())))
        return columns + sum(block.vectors.nbytes + block.scales.nbytes for block in self.full)

    @property
    def centre(self) -> Scores:
        return np.asarray(self._sum / (len(self) + _MEAN_PRIOR), np.float32)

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

    def end_block(self) -> Chunks:
        """Declare the open block full, and say whose vectors it holds."""
        start = self._bounds[-1]
        self.full.append(self._vectors.blocks[-1])
        self._bounds.append(len(self))
        self._open = self._now = None
        return Chunks(self._rows.values[start:].copy(), self._first.values[start:].copy())

    def add_block(self, block: Block, chunks: Chunks, total: Scores) -> None:
        """Append a full block, given the sum of its vectors. No block may be open."""
        self._record(chunks, total)
        self.full.append(block)
        self._bounds.append(len(self))

    def replace_block(self, number: int, block: Block) -> None:
        """Put the same vectors with a graph in the place of a full block."""
        self.full[number] = block
        self._now = None

    def query(self, vector: NDArray[Any], *, centred: bool = False) -> "DenseQuery | None":
        """Search the vectors there are now, if any. `centred` is for results of `vectors`."""
        if not len(self):
            return None
        centre = self.centre
        direction = _unit(np.asarray(vector, np.float32))
        if not centred:
            direction = _unit(direction - centre)
        return DenseQuery(self._vectors, direction, centre, self._sampled() if self.full else None)

    def vectors(self, rows: Rows) -> Scores:
        """A centred unit vector for each row: its chunks' mean, or zeros if it has none."""
        centre = self.centre
        sums = np.zeros((len(rows), centre.size), np.float32)
        if len(self):
            numbers, owners = self._vectors.of_rows(rows)
            firsts = Chunks.of(owners).first.nonzero()[0]
            sums[owners[firsts]] = np.add.reduceat(self._vectors.units(numbers) - centre, firsts)
        return _unit(sums)

    def _record(self, chunks: Chunks, total: Scores) -> None:
        self.cover(int(chunks.rows.max()) + 1)
        firsts = chunks.first.nonzero()[0]
        spans = np.empty((len(firsts), 2), np.int32)
        spans[:, 0] = firsts + len(self)
        spans[:-1, 1] = firsts[1:] - firsts[:-1]
        spans[-1, 1] = len(chunks.rows) - firsts[-1]
        self._spans.values[chunks.rows[firsts]] = spans
        self._rows.extend(chunks.rows)
        self._first.extend(chunks.first)
        self._sum = self._sum + total.astype(np.float64)
        self._now = None

    @property
    def _vectors(self) -> Vectors:
        if self._now is None:
            blocks, bounds = tuple(self.full), tuple(self._bounds)
            if self._open:
                blocks += (Block(self._open[0].values, self._open[1].values),)
                bounds += (len(self),)
            self._now = Vectors(blocks, bounds, self._rows.values, self._spans.values)
        return self._now

    def _sampled(self) -> Block:
        """Vectors from all over a large bank, drawn again whenever it has grown by a little."""
        step = 1 << max(0, len(self).bit_length() - 6)
        size = len(self) // step * step
        if self._sample is None or self._sample[0] != size:
            # Multiples of the golden ratio spread evenly, and fall in with no rhythm in the log.
            numbers = (np.arange(_SAMPLE) * 0.6180339887498949 % 1 * size).astype(np.int64)
            self._sample = size, Block(*quantise(self._vectors.units(numbers)))
        return self._sample[1]


def _unit(vectors: Scores) -> Scores:
    unit: Scores = vectors / np.sqrt((vectors * vectors).sum(axis=-1, keepdims=True) + 1e-24)
    return unit


class DenseQuery:
    """One query's view of an index as it was when the query was made."""

    def __init__(
        self, vectors: Vectors, direction: Scores, centre: Scores, sample: Block | None
    ) -> None:
        # The query, centred and of length one.
        self.vector = direction
        self._vectors, self._sample = vectors, sample
        self._probe = Probe(np.array((direction, centre)))
        self._offset, self._square = self._probe.vectors.dot(centre).tolist()

    @cached_property
    def mean(self) -> float:
        """The mean cosine over the bank; in a large one, over a sample."""
        return float(self._typical.sum()) / len(self._typical)

    @cached_property
    def spread(self) -> float:
        """The standard deviation that goes with `mean`. Never zero."""
        deviations = self._typical - self.mean
        return max(1e-3, float(deviations.dot(deviations) / len(deviations)) ** 0.5)

    def cosines(self, rows: Rows | None = None) -> Scores:
        """Each row's best chunk, or NaN if it has no vector. None stands for all rows."""
        if rows is None:
            return self._by_row
        if self._sample is None and len(self._vectors.rows) <= FEW_ROWS:
            return np.append(self._by_row, np.float32("nan")).take(rows, mode="clip")
        numbers, owners = self._vectors.of_rows(rows)
        return _best_chunks(self._compare(numbers), owners, len(rows))

    def top(self, limit: int, mask: Mask | None = None) -> Hits:
        """The nearest rows that the mask allows. No mask can starve it."""
        allowed = fit(mask, len(self._vectors.spans))
        if self._sample is not None:
            count = np.count_nonzero(allowed)
            rows = allowed.nonzero()[0] if count <= FEW_ROWS else self._nominate(limit, allowed)
            cosines = self.cosines(rows)
            found = ~np.isnan(cosines)
            if count <= FEW_ROWS or np.count_nonzero(found) >= limit:
                return best(rows[found], cosines[found], limit)
        rows = (allowed & ~np.isnan(self._by_row)).nonzero()[0]
        return best(rows, self._by_row[rows], limit)

    def _nominate(self, limit: int, allowed: Mask) -> Rows:
        """Allowed rows with a chunk among the nearest."""
        wanted = limit + limit // 4
        blocks = range(len(self._vectors.blocks))
        reach = max(_FIRST_REACH, 3 * limit // (2 * len(blocks)))
        found = [self._search(block, reach, allowed) for block in blocks]
        rows, cosines = _merge(found, wanted)
        if reach < wanted and len(cosines):
            # A block whose every find made the list may hold more that belong on it.
            crowded = [
                block
                for block, (_, near) in enumerate(found)
                if self._vectors.blocks[block].graph is not None
                and np.count_nonzero(near >= cosines[-1]) > 0.75 * len(near)
            ]
            for block in crowded:
                found[block] = self._search(block, wanted, allowed)
            if crowded:
                rows, cosines = _merge(found, wanted)
        return np.unique(rows)

    def _search(self, number: int, reach: int, allowed: Mask) -> Hits:
        """The rows and cosines of allowed chunks in one block, the nearest among them."""
        block = self._vectors.blocks[number]
        rows = self._vectors.rows[self._vectors.bounds[number] : self._vectors.bounds[number + 1]]
        places = None
        if block.graph is not None:
            glimpse = allowed[rows[:: 1 + len(rows) // 128]]
            share = np.count_nonzero(glimpse) / len(glimpse)
            if share >= 0.3:
                near = block.neighbours(self._probe, int(reach / share))
                near = near[allowed[rows[near]]]
                places = near if len(near) >= reach // 2 else None
        if places is None:
            places = allowed.take(rows).nonzero()[0]
            if len(places) > len(rows) // 3:
                return rows[places], self._centred(block.dots(self._probe))[places]
        if not len(places):
            return places, np.empty(0, np.float32)
        return rows[places], self._centred(block.dots(self._probe, places))

    def _centred(self, dots: Scores) -> Scores:
        """Cosines about the centre, from unit vectors' products with the query and the centre."""
        squares = np.maximum(1 + self._square - 2 * dots[1], 1e-3)
        cosines: Scores = (dots[0] - self._offset) / np.sqrt(squares)
        return cosines

    def _compare(self, numbers: Rows) -> Scores:
        dots = np.empty((2, len(numbers)), np.float32)
        for block, places, where in self._vectors.by_block(numbers):
            dots[:, where] = block.dots(self._probe, places)
        return self._centred(dots)

    @cached_property
    def _by_vector(self) -> Scores:
        return np.concatenate([self._centred(b.dots(self._probe)) for b in self._vectors.blocks])

    @cached_property
    def _by_row(self) -> Scores:
        rows, spans = self._vectors.rows, self._vectors.spans
        newest = spans[:, 0].take(rows) <= np.arange(len(rows))
        return _best_chunks(self._by_vector[newest], rows[newest], len(spans))

    @cached_property
    def _typical(self) -> Scores:
        if self._sample is None:
            return self._by_vector
        return self._centred(self._sample.dots(self._probe))


def _best_chunks(cosines: Scores, owners: Rows, size: int) -> Scores:
    highest = np.full(size, -np.inf, np.float32)
    np.maximum.at(highest, owners, cosines)
    highest[highest == -np.inf] = np.nan
    return highest


def _merge(found: list[Hits], limit: int) -> Hits:
    rows, cosines = zip(*found, strict=True)
    return best(np.concatenate(rows), np.concatenate(cosines), limit)
