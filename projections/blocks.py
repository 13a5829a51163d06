"""Runs of int8 vectors, and the usearch graphs that full ones are saved as."""

import ctypes
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numkong
import numpy as np
from numpy.typing import NDArray

from dreamfold.projections.arrays import Column, Rows, Scores

Int8 = NDArray[np.int8]

# A usearch file starts with two 32-bit sizes, and then its vectors in the order they were added.
_VECTORS_OFFSET = 8


def quantise(vectors: NDArray[np.floating[Any]]) -> tuple[Int8, Scores]:
    """Each row as int8, scaled to its own maximum, and the factor that scales it back."""
    scales = np.abs(vectors).max(axis=1, initial=1e-12).astype(np.float32) / 127
    return np.rint(vectors / scales[:, None]).astype(np.int8), scales


def unit_scales(vectors: Int8) -> Scores:
    """The factor that gives each row a length of one."""
    squares = np.asarray(numkong.dot(vectors, vectors), np.float32).reshape(-1)
    scales: Scores = np.maximum(squares, 1) ** np.float32(-0.5)
    return scales


class Probe:
    """A few float vectors, made ready to be multiplied with blocks."""

    def __init__(self, vectors: Scores) -> None:
        self.vectors = vectors
        self.int8, scales = quantise(vectors)
        self.scales = scales[:, None]
        self.packed = numkong.dots_pack(self.int8, dtype="int8")


class Block(NamedTuple):
    """Unit vectors, each stored as `origin + scale * int8`, and perhaps a graph over them.

    A graph finds a centred query's neighbours far more surely among centred vectors, so a block
    is moved to the bank's mean when it gets one. Until then it has no origin.
    """

    vectors: Int8
    scales: Scores
    origin: Scores | None = None
    graph: Any = None

    def units(self, places: Rows | slice) -> Scores:
        units: Scores = self.vectors[places] * self.scales[places, None]
        return units if self.origin is None else units + self.origin

    def dots(self, probe: Probe, places: Rows | None = None) -> Scores:
        """The product of each of the probe's vectors (first axis) with those at some places."""
        vectors, scales = self.vectors, self.scales
        if places is not None:
            vectors, scales = vectors.take(places, axis=0), scales[places]
        if not len(vectors):
            return np.empty((len(probe.vectors), 0), np.float32)
        whole = np.asarray(numkong.dots_packed(vectors, probe.packed))
        dots: Scores = whole.T.astype(np.float32, order="C")
        dots *= scales
        dots *= probe.scales
        if self.origin is not None:
            dots += probe.vectors.dot(self.origin)[:, None]
        return dots

    def neighbours(self, probe: Probe, count: int) -> Rows:
        """The places of about the nearest vectors to the probe's first, nearest first."""
        places: Rows = self.graph.search(probe.int8[0], count, threads=1).keys.astype(np.int64)
        return places


class GraphBuilder:
    """Makes a graph a few vectors at a time, from nothing or from one that was saved."""

    def __init__(self, origin: Scores, saved: tuple[Path, Scores] | None = None) -> None:
        self.origin = origin
        self.scales = Column(saved[1] if saved else np.empty(0, np.float32))
        self._graph = _new_graph(len(origin))
        if saved:
            self._graph.load(str(saved[0]))

    def __len__(self) -> int:
        return len(self.scales)

    def add(self, units: Scores) -> None:
        vectors, scales = quantise(units - self.origin)
        # One thread keeps the vectors in order, and the graph the same on every rebuild.
        self._graph.add(np.arange(len(self), len(self) + len(units)), vectors, threads=1)
        self.scales.extend(scales)

    def save(self, path: Path) -> None:
        # Saving to a path would hold the interpreter for as long as the disk takes.
        path.write_bytes(self._graph.save())


def open_block(path: Path, scales: Scores, origin: Scores) -> Block:
    """Map a saved graph into memory. Its file is also the only copy of the block's vectors."""
    graph = _new_graph(len(origin))
    graph.view(str(path))
    shape = (len(scales), len(origin))
    return Block(
        np.asarray(np.memmap(path, np.int8, "r", _VECTORS_OFFSET, shape)), scales, origin, graph
    )


@cache
def _usearch_index() -> Any:
    # usearch's Linux wheel has a C++ library of its own, which shares its locale's ids with the
    # system's. If it numbers them first, importing onnxruntime later crashes the process.
    if sys.platform == "linux":
        with suppress(OSError):
            ctypes.CDLL("libstdc++.so.6")["_ZNSt6locale7classicEv"]()  # std::locale::classic()
    from usearch.index import Index

    return Index


def _new_graph(dimensions: int) -> Any:
    return _usearch_index()(
        ndim=dimensions,
        metric="cos",
        dtype="i8",
        connectivity=16,
        expansion_add=96,
        expansion_search=16,
        enable_key_lookups=False,
    )
