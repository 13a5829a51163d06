"""Judges an English phrase by the words around it: is it a time at all, and is it past?"""

import re
from typing import Literal

from dreamfold.projections.dates.grammar import Phrase
from dreamfold.projections.dates.meanings import Tense


def _words(words: str) -> frozenset[str]:
    return frozenset(words.split())


_PRESENT = _words("is are am 'm 're isn't aren't")
# One of these must introduce a weak phrase, such as "March" or "2019".
_INTRODUCERS = _words(
    "in during since until till til before after from between around throughout through "
    "starting beginning prior circa"
)
_DAY_INTRODUCERS = _INTRODUCERS - {"in"} | _words("on at over due dated")
_LONG_INTRODUCERS = _INTRODUCERS | _words("for of over")
# Months that are not also names or everyday words need no introduction.
_PLAIN_MONTHS = _words("january february july september october november december")
_NAMES = _words("april may june august jan spring summer autumn fall winter easter christmas sun")
_EVERYDAY = _words("may mar sat sun wed")
# Words that can follow a date but not a modal verb, nor an ordinal used as an adjective.
_RESUMERS = _words(
    "i we he she they it you and but at in on for with when to because that this last next the my "
    "our is was were did through until morning afternoon evening night"
)
_MONTH_INTRODUCERS = _INTRODUCERS | _words("on of early mid late - st nd rd th")
# Where the first word of a phrase belongs with the word before it: "stop by", "will last".
_CLAIMED = {
    "by": _words("stop stopped drop dropped come came swing pass passed go goes gone went flew"),
    "starting": _PRESENT | {"be"},
    "last": _words("will 'll to can could should would may might must not only shouldn't won't"),
}
# Before a weekday or "last", these make it some other day than the one counted from now.
_DETERMINERS = _words(
    "a one that the my our your his her their its following previous same last next black good"
)
# A number after a label, or before a measure, is no part of a date.
_LABELS = _words("version v port ports lines pages build release id number no room page line")
_MEASURES = _words(
    "am pm times people percent ms px kb mb gb km kg ft miles dollars usd eur euros words bytes "
    "seconds minutes mins hours days weeks months years more steps rows lines tokens users"
)
_NOT_PLURAL = _words("was is as has his its this does plus thus perhaps always sometimes")
# After these, "in three days" is a time to come.
_DUE = _words("is are 's due starts begins ends back you leaving leaves coming up")

_FUTURE = _words("will 'll won't shall gonna let's due upcoming must should remind")
# These look ahead when "to" follows, unless they are themselves in the past.
_INTENTS = _words(
    "going plan plans planning hope hoping want wants need needs aim aiming expect intend about"
)
# These say nothing of when the thing itself happens.
_TIMELESS = _PRESENT | _words("scheduled rescheduled planned postponed expected")
_PAST = _words(
    "was were did had been wasn't weren't didn't hadn't went got took made came saw met said told "
    "gave left began bought sold ran won lost found felt wrote spoke ate drank drove flew swam "
    "paid sent spent built broke fell heard kept slept taught thought brought caught chose held "
    "became wore threw sang rode drew grew knew woke hung quit born gone done seen taken"
)
_NOT_PAST = _words("bed red feed speed seed indeed hundred shed ted fred excited based")

_WORD = re.compile(r"let's|[a-z]+n't|'?[a-z]+|\d+|\S")
_SENTENCE_END = re.compile(r"[.!?;](?:\s|$)|\n")
_SENTENCE = 160
# What makes a phrase part of a name, path, address, id or call, in code or data.
_JOINED = re.compile(r"(?<=[0-9A-Za-zÀ-ÿ_/\\@#$€£=])|(?<=\w\.)[a-z0-9]|(?<=[0-9A-Za-z]-)\d")
_JOINS = re.compile(r"[0-9A-Za-zÀ-ÿ_\\@%]|\(\)|[./][a-z0-9]| ?=|\":|(?<=\d)(?:-\d|,\d{3}\b)")


def _before(text: str, start: int) -> str:
    words = _WORD.findall(text[max(start - 14, 0) : start].lower())
    return words[-1] if words else ""


def _after(text: str, end: int) -> str:
    """The word that follows after one space, as written; empty at a stop of any kind."""
    word = text[end + 1 : end + 16].partition(" ")[0] if text[end : end + 1] == " " else ""
    return word.partition("'")[0].rstrip('.,!?;:)"\n') if word[:1].isalpha() else ""


def is_everyday_word(word: str, text: str, start: int, end: int) -> bool:
    """Whether a word such as "may" or "sat" is in its everyday sense, even beside a number."""
    if word not in _EVERYDAY or text[start].isupper():
        return False
    following = _after(text, end).lower()
    if not following or following in _RESUMERS:
        return False
    return _before(text, start) not in _MONTH_INTRODUCERS


