"""Fits the ranker's weights on the tuning data, and rewrites `runtime/recall/weights.py`.

    python -m benchmarks.refit locomo10.json BEAM_FOLDER [--write]

Each signal's value is read back from `Evidence.reasons`. The model is a softmax of each gold turn
against the question's other candidates. Before writing, it reports what weights fitted without a
conversation score on it.
"""

import argparse
import asyncio
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

import dreamfold
from benchmarks.banks import add_vectors_option, bank_of, default_embedder
from benchmarks.conversations import LOCOMO_TUNING, Conversation, load_beam, load_locomo
from dreamfold.recall import weights

CANDIDATES = 250
FOLDS = 5
PENALTY = 1e-3
# BEAM has a quarter as many questions, and must not be outvoted.
EMPHASIS = {"LoCoMo": 1, "BEAM": 2}


class Example(NamedTuple):
    """One question: its candidates' fitted signals, and what all other signals gave them."""

    data: str
    fold: int
    values: np.ndarray
    rest: np.ndarray
    gold: np.ndarray
    wanted: int


async def examples_of(
    conversation: Conversation, embedder: dreamfold.Embedder, data: str, fold: int
) -> list[Example]:
    examples, current = [], np.array(list(weights.FITTED.values()))
    async with bank_of(conversation.turns, embedder, {"writer": {"enabled": False}}) as bank:
        for question in conversation.questions:
            found = await bank.recall(question.text, k=CANDIDATES, now=question.now)
            reasons = [evidence.reasons for evidence in found]
            parts = np.array([[given.get(name, 0) for name in weights.FITTED] for given in reasons])
            rest = np.array([evidence.score for evidence in found]) - parts.sum(axis=1)
            gold = np.array([evidence.metadata["turn"] in question.gold for evidence in found])
            examples.append(Example(data, fold, parts / current, rest, gold, len(question.gold)))
    return examples


def fit(examples: Sequence[Example]) -> np.ndarray:
    examples = [example for example in examples if not example.gold.all()]
    values, rest, gold = (
        np.concatenate([getattr(example, field) for example in examples])
        for field in ("values", "rest", "gold")
    )
    owner = np.repeat(np.arange(len(examples)), [len(example.gold) for example in examples])
    shares = np.array([EMPHASIS[example.data] / example.wanted for example in examples])[
        owner[gold]
    ]
    shares /= shares.sum()

    def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
        scores = values @ point + rest
        odds = np.exp(scores) * ~gold
        rivals = np.bincount(owner, odds)
        behind = np.log(rivals[owner[gold]]) - scores[gold]
        pull = shares / (1 + np.exp(-behind))
        slopes = odds * (np.bincount(owner[gold], pull, len(rivals)) / rivals)[owner]
        slopes[gold] = -pull
        total = shares @ np.logaddexp(0, behind) + PENALTY * point @ point / 2
        return total, slopes @ values + PENALTY * point

    return minimize(loss, np.zeros(values.shape[1]), jac=True, method="L-BFGS-B").x


def recall_at_ten(example: Example, point: np.ndarray) -> float:
    best = np.argsort(-(example.values @ point + example.rest))[:10]
    return example.gold[best].sum() / example.wanted


def rewritten(source: str, point: np.ndarray) -> str:
    for name, weight in zip(weights.FITTED, point, strict=True):
        # At zero, a signal's value could not be read back for the next fit.
        source = re.sub(rf'(?<="{name}": )[-.\d]+', str(round(weight, 2) or 0.01), source)
    return source


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("locomo", type=Path)
    parser.add_argument("beam", type=Path)
    parser.add_argument("--write", action="store_true", help="replace the weights in the source")
    add_vectors_option(parser)
    arguments = parser.parse_args()
    tuning = {
        "LoCoMo": [one for one in load_locomo(arguments.locomo) if one.name in LOCOMO_TUNING],
        "BEAM": list(load_beam(arguments.beam)),
    }
    examples = []
    async with default_embedder(arguments.vectors) as embedder:
        for data, conversations in tuning.items():
            for number, conversation in enumerate(conversations):
                examples += await examples_of(conversation, embedder, data, number % FOLDS)
    point = fit(examples)
    unseen = [fit([one for one in examples if one.fold != fold]) for fold in range(FOLDS)]
    for data in tuning:
        own = [example for example in examples if example.data == data]
        fitted = np.mean([recall_at_ten(example, point) for example in own])
        left_out = np.mean([recall_at_ten(example, unseen[example.fold]) for example in own])
        print(f"{data}: Recall@10 {fitted:.3f}, and {left_out:.3f} when left out of the fit")
    print(dict(zip(weights.FITTED, point.round(2).tolist(), strict=True)))
    if arguments.write:
        path = Path(weights.__file__).resolve()
        path.write_text(rewritten(path.read_text("utf-8"), point), "utf-8")


if __name__ == "__main__":
    asyncio.run(main())
