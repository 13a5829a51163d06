"""Auto-Dreamer's two protocols. Arms take turns at each game, so that it is loaded once."""

import sys
from collections.abc import Mapping, Sequence

from benchmarks.procedures.arms import Agent, Arm, Writer
from benchmarks.procedures.world import Arcade, Game

# By arm: each game's score, in the order played.
Scores = dict[str, list[tuple[Game, float]]]

_DREAM_EVERY = 10


async def fixed_bank(
    arcade: Arcade,
    agent: Agent,
    arms: Mapping[str, Arm],
    train: Sequence[Game],
    test: Sequence[Game],
) -> tuple[Scores, dict[str, dict]]:
    """Fill each bank with the expert's games, consolidate once, and play unseen games.

    Also returns, by arm, the bank's size and that of the default recall for a task.
    """
    for game in _counted(train, "demonstrations"):
        demonstration = arcade.demonstration(game)
        for arm in arms.values():
            await arm.learn(demonstration)
    for arm in arms.values():
        await arm.rest(dream=True)
    scores: Scores = {name: [] for name in arms}
    for game in _counted(test, "games"):
        for name, arm in arms.items():
            scores[name].append((game, (await agent(game, arm.recall)).score))
    tasks = [arcade.task(game) for game in test]
    return scores, {name: await _sizes(arm, tasks) for name, arm in arms.items()}


async def continual(
    arcade: Arcade, agent: Agent, arms: Mapping[str, Arm], stream: Sequence[Game]
) -> tuple[Scores, dict[str, dict]]:
    """Play a stream of games from an empty bank, learning from each and dreaming every tenth.

    A lost game is followed by the expert's, since an agent that only follows its notes would never
    win a first one. Every game is scored before anything is learnt from it.
    """
    scores: Scores = {name: [] for name in arms}
    for number, game in enumerate(_counted(stream, "games"), 1):
        for name, arm in arms.items():
            attempt = await agent(game, arm.recall)
            scores[name].append((game, attempt.score))
            await arm.learn(attempt)
            if attempt.score < 1 and isinstance(arm, Writer):
                await arm.learn(arcade.demonstration(game))
            await arm.rest(dream=number % _DREAM_EVERY == 0 or number == len(stream))
    return scores, {name: {"tokens": await arm.tokens()} for name, arm in arms.items()}


async def _sizes(arm: Arm, tasks: Sequence[str]) -> dict:
    return {"tokens": await arm.tokens(), "recall_tokens": await arm.recall_tokens(tasks)}


def _counted(games: Sequence[Game], what: str):
    for number, game in enumerate(games, 1):
        yield game
        if number % 20 == 0 or number == len(games):
            print(f"{number} of {len(games)} {what}", file=sys.stderr)
