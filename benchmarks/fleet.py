"""Throughput and recall latency of 1, 2 and 4 processes that share a PostgreSQL store.

    python -m benchmarks.fleet [URL]

The URL is of an empty database. Without one, a throwaway server with PostgreSQL's default settings
is started on this machine. The embedder is a table of random word vectors, so that the figures are
the store's own: a real model adds its time for one query to each recall.
"""

import argparse
import asyncio
import multiprocessing
import os
import tempfile
import time
import zlib
from contextlib import ExitStack, closing
from itertools import count

import numpy as np

import dreamfold
from benchmarks.speed.timing import percentiles, timed
from tests.postgres_server import Cluster, find_binaries, sql

CALLERS = 8
RECALLS_A_WRITE = 10
_WORDS = 20_000
_CONNECTIONS = """SELECT count(*) FROM pg_stat_activity
WHERE datname = current_database() AND application_name = 'dreamfold'"""


class TableEmbedder:
    name = "random words"

    def __init__(self) -> None:
        self._table = np.random.default_rng(0).standard_normal((4096, 384), np.float32)

    async def embed(self, texts: list[str]) -> np.ndarray:
        rows = ([zlib.crc32(word.encode()) % 4096 for word in text.split()] for text in texts)
        return np.array([self._table[row].sum(axis=0) for row in rows])


def sentence(draw: np.random.Generator, words: int) -> str:
    """Made-up words, some common and most rare."""
    return " ".join(f"w{rank % _WORDS}" for rank in draw.zipf(1.2, words))


def open_store(url: str, folder: str):
    config = {"store": {"index_folder": folder}}
    return dreamfold.open(url, config, embedder=TableEmbedder(), background=False)


async def fill(url: str, bank: str, size: int) -> None:
    draw = np.random.default_rng(1)
    with tempfile.TemporaryDirectory() as folder:
        async with open_store(url, folder) as store:
            await store.bank(bank).observe([sentence(draw, 25) for _ in range(size)], session="s")
            await store.bank(bank).settle(None)


async def write(banks: list, draw: np.random.Generator, seconds: float) -> float:
    """Messages a second, with one caller for each bank given and one message a call."""
    start, written = time.perf_counter(), count()

    async def caller(bank) -> None:
        while time.perf_counter() < start + seconds:
            await bank.observe(sentence(draw, 25), session="s")
            next(written)

    await asyncio.gather(*map(caller, banks))
    return next(written) / (time.perf_counter() - start)


async def recall(bank, draw: np.random.Generator, seconds: float) -> list[float]:
    """Each recall's seconds. Writes keep every process catching up with the others."""
    deadline, spent = time.perf_counter() + seconds, []
    while time.perf_counter() < deadline:
        spent.append((await timed(bank.recall(sentence(draw, 6))))[0])
        if not len(spent) % RECALLS_A_WRITE:
            await bank.observe(sentence(draw, 25), session="s")
    return spent


async def agent(url: str, trial: str, number: int, seconds: float, together) -> dict:
    draw = np.random.default_rng([2, number])
    with tempfile.TemporaryDirectory() as folder:
        async with open_store(url, folder) as store:
            own = [store.bank(f"{trial}/{number}/{caller}") for caller in range(CALLERS)]
            filled, shared = store.bank(f"{trial}/filled"), store.bank(f"{trial}/shared")
            await filled.recall("builds this machine's index")
            await write(own, draw, seconds / 10)
            figures = {}
            for name, phase in {
                "apart": write(own, draw, seconds),
                "shared": write([shared] * CALLERS, draw, seconds),
                "recalls": recall(filled, draw, seconds),
            }.items():
                await asyncio.to_thread(together.wait, 300)
                figures[name] = await phase
                if name == "apart":
                    figures["connections"] = sql(url, _CONNECTIONS)[0][0]
            return figures


def run_agent(*arguments) -> dict:
    return asyncio.run(agent(*arguments))


def measure(url: str, processes: int, size: int, seconds: float) -> str:
    """One row of the table."""
    trial = f"{processes} processes"
    asyncio.run(fill(url, f"{trial}/filled", size))
    context = multiprocessing.get_context("spawn")
    with context.Manager() as manager, context.Pool(processes) as pool:
        together = manager.Barrier(processes)
        jobs = [(url, trial, number, seconds, together) for number in range(processes)]
        agents = pool.starmap(run_agent, jobs, chunksize=1)
    recalls = percentiles([spent for each in agents for spent in each["recalls"]])
    cells = [
        processes,
        *(f"{sum(each[name] for each in agents):,.0f}" for name in ("apart", "shared")),
        f"{recalls['count'] / seconds:,.0f}",
        *(f"{recalls[name]:.1f}" for name in ("p50", "p95")),
        max(each["connections"] for each in agents),
    ]
    return f"| {' | '.join(map(str, cells))} |"


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("url", nargs="?", help="an empty database")
    parser.add_argument("--processes", type=int, nargs="+", default=[1, 2, 4])
    parser.add_argument("--size", type=int, default=10_000, help="messages in the recalled bank")
    parser.add_argument("--seconds", type=float, default=10, help="for each measurement")
    options = parser.parse_args(arguments)
    with ExitStack() as stack:
        if not (url := options.url):
            if not (binaries := find_binaries()):
                parser.error("install PostgreSQL's server, or give the URL of an empty database")
            url = stack.enter_context(closing(Cluster(binaries, wal_mb=16))).new_database()
        version = sql(url, "SHOW server_version")[0][0]
        print(f"PostgreSQL {version}, {os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}\n")
        print(
            "| Processes | Writes/s, own banks | Writes/s, one bank | Recalls/s "
            "| Recall p50, ms | Recall p95, ms | Connections |\n" + "|---:" * 7 + "|"
        )
        for processes in options.processes:
            print(measure(url, processes, options.size, options.seconds), flush=True)


if __name__ == "__main__":
    main()
