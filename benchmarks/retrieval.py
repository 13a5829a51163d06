"""Measures how much of a question's evidence recall finds, beside baselines and ablations.

python -m benchmarks.retrieval locomo locomo10.json [--half tuning] [--ablations] [--plot FILE]
python -m benchmarks.retrieval beam FOLDER
python -m benchmarks.retrieval longmemeval longmemeval_s.json
"""

import argparse
import asyncio
import random
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import timedelta
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

import dreamfold
from benchmarks.banks import add_vectors_option, bank_of, default_embedder
from benchmarks.baselines import PAPER_BUFFER, Baselines
from benchmarks.conversations import LOADERS, LOCOMO_TUNING, Conversation, Question, Turn

OURS = "Dreamfold"
DEPTH = 50
# How many results are sorted again, for the ablations that change only the order.
_RESORTED = 1_000
BUDGETS = (500, 1_500)
# A distractor is one of a gold turn's nearest turns, at least this close, from another session.
NEAREST, LOOK_ALIKE = 10, 0.6
_FRAME = {"person", "named_first", "i", "you", "first_hand", "setting", "recency", "tells_change"}
_FRAME |= {
    "place",
    "dated",
    "in_window",
    "near_window",
    "in_order",
    "next_in_order",
    "only_the_event",
}
_EPISODES_ONLY = {"writer": {"enabled": False}}


@dataclass
class Trial:
    """One question, with the turns that each system ranked for it."""

    conversation: str
    question: Question
    distractors: set[str]
    rankings: dict[str, list[str]]
    # The turns cited in a rendered block, by what was recalled and the token budget.
    rendered: dict[tuple[str, int], set[str]] = field(default_factory=dict)

    def share(self, found: Iterable[str]) -> float:
        return len(self.question.gold.intersection(found)) / len(self.question.gold)

    def recall(self, system: str, k: int = 10) -> float:
        return self.share(self.rankings[system][:k])

    def first(self, system: str, turns: set[str] | frozenset[str]) -> int:
        ranks = (rank for rank, turn in enumerate(self.rankings[system], 1) if turn in turns)
        return next(ranks, DEPTH + 1)


async def run(
    conversation: Conversation,
    embedder: dreamfold.Embedder,
    *,
    ablations: bool = False,
    config: Mapping[str, Any] | None = None,
) -> list[Trial]:
    turns, trials = conversation.turns, []
    baselines = await Baselines.over(turns, embedder)
    async with bank_of(turns, embedder, config) as bank:
        for question in conversation.questions:
            found = await _episodes(bank, question, DEPTH)
            others = await baselines.rankings(question.text, found.frame.time)
            rankings = {name: [turns[i].id for i in some[:DEPTH]] for name, some in others.items()}
            rankings[OURS] = _turns(found)
            distractors = _distractors(turns, question, baselines)
            trials.append(Trial(conversation.name, question, distractors, rankings))
        if ablations:
            await _ablate_ranking(bank, trials)
            await _compare_renderings(bank, trials)
    for name, changed in _altered(turns).items() if ablations else ():
        async with bank_of(changed, embedder, _EPISODES_ONLY) as bank:
            for trial in trials:
                trial.rankings[name] = _turns(await _episodes(bank, trial.question, DEPTH))
    return trials


async def _episodes(bank: dreamfold.Bank, question: Question, k: int) -> dreamfold.Recall:
    return await bank.recall(question.text, k=k, now=question.now, kinds=["episode"])


def _turns(found: Iterable[dreamfold.Evidence]) -> list[str]:
    return [evidence.metadata["turn"] for evidence in found][:DEPTH]


def _distractors(turns: Sequence[Turn], question: Question, baselines: Baselines) -> set[str]:
    gold = [index for index, turn in enumerate(turns) if turn.id in question.gold]
    sessions = {turns[index].session for index in gold}
    return {
        turns[other].id
        for cosines in map(baselines.likeness, gold)
        for other in np.argsort(-cosines)[1 : NEAREST + 1]
        if cosines[other] >= LOOK_ALIKE and turns[other].session not in sessions
    }


def _altered(turns: Sequence[Turn]) -> dict[str, list[Turn]]:
    """The same texts in the same order, with their coordinates spoilt."""
    chance = random.Random(0)
    starts = {turn.session: turn.at for turn in turns}
    dates = dict(zip(starts, chance.sample(list(starts.values()), len(starts)), strict=True))
    donors = chance.sample(list(turns), len(turns))
    return {
        "Shuffled dates and speakers": [
            replace(turn, at=dates[turn.session], speaker=donor.speaker, role=donor.role)
            for turn, donor in zip(turns, donors, strict=True)
        ],
        "No session context": [replace(turn, session=turn.id) for turn in turns],
    }


async def _ablate_ranking(bank: dreamfold.Bank, trials: Sequence[Trial]) -> None:
    for trial in trials:
        found = await _episodes(bank, trial.question, _RESORTED)
        trial.rankings["No context ranking"] = _turns(
            sorted(found, key=lambda e: -sum(v for n, v in e.reasons.items() if n not in _FRAME))
        )
        # Without the guard a question that names no time still gets a window: the last few days.
        recent = trial.question.now - PAPER_BUFFER - timedelta(seconds=1)
        unguarded = found if found.frame.time else sorted(found, key=lambda e: e.at < recent)
        trial.rankings["No cue guard"] = _turns(unguarded)


