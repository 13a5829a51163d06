"""The measurements that every system takes part in."""

import gc
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from itertools import islice
from pathlib import Path
from statistics import fmean
from typing import Any

from benchmarks.speed.corpus import Corpus, Made
from benchmarks.speed.jobs import Job
from benchmarks.speed.systems import ALL, SYSTEMS, Ask, Note, System
from benchmarks.speed.timing import disk_mb, time_each, timed, usage
from benchmarks.speed.vectors import Vectors, embed_really

_WARM_UP = 10


class Bench:
    """A job's system, open, with the corpus and the embedder that feeds it."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self.vectors = Vectors(Path(job.cache))
        self.corpus = Corpus(Path(job.locomo), self.vectors)
        embed = self.vectors
        if job.real:
            embed = None if job.system == "dreamfold" else embed_really
        Path(job.folder).mkdir(parents=True, exist_ok=True)
        self.system: System = SYSTEMS[job.system](Path(job.folder), embed)
        self.banks = sorted(set(map(self.bank, self.corpus.banks)))

    def bank(self, name: str) -> str:
        return ALL if self.job.one_bank else name

    def asks(self, count: int) -> list[Ask]:
        return [ask._replace(bank=self.bank(ask.bank)) for ask in self.corpus.asks(count)]

    def fresh(self, count: int, name: str = "fresh") -> list[Note]:
        """Messages that no store holds yet, whose vectors the embedder now knows."""
        return self._foresee(list(islice(self.corpus.filler(name), count)))

    def _foresee(self, made: list[Made]) -> list[Note]:
        blends = ((self.system.embedded(note), v) for note, v in made if v is not None)
        self.vectors.blends.update(blends)
        return [note for note, _ in made]

    async def load(self) -> dict[str, float]:
        """Add the whole corpus. The clock starts once its text has been made."""
        corpus, system, ask = self.corpus, self.system, self.corpus.asks(1)[0]
        batches = [
            (self.bank(name), self._foresee(batch))
            for name in corpus.banks
            for batch in corpus.batches(name, self.job.size // len(corpus.banks))
        ]
        gc.freeze()  # Or each system's collections would be charged for the corpus.
        start = time.perf_counter()
        for bank, notes in batches:
            await system.add(bank, notes)
        await system.finish(self.banks)
        for bank in self.banks:
            await system.search(ask._replace(bank=bank))
        seconds, count = time.perf_counter() - start, sum(len(notes) for _, notes in batches)
        return {"messages": count, "seconds": seconds, "per_second": count / seconds}


@asynccontextmanager
async def bench_for(job: Job, **settings: Any) -> AsyncIterator[Bench]:
    bench = Bench(job)
    await bench.system.open(**settings)
    try:
        yield bench
    finally:
        await bench.system.close()
        bench.vectors.save()


async def ingest(job: Job) -> dict[str, float]:
    """Load until every bank has answered a search, then let background work finish."""
    async with bench_for(job) as bench:
        result = await bench.load()
        result["background_seconds"] = (await timed(bench.system.rest(bench.banks)))[0]
        result["unforeseen"] = bench.vectors.unforeseen
    return {**result, "disk_mb": disk_mb(Path(job.folder))}


async def search(job: Job) -> dict[str, Any]:
    """Ask each question once. Quality is given only if there was time for all of them."""
    async with bench_for(job) as bench:
        asks = bench.asks(job.queries + _WARM_UP)
        warm_up, asks = asks[-_WARM_UP:], asks[:-_WARM_UP]
        # Each bank is opened, by a question that is not asked again.
        for bank, ask in zip(sorted({ask.bank for ask in asks}), warm_up, strict=False):
            await bench.system.search(ask._replace(bank=bank))
        times, found = await time_each(bench.system.search, asks, job.patience)
        shares = [len(a.gold & set(ids)) / len(a.gold) for a, ids in zip(asks, found, strict=False)]
        recall = fmean(shares) if len(found) == len(asks) else None
        return {**times, "recall": recall, "unforeseen": bench.vectors.unforeseen, **usage()}


async def write(job: Job) -> dict[str, float]:
    """Add one message at a time to a bank that is in use."""
    async with bench_for(job) as bench:
        ask = bench.asks(1)[0]
        await bench.system.search(ask)
        notes = bench.fresh(job.queries)
        times, _ = await time_each(lambda n: bench.system.add(ask.bank, [n]), notes, job.patience)
        return times
