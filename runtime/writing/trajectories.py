"""Finding attempts at tasks in a session: what was asked, what was done, and what came back.

An attempt is made either of tool calls, or of short commands that an environment answers. The only
words known here are those of ordinary English talk and of ordinary error messages.
"""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from dreamfold.projections.items import Item
from dreamfold.projections.text import terms

_COMMAND_WORDS = 30
_LABELLED = re.compile(r"^\s*(?:action(?: \d+)?:|[>$] )\s*(.+?)\s*\Z", re.IGNORECASE | re.MULTILINE)
_TALK = re.compile(
    r"[?？!！。]$|[.!?] [A-Z]|\b(?:I|[Ww]e|[Yy]ou|[Yy]our)\b(?![-/.]\w)|^(?i:i|ok|okay|yes|yeah|yep"
    r"|no|nope|sure|thanks|thank|noted|got it|hi|hey|hello|bye|oh|ah|wow|lol|haha|nice|cool\W*$"
    r"|great|good|sorry|sounds|understood|done|it|that|this|the|a|an|he|she|they)\b"
)
_PERSONAL = re.compile(r"(?:^|\s)(?:i|im|my|me|we|our)(?:['’\s,.!]|$)|[?？]\s*$", re.IGNORECASE)
_ASKS = re.compile(r"[?？]|\bplease (?!let|feel|do)|\bI(?:'ll| will)? need\b", re.IGNORECASE)
_OFFERS = re.compile(r"[^.!?\n]*\b(?:anything else|any other|further)\b[^.!?\n]*\??", re.IGNORECASE)
_REFUSAL = re.compile(
    r"^\W*(?:\w*error|\w*exception|fatal|traceback|failure|invalid|sorry)\b(?!\W*(?:null|false))"
    r"|\b(?:can ?not|can['’]t|couldn['’]t|could not|unable to|not (?:allowed|possible|permitted"
    r"|found|recogni[sz]ed|sure|a valid|valid)|(?:don['’]t|do not) (?:understand|know|see|have)"
    r"|does(?:n['’]t| not) (?:exist|work)|no (?:such|known)|nothing happen|denied|refused|rejected"
    r"|timed out|(?<!\b0 )failed|unknown (?:command|action|verb|tool|option)|is locked)",
    re.IGNORECASE,
)
_JSON_REFUSAL = re.compile(
    r'\{\s*"(?:errors?"\s*:\s*(?!null|false|""|\[\]|\s)|(?:ok|success)"\s*:\s*false'
    r'|status"\s*:\s*"(?:error|fail))'
)
_NEEDLESS = re.compile(r"\b(?:is|are|['’]s|['’]re) already\b", re.IGNORECASE)


class Move(NamedTuple):
    """One action and the answer to it, if one came."""

    action: str
    request: Item
    result: Item | None

    @property
    def answer(self) -> str:
        return self.result.text if self.result else ""

    @property
    def refused(self) -> bool:
        failed = self.result and self.result.episode and self.result.episode.failed
        return bool(failed) or is_refusal(self.answer)

    @property
    def needless(self) -> bool:
        """The answer says that things were so before."""
        return bool(_NEEDLESS.search(_opening(self.answer)))

    @property
    def positions(self) -> list[int]:
        return [item.position for item in (self.request, self.result) if item]


class Attempt(NamedTuple):
    """The messages that set a task, and the moves made for it."""

    briefing: list[Item]
    moves: list[Move]


def is_refusal(answer: str) -> bool:
    """Whether an answer opens by saying that the action did not work."""
    if answer.lstrip().startswith(("{", "[")):
        return bool(_JSON_REFUSAL.match(answer.lstrip()))
    return bool(_REFUSAL.search(_opening(answer)))


def is_trajectory(episodes: Sequence[Item]) -> bool:
    """Whether the "user" here is an environment that answers commands, and so states no facts.

    A conversation with a person in which tools are called is not a trajectory in this sense.
    """
    return _commanded(episodes) is not None


