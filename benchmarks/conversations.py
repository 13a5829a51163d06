"""Public long-conversation data sets, read into one shape. Each loader takes a path."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

LOCOMO_TUNING = frozenset({"conv-26", "conv-41", "conv-43", "conv-47", "conv-49"})
LOCOMO_CATEGORIES = {1: "multi-hop", 2: "temporal", 3: "open-domain", 4: "single-hop"}


@dataclass(frozen=True)
class Turn:
    id: str
    session: str
    at: datetime
    role: str
    text: str
    speaker: str | None = None

    def message(self) -> dict[str, Any]:
        named = {"name": self.speaker} if self.speaker else {}
        said = {"role": self.role, "content": self.text, "at": self.at}
        return {**said, **named, "metadata": {"turn": self.id}}


@dataclass(frozen=True)
class Question:
    text: str
    category: str
    # The ids of the turns that hold the answer.
    gold: frozenset[str]
    now: datetime
    answer: str = ""


@dataclass(frozen=True)
class Conversation:
    name: str
    turns: list[Turn]
    questions: list[Question]


def _conversation(name: str, turns: list[Turn], asked: list[Question]) -> Conversation:
    """Keep the turns that say something, and the questions that have evidence among them."""
    turns = [turn for turn in turns if turn.text.strip()]
    known = {turn.id for turn in turns}
    questions = [Question(q.text, q.category, q.gold & known, q.now, q.answer) for q in asked]
    return Conversation(name, turns, [question for question in questions if question.gold])


def _read(path: Path) -> Any:
    return json.loads(path.read_text("utf-8"))


def _utc(text: str, pattern: str) -> datetime:
    return datetime.strptime(text, pattern).replace(tzinfo=UTC)


def load_locomo(path: Path) -> Iterator[Conversation]:
    """Read `locomo10.json`, categories 1 to 4. Questions are asked on the last session's day."""
    for sample in _read(path):
        talk = sample["conversation"]
        turns = [
            Turn(
                id=said["dia_id"],
                session=session,
                at=_utc(talk[f"{session}_date_time"], "%I:%M %p on %d %B, %Y"),
                role="user",
                text=f"{said['text']} {said.get('blip_caption', '')}".strip(),
                speaker=said["speaker"],
            )
            for session in talk
            if re.fullmatch(r"session_\d+", session)
            for said in talk[session]
        ]
        questions = [
            Question(
                text=asked["question"],
                category=LOCOMO_CATEGORIES[asked["category"]],
                gold=frozenset(re.findall(r"D\d+:\d+", " ".join(asked["evidence"]))),
                now=turns[-1].at,
                answer=str(asked["answer"]),
            )
            for asked in sample["qa"]
            if asked["category"] in LOCOMO_CATEGORIES
        ]
        yield _conversation(sample["sample_id"], turns, questions)


def _leaves(ids: Any) -> Iterator[str]:
    if isinstance(ids, dict | list):
        for part in ids.values() if isinstance(ids, dict) else ids:
            yield from _leaves(part)
    else:
        yield str(ids)


def load_beam(path: Path) -> Iterator[Conversation]:
    """Read a folder of BEAM's numbered chats. A batch is a session."""
    for folder in sorted(path.glob("[0-9]*"), key=lambda folder: int(folder.name)):
        turns = []
        for batch in _read(folder / "chat.json"):
            messages = [message for exchange in batch["turns"] for message in exchange]
            at = _utc(batch["time_anchor"] or messages[0]["time_anchor"], "%B-%d-%Y")
            session = f"batch-{batch['batch_number']}"
            # An arrow starts the generator's own label for the message.
            turns += (
                Turn(str(m["id"]), session, at, m["role"], m["content"].split("->->")[0].strip())
                for m in messages
            )
        questions = [
            Question(
                text=asked["question"],
                category=category,
                gold=frozenset(_leaves(asked.get("source_chat_ids", []))),
                now=turns[-1].at,
            )
            for category, group in _read(folder / "probing_questions.json").items()
            for asked in group
        ]
        yield _conversation(f"beam-{folder.name}", turns, questions)


def load_longmemeval(path: Path) -> Iterator[Conversation]:
    """Read one of LongMemEval's JSON files, where each question has a history of its own."""
    pattern = "%Y/%m/%d (%a) %H:%M"
    for sample in _read(path):
        turns, gold = [], set()
        history = zip(
            sample["haystack_session_ids"],
            sample["haystack_dates"],
            sample["haystack_sessions"],
            strict=True,
        )
        for session, date, messages in history:
            for place, message in enumerate(messages):
                name = f"{session}:{place}"
                at = _utc(date, pattern)
                turns.append(Turn(name, session, at, message["role"], message["content"]))
                if message.get("has_answer"):
                    gold.add(name)
        question = Question(
            text=sample["question"],
            category=sample["question_type"],
            gold=frozenset(gold),
            now=_utc(sample["question_date"], pattern),
            answer=str(sample["answer"]),
        )
        # An abstention question has no evidence to find.
        asked = [] if sample["question_id"].endswith("_abs") else [question]
        yield _conversation(sample["question_id"], turns, asked)


LOADERS = {"locomo": load_locomo, "beam": load_beam, "longmemeval": load_longmemeval}
