"""What the benchmark asks of a text environment, and a record of playing in one."""

import hashlib
import os
import random
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Literal, NamedTuple, Protocol

import msgspec

Split = Literal["train", "dev", "test"]


class Game(NamedTuple):
    """One variation of a task. Its label is for sampling and reports: no agent or bank sees it."""

    label: str
    variation: str


class Transcript(msgspec.Struct):
    task: str
    scene: str
    moves: list[tuple[str, str]] = []
    # From 0 to 1, and 1 is a success.
    score: float = 0.0
    over: bool = False

    def messages(self) -> list[dict]:
        messages = [
            {"role": "user", "content": self.task, "metadata": {"part": "task"}},
            {"role": "user", "content": self.scene},
        ]
        for action, answer in self.moves:
            messages.append({"role": "assistant", "content": action})
            messages.append({"role": "user", "content": answer})
        return messages


class World(Protocol):
    name: str
    step_limit: int
    # Labels of the tasks that end in a choice of two, and so can be won by luck.
    guessable: frozenset[str]

    def games(self, split: Split) -> dict[str, list[Game]]: ...

    def start(self, game: Game) -> Transcript: ...

    def solution(self, game: Game) -> tuple[Transcript, list[str]]:
        """Start a game, and ask the environment's own expert how to win it."""

    def step(self, action: str) -> tuple[str, float, bool]:
        """The answer, the score, and whether the game is over."""

    def valid_actions(self) -> list[str]: ...

    def close(self) -> None: ...


class Play:
    """A game in progress."""

    def __init__(self, world: World, transcript: Transcript, limit: int) -> None:
        self.transcript = transcript
        self.valid_actions = world.valid_actions
        self._world = world
        self._limit = limit

    @property
    def over(self) -> bool:
        return self.transcript.over or len(self.transcript.moves) >= self._limit

    def act(self, action: str) -> str:
        answer, self.transcript.score, self.transcript.over = self._world.step(action)
        self.transcript.moves.append((action, answer))
        return answer


class Arcade:
    """A world whose games are played once: transcripts are kept in a folder."""

    def __init__(self, world: World, folder: Path) -> None:
        self.world = world
        self._folder = folder / world.name
        self._folder.mkdir(parents=True, exist_ok=True)

    def task(self, game: Game) -> str:
        return self._once(game, "opening", lambda: self.world.start(game)).task

    def demonstration(self, game: Game) -> Transcript:
        def demonstrate() -> Transcript:
            opening, actions = self.world.solution(game)
            play = Play(self.world, opening, len(actions))
            while not play.over:
                play.act(actions[len(opening.moves)])
            return opening

        return self._once(game, "demonstration", demonstrate)

    def start(self, game: Game) -> Play:
        return Play(self.world, self.world.start(game), self.world.step_limit)

    def play(self, game: Game, plan: str, follow: Callable[[Play], None]) -> Transcript:
        """Play by a rule whose moves depend only on the game and on `plan`."""

        def attempt() -> Transcript:
            follow(play := self.start(game))
            return play.transcript

        return self._once(game, plan, attempt)

    def _once(self, game: Game, key: str, make: Callable[[], Transcript]) -> Transcript:
        path = self._folder / hashlib.sha256(msgspec.json.encode([game, key])).hexdigest()[:24]
        if not path.exists():
            try:
                transcript = make()
            except TimeoutError:
                print(f"{game.variation} timed out, and counts as lost.", file=sys.stderr)
                transcript = Transcript("(timed out)", "")
            partial = path.with_suffix(f".{os.getpid()}")
            partial.write_bytes(msgspec.json.encode(transcript))
            partial.replace(path)
        return msgspec.json.decode(path.read_bytes(), type=Transcript)


def shuffled(things: Iterable) -> list:
    things = list(things)
    random.Random(0).shuffle(things)
    return things