async def _compare_renderings(bank: dreamfold.Bank, trials: Sequence[Trial]) -> None:
    """A memory counts for the turns that it was drawn from."""
    await bank.dream()
    await bank.settle()
    behind = {
        memory.id: {episode.metadata["turn"] for episode in (await bank.why(memory.id)).episodes}
        for memory in await bank.memories()
    }
    for trial in trials:
        asked = trial.question
        for name, found in (
            ("Episodes", await _episodes(bank, asked, DEPTH)),
            ("Episodes and memories", await bank.recall(asked.text, k=DEPTH, now=asked.now)),
        ):
            turns = {e.id: behind.get(e.id) or {e.metadata["turn"]} for e in found}
            for budget in BUDGETS:
                cited = re.findall(r"(?m)^\[([\w-]+)\] ", found.render(budget))
                trial.rendered[name, budget] = {turn for id in cited for turn in turns[id]}


def _table(corner: str, rows: Iterable[str], columns: Mapping[str, Callable[[str], float]]) -> str:
    lines = [[corner, *columns], ["---"] * (len(columns) + 1)]
    lines += ([row, *(f"{cell(row):.3f}" for cell in columns.values())] for row in rows)
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _recall(trials: Sequence[Trial], k: int = 10) -> Callable[[str], float]:
    return lambda system: fmean(trial.recall(system, k) for trial in trials)


def report(trials: Sequence[Trial]) -> str:
    """Markdown tables."""
    systems, groups = list(trials[0].rankings), defaultdict[str, list[Trial]](list)
    for trial in sorted(trials, key=lambda trial: trial.question.category):
        groups[trial.question.category].append(trial)
    if 0 < len(tuning := [t for t in trials if t.conversation in LOCOMO_TUNING]) < len(trials):
        groups["tuning half"] = tuning
        groups["test half"] = [t for t in trials if t.conversation not in LOCOMO_TUNING]
    by_group = {f"{name} ({len(group)})": _recall(group) for name, group in groups.items()}
    tables = [
        _table(
            f"{len(trials)} questions",
            systems,
            {f"k = {k}": _recall(trials, k) for k in (1, 5, 10, 20)},
        ),
        _table("Recall@10", systems, by_group),
    ]
    if confusable := [trial for trial in trials if trial.distractors]:
        columns = {
            "D@1": lambda system: fmean(t.first(system, t.distractors) == 1 for t in confusable),
            "Rank gap": lambda system: fmean(
                t.first(system, t.distractors) - t.first(system, t.question.gold)
                for t in confusable
            ),
        }
        tables.append(_table(f"{len(confusable)} confusable questions", systems, columns))
    if trials[0].rendered:
        columns = {
            f"{budget} tokens": lambda name, budget=budget: fmean(
                trial.share(trial.rendered[name, budget]) for trial in trials
            )
            for budget in BUDGETS
        }
        names = dict.fromkeys(name for name, _ in trials[0].rendered)
        tables.append(_table("Evidence rendered", names, columns))
    return "\n\n".join(tables)


def plot(trials: Sequence[Trial], title: str, path: Path) -> None:
    """Recall against k, for Dreamfold and the baselines."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 4), layout="constrained")
    axes, depths, systems = figure.subplots(), range(1, 26), list(trials[0].rankings)
    for system in reversed(systems[: systems.index(OURS) + 1]):
        curve = [_recall(trials, k)(system) for k in depths]
        axes.plot(depths, curve, label=system, linewidth=2.5 if system == OURS else 1.25)
    axes.set(title=title, xlabel="k", ylabel="Share of gold turns found", xlim=(1, 25), ylim=(0, 1))
    axes.grid(alpha=0.3)
    axes.legend(loc="lower right")
    figure.savefig(path, dpi=110)


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("data", choices=LOADERS)
    parser.add_argument("path", type=Path)
    parser.add_argument("--half", choices=("tuning", "test"), help="of LoCoMo; both by default")
    parser.add_argument("--ablations", action="store_true")
    parser.add_argument("--config", type=Path, help="settings to measure, such as a reranker")
    parser.add_argument("--plot", type=Path)
    add_vectors_option(parser)
    arguments = parser.parse_args()
    trials = []
    async with default_embedder(arguments.vectors) as embedder:
        for one in LOADERS[arguments.data](arguments.path):
            half = "tuning" if one.name in LOCOMO_TUNING else "test"
            if one.questions and arguments.half in (None, half):
                trials += await run(
                    one, embedder, ablations=arguments.ablations, config=arguments.config
                )
    if not trials:
        parser.error("there are no questions with evidence in that data")
    print(report(trials))
    if arguments.plot:
        plot(trials, f"{arguments.path.stem}: {len(trials):,} questions", arguments.plot)


if __name__ == "__main__":
    asyncio.run(main())
