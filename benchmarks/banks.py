"""Putting a conversation into a bank through the public API, with vectors that can be kept."""

import argparse
import sqlite3
import tempfile
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, closing
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np

import dreamfold
from benchmarks.conversations import Turn
from dreamfold.models.onnx import OnnxEmbedder
from dreamfold.models.roster import DEFAULT_EMBEDDER

_SETTLE_SECONDS = 3_600


class KeptVectors:
    """An embedder that embeds no text twice. It keeps its vectors in an SQLite database."""

    def __init__(self, embedder: dreamfold.Embedder, database: sqlite3.Connection) -> None:
        self.name = embedder.name
        self._embedder = embedder
        self._database = database
        database.execute("CREATE TABLE IF NOT EXISTS vectors (text TEXT PRIMARY KEY, vector BLOB)")

    async def embed(self, texts: list[str]) -> np.ndarray:
        select = "SELECT vector FROM vectors WHERE text = ?"
        kept = {text: self._database.execute(select, [text]).fetchone() for text in texts}
        if new := [text for text, row in kept.items() if row is None]:
            vectors = np.asarray(await self._embedder.embed(new), np.float32)
            kept |= {text: (vector.tobytes(),) for text, vector in zip(new, vectors, strict=True)}
            with self._database:
                rows = [(text, *kept[text]) for text in new]
                self._database.executemany("INSERT OR IGNORE INTO vectors VALUES (?, ?)", rows)
        return np.array([np.frombuffer(kept[text][0], np.float32) for text in texts])


def add_vectors_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--vectors", type=Path, help="a file that keeps vectors between runs")


@asynccontextmanager
async def default_embedder(path: Path | None) -> AsyncIterator[KeptVectors]:
    model = OnnxEmbedder(DEFAULT_EMBEDDER)
    try:
        with closing(sqlite3.connect(path or ":memory:")) as database:
            yield KeptVectors(model, database)
    finally:
        await model.aclose()


@asynccontextmanager
async def bank_of(
    turns: Sequence[Turn], embedder: dreamfold.Embedder, config: Mapping[str, Any] | None = None
) -> AsyncIterator[dreamfold.Bank]:
    """A bank in a store of its own that has observed these turns, and embedded them."""
    with tempfile.TemporaryDirectory() as folder:
        async with dreamfold.open(folder, config, embedder=embedder) as store:
            bank = store.bank("benchmark")
            for session, group in groupby(turns, lambda turn: turn.session):
                await bank.observe([turn.message() for turn in group], session=session)
                await bank.end_session(session)
            if (pending := await bank.settle(timeout=_SETTLE_SECONDS)).vectors:
                raise RuntimeError(f"The bank did not settle: {pending}")
            yield bank
