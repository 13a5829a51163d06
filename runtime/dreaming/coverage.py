"""Whether a fact survives a rewrite: still stated, or overtaken by a later one."""

import re
from collections.abc import Iterable, Sequence, Set

from dreamfold.events.payloads import Entry
from dreamfold.projections.text import terms
from dreamfold.writing import english
from dreamfold.writing.claims import Claim, flips, overlap, read_claims

# The share of a clause's substance that a paraphrase must keep.
_KEPT = 0.6
_SLOT = re.compile(r"\{[\w -]+\}|<[\w -]+>")
_MONTHS = frozenset(month.lower() for month in english.MONTHS)
# Matters on which a person has one answer at a time.
_ONE_AT_A_TIME = [
    re.compile(r"\b(?:lives?|living|based|moved|relocated) (?:at|in|to)\b"),
    re.compile(r"\b(?:works?|working|job|employed) (?:at|by|for)\b"),
]
_PLANNED = re.compile(r"^(?:\S+ ){1,3}(?:considering|hop(?:es|ing)|might|plan(?:s|ning)|wants) ")
_ATTRIBUTE = re.compile(r"^.*\b(?:address|age|code|date|email|favou?rite \w+|id|number|word) is ")


def body(entry: Entry) -> str:
    """What an entry says, without its title."""
    return "\n".join((entry.summary, *entry.steps, entry.details))


def claims_of(entry: Entry) -> list[Claim]:
    return read_claims(body(entry))


def _person(claim: Claim, people: Set[str]) -> str | None:
    return claim.owner or next((name for name in claim.names if name in people), None)


def loss(claim: Claim, entry: Sequence[Claim], people: Set[str]) -> str | None:
    """What an entry lacks of one clause, or None if it states it. `people` are known owners."""
    if any(claim.text == other.text and claim.owner == other.owner for other in entry):
        return None
    person = _person(claim, people)
    own = [other for other in entry if not person or _person(other, people) in (person, None)]
    # A clause may have been split in two.
    passages = [own[start : start + size] for size in (1, 2) for start in range(len(own))]
    named = set[str]().union(*(other.words for other in entry))
    lacks = [_lacking(claim, passage, named) for passage in passages or [[]]]
    return ", ".join(min(lacks, key=len)) or None


def _lacking(claim: Claim, passage: Sequence[Claim], named: Set[str]) -> list[str]:
    words = set[str]().union(*(other.words for other in passage))
    lacking = [
        name
        for key, name in claim.names.items()
        if key not in (named if key == claim.owner else words)
    ]
    # "Last week" may give way to the date that it stood for.
    dated = any(word in _MONTHS or re.fullmatch(r"\d{4}", word) for word in words)
    relative = " ".join(key for key in claim.values if re.match("last|next|yes|tom", key))
    lacking += (
        said
        for key, said in claim.values.items()
        if key not in words and not (dated and key.isalpha() | (" " in key) and key in relative)
    )
    if claim.relative and claim.relative.isdisjoint(words):
        lacking += (said for key, said in claim.terms.items() if key in claim.relative)
    substance = claim.substance
    anchors = {*substance, *claim.values, *claim.names} - {claim.owner}
    wanted = substance or (set() if anchors else set(claim.terms))
    if lacking or len(wanted & words) < _KEPT * len(wanted):
        lacking += (said for key, said in claim.terms.items() if key in wanted - words)
    if lacking:
        return lacking
    closest = max(passage, key=lambda other: overlap(claim, other), default=claim)
    negated = any(other.is_negative for other in passage)
    if flips(claim, closest) or (claim.denials and not negated):
        return ["its negation" if claim.denials else "that it is so: a negation was added"]
    if _PLANNED.search(claim.text) and not any(other.is_intention for other in passage):
        return ["that it is only planned"]
    return []


def follows(memory: Entry, procedure: Entry) -> bool:
    """Whether a procedure in other words is still about a memory's task, and takes its steps."""
    ours, theirs = (_literal(" ".join(entry.steps)) for entry in (memory, procedure))
    shared = len(ours & theirs)
    alike = not ours or (2 * shared >= len(theirs) and 3 * shared >= len(ours))
    return alike and not _literal(memory.summary).isdisjoint(_literal(procedure.summary))


def without_slots(text: str) -> str:
    return _SLOT.sub("it", text)


def _literal(text: str) -> set[str]:
    return set(terms(without_slots(text)))


def people_in(claims: Iterable[Claim]) -> set[str]:
    return {claim.owner for claim in claims if claim.owner}


def supersedes(later: Claim, earlier: Claim) -> bool:
    """Whether a later clause takes an earlier one back, or gives another answer to its matter."""
    if later.owner != earlier.owner:
        return False
    if overlap(earlier, later) >= 0.75 and flips(later, earlier):
        return True
    if later.denials or english.HEDGES.intersection(later.text.lower().split()):
        return False
    # "Ana's sister lives in Oslo" has Ana as its owner too.
    for matter in _ONE_AT_A_TIME:
        if all(matter.search(c.text) and "'s " not in c.text for c in (later, earlier)):
            return True
    first, second = (_ATTRIBUTE.match(claim.text.lower()) for claim in (later, earlier))
    return bool(first and second and first[0] == second[0])
