"""ALFWorld (Shridhar et al., 2021), from a folder of `valid_train` and `valid_unseen` games."""

import functools
import multiprocessing
import signal
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
from pathlib import Path

from benchmarks.procedures.world import Game, Split, Transcript, shuffled

_TASK = "Your task is to"
_HELD_OUT = 3
_CPU_SECONDS = {"solve": 8, "play": 60}


class ALFWorld:
    """Games run in a process of their own, because the planner may never return."""

    name = "alfworld"
    step_limit = 50
    guessable = frozenset()

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._pool = None
        self._valid: list[str] = []

    def games(self, split: Split) -> dict[str, list[Game]]:
        part = self._folder / ("valid_unseen" if split == "test" else "valid_train")
        found: dict[str, list[Game]] = {}
        for path in shuffled(sorted(part.glob("*/*/game.tw-pddl"))):
            label = path.parts[-3].split("-")[0]
            found.setdefault(label, []).append(Game(label, str(path.relative_to(self._folder))))
        if not found:
            raise SystemExit(f"There are no ALFWorld games under {part}.")
        share = {"dev": slice(_HELD_OUT), "train": slice(_HELD_OUT, None), "test": slice(None)}
        return {label: found[label][share[split]] for label in sorted(found)}

    def start(self, game: Game) -> Transcript:
        return self._start(game, solve=False)[0]

    def solution(self, game: Game) -> tuple[Transcript, list[str]]:
        return self._start(game, solve=True)

    def step(self, action: str) -> tuple[str, float, bool]:
        answer, self._valid, won = self._call(_step, action)
        return answer, float(won), won

    def valid_actions(self) -> list[str]:
        return self._valid

    def close(self) -> None:
        if self._pool:
            self._pool.shutdown()
            self._pool = None

    def _start(self, game: Game, *, solve: bool) -> tuple[Transcript, list[str]]:
        intro, self._valid, plan = self._call(_start, str(self._folder / game.variation), solve)
        scene, marker, task = intro.partition(_TASK)
        return Transcript(marker + task, scene.strip()), plan

    def _call(self, function, *arguments):
        self._pool = self._pool or ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        try:
            return self._pool.submit(function, *arguments).result()
        except BrokenProcessPool:
            self.close()
            raise TimeoutError from None


@functools.cache
def _environment():
    import fast_downward
    import textworld
    from alfworld.agents.environment.alfred_tw_env import AlfredDemangler
    from textworld.envs import PddlEnv

    # Translating a game takes seconds, and is done again at each load and each reset.
    fast_downward.pddl2sas = functools.lru_cache(maxsize=2)(fast_downward.pddl2sas)
    return AlfredDemangler(PddlEnv(textworld.EnvInfos(admissible_commands=True, won=True)))


def _start(path: str, solve: bool) -> tuple[str, list[str], list[str]]:
    environment = _environment()
    # Unhandled, this timer's signal ends the process.
    signal.setitimer(signal.ITIMER_VIRTUAL, _CPU_SECONDS["solve" if solve else "play"])
    environment.unwrapped.request_infos.extras = ["walkthrough"] if solve else []
    environment.load(path)
    state = environment.reset()
    return state.feedback, state["admissible_commands"], state.get("extra.walkthrough", [])


def _step(action: str) -> tuple[str, list[str], bool]:
    state, _, _ = _environment().step(action)
    return state.feedback, state["admissible_commands"], state["won"]
