"""What a query is looking for, in the form that the indexes and signals take."""

import re
from typing import NamedTuple

from dreamfold.projections.text import query_terms, terms
from dreamfold.recall.frame import Frame
from dreamfold.recall.people import People

# Words for the asking and the telling, which the evidence itself seldom holds.
ASKING = frozenset(
    terms(
        """according anything ask chat conversation cover describe discuss discussion everything
        give go going happen happened kind likely list long many mention might much often only order
        please recap recent recently remember remind said say some speak spoke summarise summarize
        summary talk tell throughout told topic type up"""
    )
)
_ONLY_ASKING = re.compile(
    r"何|なに|どんな|こと|について|話し?|会話|しま?し?た|っけ|あった|ありました|です|教えて|[はをがのにでか]|\W"
)
_WHEN = re.compile(
    r"^\W*when|\b(?:how long|(?:what|which) (?:year|month|day|date)"
    r"|how many (?:days|weeks|months|years))\b|いつ"
)
_AMOUNT = re.compile(r"\bhow (?:many|much|long|old|often)\b|いくつ|いくら")
_NAME = re.compile(r"\b(?:where|which|who|names?|called)\b|どこ|誰")


class Need(NamedTuple):
    # What is embedded, and the terms that are searched for.
    text: str
    terms: list[str]
    # Nothing is asked beyond the frame, as in "what did we discuss last Tuesday?".
    empty: bool
    # Indexes into the bank's speakers, and the terms of their names.
    speakers: list[int]
    names: list[str]
    entities: frozenset[str]
    # The shape of the answer that is wanted.
    when: bool
    amount: bool
    name: bool


def read_need(query: str, frame: Frame, people: People) -> Need:
    wanted = terms(frame.need)
    rest = frame.need.replace(frame.relation.event, "") if frame.relation else frame.need
    empty = ASKING.issuperset(
        terms(_ONLY_ASKING.sub(" ", rest)) if not rest.isascii() else terms(rest)
    )
    text = query if ASKING.issuperset(wanted) else frame.need
    lower = query[:500].lower()
    return Need(
        text=text,
        terms=query_terms(text),
        empty=empty,
        speakers=[people.codes[name] for name in frame.participants],
        names=[term for name in frame.participants for term in terms(name)[:1]],
        entities=frozenset(terms(" ".join(frame.entities))),
        when=bool(_WHEN.search(lower)),
        amount=bool(_AMOUNT.search(lower)),
        name=bool(_NAME.search(lower)),
    )
