"""Every other operation, timed in one bank. Run at two sizes, it shows how each one grows."""

import asyncio
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from datetime import timedelta
from pathlib import Path
from typing import Any
from urllib.parse import urlencode, urljoin
from urllib.request import HTTPCookieProcessor, ProxyHandler, build_opener

import anyio
from mcp import Client

import dreamfold
from benchmarks.speed.exports import FORMATS
from benchmarks.speed.jobs import Job
from benchmarks.speed.steps import Bench, bench_for
from benchmarks.speed.systems import ALL, Ask, Embedder
from benchmarks.speed.timing import time_each, usage
from dreamfold.interfaces.importers import import_file
from dreamfold.interfaces.inspector.server import Inspector
from dreamfold.interfaces.mcp import make_server

_CALLS = 30
_SLOW_CALLS = 3

# An operation's name, the operation, and an input for each time that it is run.
Case = tuple[str, Callable[[Any], Awaitable[Any]], Iterable[Any]]


async def operations(job: Job) -> dict[str, float]:
    """The median time of each, in milliseconds, and last of all the process's memory."""
    results = {}
    async with bench_for(job, config={"dreamer": {"enabled": False}}) as bench:
        await bench.load()
        await bench.system.rest([ALL])
        # Removals come last, since an erasure leaves work in the background.
        for cases in (_recalls, _interfaces, _dreams_and_audits, _pages, _imports, _removals):
            async for name, work, inputs in cases(bench):
                results[name] = (await time_each(work, inputs, job.patience))[0]["p50"]
        return results | {"memory afterwards, MB": usage()["memory_mb"]}


async def _recalls(bench: Bench) -> AsyncIterator[Case]:
    bank, asks = bench.system.store.bank(ALL), bench.asks(_CALLS)

    def recall(**options: Any) -> Callable[[Ask], Awaitable[Any]]:
        return lambda ask: bank.recall(ask.text, now=ask.now, **options)

    # This also has the embedder work out its vectors for the questions.
    found = [await recall()(ask) for ask in asks]
    one = found[0][0].item
    yield "recall", recall(), asks
    yield "recall, k = 100", recall(k=100), asks
    yield "recall in a session", recall(session=one.session), asks
    yield "recall in a month", recall(since=one.at, until=one.at + timedelta(30)), asks
    yield "recall by metadata", recall(where=one.metadata), asks
    yield "recall as of halfway", recall(as_of=(await bank.status()).position // 2), asks

    async def write_and_recall(pair: Any) -> None:
        await bank.observe(pair[0].message())
        await recall()(pair[1])

    async def render(recalled: Any) -> None:
        recalled.render()

    yield "write, then recall", write_and_recall, zip(bench.fresh(_CALLS), asks, strict=True)
    yield "render", render, found


async def _interfaces(bench: Bench) -> AsyncIterator[Case]:
    folder, asks = bench.job.folder, bench.asks(_CALLS)
    with dreamfold.open_sync(folder, embedder=Embedder(bench.vectors)) as store:

        async def recall(ask: Ask) -> None:
            store.bank(ALL).recall(ask.text, now=ask.now)

        await recall(asks[0])
        yield "recall, sync API", recall, asks

    async with Client(make_server(bench.system.store.bank(ALL))) as client:

        async def call_tool(ask: Ask) -> None:
            if (await client.call_tool("recall", {"query": ask.text})).is_error:
                raise RuntimeError("the recall tool failed")

        yield "recall, MCP in process", call_tool, asks

    async def command(words: list[str]) -> None:
        launch = "from dreamfold.interfaces.cli import main; raise SystemExit(main())"
        place = ["--store", folder, "--bank", ALL, "--json"]
        await anyio.run_process([sys.executable, "-c", launch, *words, *place])

    yield "recall, CLI, lexical", command, (["recall", ask.text] for ask in asks[:_SLOW_CALLS])
    yield "status, CLI", command, [["status"]] * _SLOW_CALLS


async def _pages(bench: Bench) -> AsyncIterator[Case]:
    inspector = Inspector(bench.system.store, bank=ALL)
    serving = asyncio.create_task(inspector.run())
    browser = build_opener(ProxyHandler({}), HTTPCookieProcessor())

    async def visit(address: str) -> None:
        await asyncio.to_thread(lambda: browser.open(urljoin(inspector.url, address)).read())

    await visit(inspector.url)
    query = urlencode({"bank": ALL, "q": bench.asks(1)[0].text})
    for page in ("overview", "timeline", "memories", "search", "recalls"):
        yield f"inspector: {page}", visit, [f"/{page}?{query}"] * _SLOW_CALLS
    inspector.stop()
    await serving


async def _dreams_and_audits(bench: Bench) -> AsyncIterator[Case]:
    store, folder = bench.system.store, Path(bench.job.folder)
    bank = store.bank(ALL)
    # A tenth as many memories as messages, among which sentences recur.
    for note in bench.fresh(bench.job.size // 10, "memories"):
        await bank.remember(note.text, at=note.at)
    await bench.system.rest([ALL])
    calls = range(_SLOW_CALLS)
    yield "dream: region, rewrite, rehearsal", lambda _: bank.dream(), [0]
    memories = await bank.memories()
    yield "why", bank.why, [memory.id for memory in memories[-_CALLS:]]
    yield "memories", lambda _: bank.memories(), calls
    yield "recalls that used an item", lambda _: bank.recalls(using=memories[0].id), calls
    yield "status", lambda _: bank.status(), calls
    yield "verify", lambda _: store.verify(), [0]
    yield "export", store.export, [folder.with_name(f"{folder.name}.jsonl")]


async def _removals(bench: Bench) -> AsyncIterator[Case]:
    bank, ask = bench.system.store.bank(ALL), bench.asks(1)[0]
    receipt = await bank.observe([note.message() for note in bench.fresh(2 * _SLOW_CALLS, "gone")])
    await bench.system.rest([ALL])

    async def erase_and_recall(id: str) -> None:
        await bank.erase(id)
        await bench.system.search(ask)

    yield "forget", bank.forget, receipt.ids[:_SLOW_CALLS]
    yield "erase, then recall", erase_and_recall, receipt.ids[_SLOW_CALLS:]


async def _imports(bench: Bench) -> AsyncIterator[Case]:
    notes, folder = bench.fresh(bench.job.size // 10, "imported"), Path(f"{bench.job.folder}-files")
    folder.mkdir()
    async with dreamfold.open(folder / "store", background=False) as store:

        async def load(path: Path) -> None:
            report = await import_file(store.bank(path.stem), path)
            if report.added != len(notes):
                raise RuntimeError(f"{path.name} gave {report.added} of {len(notes)} messages")

        for name, write in FORMATS.items():
            (folder / name).write_text(write(notes))
            yield f"import {name}, a tenth the size", load, [folder / name]
