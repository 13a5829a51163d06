"""The whole loop on a small story, with no key and no server: observe, recall, dream, replay."""

import asyncio
import shutil
import tempfile
from pathlib import Path

import dreamfold

STORY = {
    "2026-03-14T18:30+01:00": [
        "I had dinner at the harbour with Oren today, and we ordered the mussels.",
        "I am allergic to kiwi.",
        "My kayak is teal.",
    ],
    "2026-06-02T09:10+02:00": [
        "I work at the seed library in Ghent.",
        "I am allergic to kiwi, so no fruit salad for me.",
    ],
    "2026-08-21T21:00+02:00": [
        "I had dinner at the harbour with Oren today, and we ordered the sea bass.",
        "I am allergic to kiwi.",
        "I work at the seed library in Ghent.",
    ],
}
TODAY = "2026-10-05T12:00+02:00"


def heading(text: str) -> None:
    print(f"\n{text}\n{'=' * len(text)}")


async def observe(bank: dreamfold.Bank) -> None:
    heading("1. Observe three conversations")
    for at, lines in STORY.items():
        messages = [{"role": "user", "name": "Ana", "content": line} for line in lines]
        await bank.observe(messages, session=at[:10], at=at)
        await bank.end_session(at[:10])
        print(at[:10], *lines, sep="\n    ")
    for reason in (await bank.settle(timeout=300)).reasons:
        print("Note:", reason)


async def recall(bank: dreamfold.Bank) -> None:
    heading("2. Recall: two episodes look alike, and the question's time picks one")
    for when in ("in March", "last August"):
        question = f"What did Ana order at the harbour {when}?"
        found = await bank.recall(question, k=1, kinds=["episode"], now=TODAY)
        print(f"{question}\n    {found[0].anchor.event_time.start:%d %B %Y}: {found[0].text}")
    print("\nWhat a prompt gets:", found.render(), sep="\n")


async def dream(bank: dreamfold.Bank) -> None:
    heading("3. Dream: fewer memories, and every source kept")
    before = await bank.memories()
    report = await bank.dream()
    for title, memories in (("Before", before), ("After", await bank.memories())):
        print(f"{title}, {len(memories)} memories:")
        for memory in memories:
            episodes = (await bank.why(memory.id)).episodes
            print(f"    {memory.text}  [{', '.join(episode.session for episode in episodes)}]")
    print(f"{report.tokens_before} tokens became {report.tokens_after}.")


async def main(folder: Path) -> None:
    async with dreamfold.open(folder) as store:
        bank = store.bank("ana")
        await observe(bank)
        await recall(bank)
        await dream(bank)
        await bank.settle()
        live = await bank.replay()

    heading("4. Replay: the log alone gives the same state")
    shutil.rmtree(folder / "indexes", ignore_errors=True)
    async with dreamfold.open(folder, read_only=True) as store:
        replayed, verification = await store.bank("ana").replay(), await store.verify()
    print(f"Live state:     {live.digest[:16]}\nReplayed state: {replayed.digest[:16]}")
    if not (verification.ok and replayed == live):
        raise SystemExit(f"The replay does not verify: {verification.problems}")
    print(f"The hash chains of all {verification.events} events verify.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        asyncio.run(main(Path(temporary) / "store"))
