"""Compare kinds of procedural memory on ScienceWorld or ALFWorld. See docs/procedures.md."""

import argparse
import asyncio
import json
import tempfile
from contextlib import closing
from functools import partial
from pathlib import Path

import dreamfold
from benchmarks.procedures import protocols, report
from benchmarks.procedures.arms import ARMS, Arm, Dreamed, Raw, Writer, utility_of
from benchmarks.procedures.household import ALFWorld
from benchmarks.procedures.modelled import play_with_model
from benchmarks.procedures.science import ScienceWorld
from benchmarks.procedures.scripted import play_scripted
from benchmarks.procedures.world import Arcade, Game, Split, World, shuffled
from dreamfold.config import LLMConfig
from dreamfold.models.language import LanguageModel

# Words alone find these tasks, and then no model has to be fetched. Dreams are asked for.
_CONFIG = {"embedder": {"provider": "none"}, "dreamer": {"enabled": False}}


def parse(arguments: list[str] | None = None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.procedures", description=__doc__)
    option = parser.add_argument
    option("--json", type=Path, help="write the results here")
    option("--plot", type=Path, help="draw success against tokens here")
    option("--alfworld", type=Path, help="play the ALFWorld games in this folder")
    option("--protocol", choices=("fixed-bank", "continual"), default="fixed-bank")
    option("--arms", nargs="+", choices=ARMS, default=ARMS[:-1], help="default: all but utility")
    option("--train", type=int, default=20, help="the expert's games for each task (default 20)")
    option("--test", type=int, default=3, help="scored games for each task (default 3)")
    option("--dev", type=int, default=1, help="the utility's games for each task (default 1)")
    option("--tasks", nargs="+", default=[""], help="only tasks whose names start with these")
    option("--agent", help="a litellm model to play in place of the scripted agent")
    option("--api-base", default="", help="where that model is served")
    option("--config", type=Path, help="Dreamfold's settings, such as a model to write and dream")
    option("--cache", type=Path, help="keep the games played in this folder, for later runs")
    return parser.parse_args(arguments)


async def run(world: World, options: argparse.Namespace, folder: Path) -> dict:
    def games(split: Split, most: int) -> list[Game]:
        tasks = world.games(split).items()
        return [
            g for label, some in tasks if label.startswith((*options.tasks,)) for g in some[:most]
        ]

    arcade = Arcade(world, options.cache or folder)
    agent = partial(play_scripted, arcade)
    if options.agent:
        model = LanguageModel(LLMConfig(model=options.agent, api_base=options.api_base))
        agent = partial(play_with_model, model, arcade)
    # A guessable task would only reward luck.
    dev = [game for game in games("dev", options.dev) if game.label not in world.guessable]
    utility = utility_of(agent, dev)
    kinds = {"raw": Raw, "writer": Writer, "dreamed": Dreamed}
    kinds["utility"] = partial(Dreamed, utility=utility)
    train, test = games("train", options.train), games("test", options.test)
    if not test:
        raise SystemExit(f"No games are chosen. The tasks are: {', '.join(world.games('test'))}.")
    async with dreamfold.open(folder / "store", config=options.config or _CONFIG) as store:
        arms = {n: kinds[n](store.bank(n)) if n in kinds else Arm() for n in options.arms}
        if options.protocol == "continual":
            train = []
            scores, sizes = await protocols.continual(arcade, agent, arms, shuffled(test))
        else:
            scores, sizes = await protocols.fixed_bank(arcade, agent, arms, train, test)
    return {
        "world": world.name,
        "protocol": options.protocol,
        "agent": options.agent or "scripted",
        "training_games": sum(bool(arcade.demonstration(game).moves) for game in train),
    } | {name: report.summarise(scores[name], world.guessable) | sizes[name] for name in arms}


def main() -> None:
    options = parse()
    try:
        world = ALFWorld(options.alfworld) if options.alfworld else ScienceWorld()
        with closing(world), tempfile.TemporaryDirectory() as folder:
            results = asyncio.run(run(world, options, Path(folder)))
    except ModuleNotFoundError as error:
        raise SystemExit(f"{error}. docs/procedures.md says what to install.") from error
    if options.json:
        options.json.write_text(json.dumps(results, indent=1) + "\n", "utf-8")
    print(report.table(results))
    if options.plot:
        report.plot([results], options.plot)


if __name__ == "__main__":
    main()
