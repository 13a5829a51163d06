"""One process of a fleet: `python -m tests.fleet_member ROLE URL FOLDER`.

An agent prints each message once it is acknowledged, and stops when its input ends. A worker
prints a line when it is at work; a stuck one, when it has begun a batch that it will never finish.
"""

import asyncio
import itertools
import sys
from pathlib import Path

import dreamfold
from tests.helpers import WordEmbedder

BANKS = ("ana", "ben", "cleo")
EAGER = {"dreamer": {"idle_seconds": 0}}


def machine(url, folder, *, embedder=None, background=False, clock=None, **config):
    """The store as the machine that keeps its indexes in `folder` opens it."""
    return dreamfold.open(
        url,
        {"store": {"index_folder": str(folder), "timezone": "UTC"}, **config},
        embedder=embedder or WordEmbedder(),
        background=background,
        clock=clock,
    )


class StuckEmbedder(WordEmbedder):
    async def embed(self, texts):
        print("embedding", flush=True)
        await asyncio.Event().wait()


async def act(bank, name, stop):
    for number in itertools.count():
        session, text = f"{name}-{number // 4}", f"Parcel {name}x{number} went to {bank.name}."
        # With no id, so that a write that is repeated would show.
        await bank.observe(text, session=session)
        print(text, flush=True)
        if number % 4 == 3:
            await bank.observe("I am allergic to kiwi.", session=session)
            await bank.end_session(session)
            assert text in [found.text for found in await bank.recall(f"{name}x{number}")]
        if stop.done():
            return
        await asyncio.sleep(0.05)


async def main(role, url, folder):
    embedder = StuckEmbedder() if role == "stuck" else None
    async with machine(url, folder, embedder=embedder, **EAGER) as store:
        if role == "agent":
            stop = asyncio.create_task(asyncio.to_thread(sys.stdin.read))
            await asyncio.gather(*(act(store.bank(b), Path(folder).name, stop) for b in BANKS))
        else:
            print("working", flush=True)
            await store.work()


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
