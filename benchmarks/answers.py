"""Scores `ask` by answer F1, with any litellm model. Each question costs one model call.

    python -m benchmarks.answers locomo locomo10.json --model openai/gpt-4.1-mini [--limit 50]

`--text-only` is the paper's ablation: the same evidence, without dates, speakers or order in time.
"""

import argparse
import asyncio
import re
import string
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from tantivy import Filter, TextAnalyzerBuilder, Tokenizer

import dreamfold
from benchmarks.banks import add_vectors_option, bank_of, default_embedder
from benchmarks.conversations import LOADERS, Conversation, Question
from dreamfold.config import load_config
from dreamfold.fence import fence
from dreamfold.models.language import LanguageModel

# LoCoMo's own script uses NLTK's Porter stemmer. This is its successor, which differs in few words.
_STEMMER = TextAnalyzerBuilder(Tokenizer.whitespace()).filter(Filter.stemmer("english")).build()
_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)


def _f1(given: Counter[str], wanted: Counter[str]) -> float:
    shared = (given & wanted).total()
    return 2 * shared / (given.total() + wanted.total()) if shared else 0


def _stems(text: str) -> Counter[str]:
    plain = re.sub(r"\b(?:a|an|the|and)\b", " ", text.lower().translate(_NO_PUNCTUATION))
    return Counter(_STEMMER.analyze(plain))


def official_f1(answer: str, question: Question) -> float:
    """LoCoMo's score: a list is scored part by part, and a reason after `;` is not scored."""
    if question.category == "multi-hop":
        given = [_stems(part) for part in answer.split(",")]
        wanted = map(_stems, question.answer.split(","))
        return fmean(max(_f1(one, part) for one in given) for part in wanted)
    truth = question.answer.split(";")[0] if question.category == "open-domain" else question.answer
    return _f1(_stems(answer), _stems(truth))


def paper_f1(answer: str, question: Question) -> float:
    """RaMem's score: the overlap of the two sets of words, unstemmed."""
    given, wanted = (set(re.findall(r"\w+", text.lower())) for text in (answer, question.answer))
    return _f1(Counter(given), Counter(wanted))


async def answers_to(
    conversation: Conversation,
    questions: Sequence[Question],
    embedder: dreamfold.Embedder,
    llm: Mapping[str, Any],
    *,
    text_only: bool = False,
) -> list[str]:
    config = {"llm": llm, "writer": {"model": "rules"}, "dreamer": {"enabled": False}}
    async with bank_of(conversation.turns, embedder, config) as bank:
        if not text_only:
            return [(await bank.ask(asked.text, now=asked.now)).text for asked in questions]
        model, answers = LanguageModel(load_config(config).llm), []
        try:
            for asked in questions:
                texts = "\n".join(e.text for e in await bank.recall(asked.text, now=asked.now))
                prompt = f"{fence(texts)}\nAnswer from these, as briefly as you can: {asked.text}"
                answers.append((await model.chat([{"role": "user", "content": prompt}])).text)
        finally:
            await model.aclose()
        return answers


def report(answered: Iterable[tuple[Question, str]]) -> str:
    groups = defaultdict[str, list[tuple[float, float]]](list)
    for question, answer in answered:
        for name in ("all", question.category):
            groups[name].append((official_f1(answer, question), paper_f1(answer, question)))
    lines = ["| Category | Questions | Official F1 | The paper's F1 |", "| --- | --- | --- | --- |"]
    for name, scores in groups.items():
        official, paper = map(fmean, zip(*scores, strict=True))
        lines.append(f"| {name} | {len(scores)} | {official:.3f} | {paper:.3f} |")
    return "\n".join(lines)


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("data", choices=("locomo", "longmemeval"))
    parser.add_argument("path", type=Path)
    parser.add_argument("--model", required=True, help="a litellm model name")
    parser.add_argument("--api-base", default="")
    parser.add_argument("--limit", type=int, help="stop after this many questions")
    parser.add_argument("--text-only", action="store_true")
    add_vectors_option(parser)
    arguments = parser.parse_args()
    llm = {"model": arguments.model, "api_base": arguments.api_base}
    answered: list[tuple[Question, str]] = []
    async with default_embedder(arguments.vectors) as embedder:
        for one in LOADERS[arguments.data](arguments.path):
            left = None if arguments.limit is None else arguments.limit - len(answered)
            if asked := one.questions[:left]:
                answers = await answers_to(one, asked, embedder, llm, text_only=arguments.text_only)
                answered += zip(asked, answers, strict=True)
    print(report(answered))


if __name__ == "__main__":
    asyncio.run(main())
