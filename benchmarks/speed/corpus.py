"""The text and vectors that every system is given.

The ten LoCoMo conversations are ten banks, with their real vectors. Larger sizes add filler around
them. Embedding a million texts would take an hour, so a filler message is two or three sentences
of the tuning conversations and an invented word, and its vector is the mean of those sentences'
real vectors, weighted by length. `fidelity` says how near that is to the real thing. Questions
come from the other five conversations, so no filler repeats an answer.
"""

import re
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from itertools import chain, groupby, islice
from pathlib import Path

import numpy as np

from benchmarks.conversations import LOCOMO_TUNING, load_locomo
from benchmarks.speed.systems import Ask, Note
from benchmarks.speed.vectors import Vectors, embed_really, unit

BATCH = 1000
SESSION = 20
_SYLLABLES = [consonant + vowel for consonant in "bdfgklmnprstvz" for vowel in "aeiou"]
_START = datetime(2022, 1, 1, tzinfo=UTC)

# Filler comes with its vector. A real turn has None, and is embedded as each system words it.
Made = tuple[Note, np.ndarray | None]


def _invent(number: int) -> str:
    count = len(_SYLLABLES)
    return "".join(_SYLLABLES[number // count**place % count] for place in range(3))


class Corpus:
    """Makes the same messages in every process."""

    def __init__(self, locomo: Path, vectors: Vectors) -> None:
        talks = list(load_locomo(locomo))
        self.banks = [talk.name for talk in talks]
        self._real = {
            talk.name: [
                Note(f"{talk.name}/{t.id}", f"{talk.name}/{t.session}", t.speaker, t.at, t.text)
                for t in talk.turns
            ]
            for talk in talks
        }
        self._asks = [
            Ask(talk.name, q.text, q.now, frozenset(f"{talk.name}/{turn}" for turn in q.gold))
            for talk in talks
            if talk.name not in LOCOMO_TUNING
            for q in talk.questions
        ]
        said = (turn.text for talk in talks if talk.name in LOCOMO_TUNING for turn in talk.turns)
        parts = chain.from_iterable(re.split(r"(?<=[.!?])\s+", text) for text in said)
        self._sentences = sorted({part for part in parts if len(part.split()) <= 30})

        self._vectors = vectors(self._sentences)
        self._words = np.array([len(sentence.split()) + 2 for sentence in self._sentences])

    def texts(self) -> list[str]:
        """The real turns, in both wordings, and the questions."""
        notes = list(chain.from_iterable(self._real.values()))
        return [said.text for said in (*notes, *self._asks)] + [note.line for note in notes]

    def asks(self, count: int) -> list[Ask]:
        """Different questions, with the banks in no order."""
        order = np.random.default_rng(0).permutation(len(self._asks))
        return [self._asks[index] for index in order[:count]]

    def batches(self, bank: str, size: int) -> Iterator[list[Made]]:
        """A conversation's sessions, spread evenly through filler that brings it to `size`."""
        real = self._real[bank]
        sessions = [list(notes) for _, notes in groupby(real, lambda note: note.session)]
        filler = self.filler(bank)
        missing = max(0, size - len(real))

        def pairs():
            for number, notes in enumerate(sessions):
                before, after = (n * missing // len(sessions) for n in (number, number + 1))
                yield from islice(filler, after - before)
                yield from ((note, None) for note in notes)

        stream = pairs()
        while batch := list(islice(stream, BATCH)):
            yield batch

    def filler(self, name: str) -> Iterator[Made]:
        """Endless sessions between invented people, the same for the same name."""
        draw = np.random.default_rng(list(name.encode()))
        people = [_invent(number).title() for number in draw.integers(300_000, size=12).tolist()]
        session = 0
        while True:
            session += 1
            at = _START + timedelta(minutes=int(draw.integers(2 * 365 * 24 * 60)))
            speakers = draw.choice(people, 2, replace=False).tolist()
            picks = draw.integers(len(self._sentences), size=(SESSION, 3))
            weights = self._words[picks]
            weights[::2, 2] = 0
            vectors = unit(np.einsum("ij,ijk->ik", weights, self._vectors[picks]))
            # A long tail of rare words, as names and numbers give a real dictionary.
            rare = draw.zipf(1.15, SESSION).tolist()
            for turn, chosen in enumerate(picks.tolist()):
                sentences = [self._sentences[index] for index in chosen[: 2 + turn % 2]]
                text = " ".join([*sentences, _invent(rare[turn])])
                where = f"{name}/f{session}"
                yield Note(f"{where}:{turn}", where, speakers[turn % 2], at, text), vectors[turn]

    def fidelity(self, count: int = 200) -> float:
        """The mean cosine between filler's vectors and the model's own for the same text."""
        notes, vectors = zip(*islice(self.filler("fidelity"), count), strict=True)
        real = embed_really([note.text for note in notes])
        return float((real * np.array(vectors)).sum(axis=1).mean())