def is_time(text: str, phrase: Phrase) -> bool:
    """Whether the context lets a phrase stand as a time."""
    start, end, when = phrase
    if _JOINED.match(text, start) or _JOINS.match(text, end):
        return False
    words = text[start:end].lower().split()
    before, after = _before(text, start), _after(text, end)
    if before in _CLAIMED.get(words[0], ()):
        return False
    if words[-1][-1].isdigit() and _is_quantity(phrase, words, before, after.lower()):
        return False
    match words:
        case ["in" | "within", *_]:
            # "In three days" may be how long something took.
            return tense(text, phrase) == "future" or before in _DUE
        case ["up", "to", *rest]:
            # Not "what are you up to this weekend".
            return any(word[-1].isdigit() or word[0].isdigit() for word in rest)
        case ["last", "a" | "an", *_]:
            return False
        case ["the", "next", *_] if tense(text, phrase) == "past":
            return False
        case ["last" | "next" | "previous", *_] if before in _DETERMINERS:
            return text.startswith("'s", end)
        case [_] if when.cycle == "week" and before in _DETERMINERS:
            # "On that Friday", but "I heard that Friday is free".
            return before == "that" and after in ("is", "was", "will")
    if _is_part_of_something(words, after):
        return False
    return not when.weak or _is_vouched_for(text, phrase, words, before, after)


def _is_quantity(phrase: Phrase, words: list[str], before: str, after: str) -> bool:
    if len(words) == 1 and before in _LABELS:
        return True
    if not words[-1].isdigit():
        return False
    if after in _MEASURES:
        return True
    if not phrase.when.weak or phrase.when.unit != "year":
        return False
    year = int(words[-1])
    if year % 100 and 1950 < year < 2048:
        return False
    # A round number, or one far from our time, is more often an amount.
    introducer = words[0] if phrase.when.bound else before
    plural = after.endswith("s") and after not in _NOT_PLURAL
    return plural or not (phrase.when.ranged or introducer in ("in", "since"))


def _is_part_of_something(words: list[str], after: str) -> bool:
    """As in "the last week of term" and "the Friday before the wedding"."""
    if after == "of":
        return "last" in words[:2] or words[-1] in ("fall", "weekend")
    return after in ("before", "after") and words[0] == "the" and len(words) == 2


def _is_vouched_for(text: str, phrase: Phrase, words: list[str], before: str, after: str) -> bool:
    start, end, when = phrase
    if words[-1] in _NAMES:
        # "In April Soto left" starts a sentence, so Soto is its subject.
        surname = after.istitle() and after != "I" and text[max(start - 3, 0) : start] != "In "
        if surname or text.startswith("'s", end) or before in ("from", "for", "of"):
            return when.unit == "season" and words[0] == "the"
    if when.cycle == "month" and after and after.lower() not in _RESUMERS:
        return False  # "The 2nd attempt".
    if words == ["weekend"]:
        return False  # "On weekend trips".
    if words[0] == "by" and before.endswith("ed") and when.unit == "season":
        return False  # "Inspired by autumn".
    if when.unit == "year" and text.startswith("-", end):
        return False  # "2048-bit".
    if when.bound or (when.ranged and when.unit == "year" and before not in _LABELS):
        return True
    if words[0] in _PLAIN_MONTHS:
        # Not January Jones, nor a label in a list in code.
        quoted = text[start - 1 : start] in ("'", '"')
        return before in _LONG_INTRODUCERS or not (quoted or (after.istitle() and after != "I"))
    if when.unit == "month" and len(words) > 1 and words[0] not in _NAMES | _EVERYDAY:
        return True  # "March last year".
    introducers = _DAY_INTRODUCERS if when.unit in ("day", "hour") else _LONG_INTRODUCERS
    return before in introducers or words[0] in introducers


def tense(text: str, phrase: Phrase) -> Tense | None:
    """The tense of the nearest verb before a phrase in its sentence, or else the first after."""
    start, end, when = phrase
    head = _SENTENCE_END.split(text[max(start - _SENTENCE, 0) : start])[-1]
    earlier = _WORD.findall(head.lower())
    opening = text[start : start + 6].lower()
    if opening == "since " or (earlier[-1:] == ["from"] and not when.ranged):
        return "past"
    found = next(filter(None, (_verb(earlier, at) for at in reversed(range(len(earlier))))), None)
    if found is None:
        tail = _SENTENCE_END.split(text[end : end + _SENTENCE], maxsplit=1)[0]
        later = _WORD.findall(tail.lower())
        found = next(filter(None, (_verb(later, at) for at in range(len(later)))), None)
    # "I promised it by Friday" and "I got tickets for Friday" look ahead from the past.
    if found == "past" and (earlier[-1:] == ["for"] or opening.startswith("by ")):
        return None
    return None if found == "timeless" else found


def _verb(words: list[str], index: int) -> Tense | Literal["timeless"] | None:
    word = words[index]
    if word in _TIMELESS:
        return "timeless"
    if word in _FUTURE or (word in _INTENTS and words[index + 1 : index + 2] == ["to"]):
        earlier = words[max(index - 2, 0) : index]
        return "past" if any(map(_is_past, earlier)) and word in _INTENTS else "future"
    # Not a participle after "is" or "be": "it is closed on Friday".
    if _is_past(word) and _PRESENT.isdisjoint(earlier := words[max(index - 2, 0) : index]):
        return None if "be" in earlier else "past"
    return None


def _is_past(word: str) -> bool:
    return word in _PAST or (word.endswith("ed") and word not in _NOT_PAST)
