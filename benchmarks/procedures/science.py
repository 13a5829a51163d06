"""ScienceWorld (Wang et al., 2022), with its "easy" simplifications and its own splits."""

from benchmarks.procedures.world import Game, Split, Transcript, shuffled

_AMBIGUOUS = "Ambiguous request"
_TWO_WAY = ("inclined-plane", "measure-melting", "mendelian", "test-conductivity", "use-thermo")


class ScienceWorld:
    name = "scienceworld"
    # The package's own default.
    step_limit = 100

    def __init__(self) -> None:
        from scienceworld import ScienceWorldEnv

        self._env = ScienceWorldEnv()
        self._labels = self._env.get_task_names()
        self._splits: dict[Split, dict[str, list[Game]]] = {"train": {}, "dev": {}, "test": {}}
        self.guessable = frozenset(label for label in self._labels if label.startswith(_TWO_WAY))

    def games(self, split: Split) -> dict[str, list[Game]]:
        if not self._splits[split]:
            for label in self._labels:
                self._env.load(label, 0, "easy")
                for name, games in self._splits.items():
                    variations = shuffled(getattr(self._env, f"get_variations_{name}")())
                    games[label] = [Game(label, str(variation)) for variation in variations]
        return self._splits[split]

    def start(self, game: Game, *, solve: bool = False) -> Transcript:
        self._env.load(game.label, int(game.variation), "easy", generateGoldPath=solve)
        return Transcript(self._env.get_task_description(), self.step("look around")[0])

    def solution(self, game: Game) -> tuple[Transcript, list[str]]:
        opening = self.start(game, solve=True)
        return opening, [action for action in self._env.get_gold_action_sequence() if action != "0"]

    def step(self, action: str) -> tuple[str, float, bool]:
        # The wrapper's own `step` lists every valid action each time, which is most of its cost.
        server = self._env.server
        answer = server.step(action)
        if answer.startswith(_AMBIGUOUS):
            answer = server.step("0")
        score = round(server.getScore(), 2)
        return answer, max(score, 0.0), server.getCompleted() or score < 0

    def valid_actions(self) -> list[str]:
        # One call for the whole list: py4j makes a round trip for each element of a Java list.
        listed = self._env.get_valid_action_object_combinations_with_templates()
        return [entry["action"] for entry in listed]

    def close(self) -> None:
        # It closes itself when it goes, and complains if it is closed twice.
        del self._env