def find_attempts(episodes: Sequence[Item]) -> list[Attempt]:
    """The attempts in one session, in order. Plain talk has none."""
    commanded = _commanded(episodes)
    return [commanded] if commanded else _called(episodes)


def _role(item: Item) -> str:
    return item.episode.role if item.episode else ""


def _opening(answer: str) -> str:
    """The first sentence. Further on, a long answer may quote anything."""
    return re.split(r"\n|(?<=[.!]) ", answer.strip()[:160], maxsplit=1)[0]


def _command(text: str) -> str | None:
    """The command in an assistant's message: all of it, or a last line labelled as the action."""
    if labelled := _LABELLED.search(text[-1000:]):
        return labelled[1].strip("`")
    text = text.strip().strip("`").strip()
    if not text or "\n" in text or len(text) > 10 * _COMMAND_WORDS or _TALK.search(text):
        return None
    return text if len(text.split()) <= _COMMAND_WORDS else None


def _commanded(episodes: Sequence[Item]) -> Attempt | None:
    said = [index for index, item in enumerate(episodes) if _role(item) == "assistant"]
    moves = []
    for index in said:
        reply = episodes[index + 1] if index + 1 < len(episodes) else None
        answered = reply is not None and _role(reply) in ("user", "tool_result")
        if (action := _command(episodes[index].text)) and (answered or reply is None):
            moves.append(Move(action, episodes[index], reply))
    # One message in four may be a thought or a closing remark, as may one in a short attempt.
    if len({move.action for move in moves}) < 2 or len(said) - len(moves) > max(1, len(said) / 4):
        return None
    start = moves[0].request.position
    briefing = [item for item in episodes if _role(item) == "user" and item.position < start]
    replies = [move for move in moves if move.result and _role(move.result) == "user"]
    personal = sum(bool(_PERSONAL.search(m.answer[:200])) and not m.refused for m in replies)
    if personal > len(moves) / 5:
        return None
    # Terse chat passes the tests above. But an environment speaks of what it was told to do.
    asked = set(terms(" ".join(item.text for item in briefing)))
    on_topic = {
        m.action: m.refused or not asked.union(terms(m.answer[:400])).isdisjoint(terms(m.action))
        for m in replies
    }
    return Attempt(briefing, moves) if sum(on_topic.values()) >= 0.4 * len(on_topic) else None


def _called(episodes: Sequence[Item]) -> list[Attempt]:
    """Tool calls by task. A user's message sets a new task unless it answers a question."""
    attempts = [Attempt([], [])]
    waiting: list[tuple[list[Move], int]] = []
    for previous, item in pairwise([None, *episodes]):
        assert item is not None
        briefing, moves = attempts[-1]
        if _role(item) == "user":
            if not moves:
                if previous and _role(previous) == "assistant" and not _asks(previous):
                    briefing.clear()
                briefing.append(item)
            elif previous and _role(previous) == "assistant" and not _asks(previous):
                attempts.append(Attempt([item], []))
        elif _role(item) == "tool_call":
            waiting.append((moves, len(moves)))
            moves.append(Move(item.text, item, None))
        elif _role(item) == "tool_result":
            for owner, index in waiting:
                if _call_id(item) in (None, _call_id(owner[index].request)):
                    waiting[:] = [w for w in waiting if w[0] is not owner or w[1] != index]
                    owner[index] = owner[index]._replace(result=item)
                    break
    # Only the request itself is the procedure's to cover: the rest is a person talking.
    return [Attempt(_request(briefing), moves) for briefing, moves in attempts if moves]


def _asks(message: Item) -> bool:
    return bool(_ASKS.search(_OFFERS.sub("", message.text[-400:])))


def _call_id(item: Item) -> str | None:
    return item.episode.call_id if item.episode else None


def _request(messages: list[Item]) -> list[Item]:
    """The first message that is more than a greeting."""
    return [item for item in messages if len(terms(item.text[:400])) > 1][:1]
