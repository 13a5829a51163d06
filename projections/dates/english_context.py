"""Judges an English phrase by the words around it: is it a time at all, and is it past?"""

import re

from dreamfold.projections.dates.grammar import Phrase
from dreamfold.projections.dates.meanings import Tense


def _words(words: str) -> frozenset[str]:
    return frozenset(words.split())


# One of these must introduce a weak phrase, such as "March" or "2019".
_INTRODUCERS = _words(
    "in during since until till til before after by from between around throughout through "
    "starting beginning prior circa"
)
_DAY_INTRODUCERS = _INTRODUCERS - {"in"} | _words("on over due dated")
# Months that are not also names or everyday words need no introduction.
_PLAIN_MONTHS = _words("january february july september october november december")
_NAMES = _words("april may june august jan spring summer autumn fall winter easter christmas sun")
_EVERYDAY = _words("may mar sat sun wed")
# Words that can follow a date but not a modal verb, nor an ordinal used as an adjective.
_RESUMERS = _words(
    "i we he she they it you and or but at in on for with when to so because as that this last "
    "next the my our is was were did through until morning afternoon evening night"
)
_HABITUAL = _words("every each per any")
# Before a weekday or "last", these make it some other day than the one counted from now.
_DETERMINERS = _words(
    "a one that the my our your his her their its following previous same last next black good"
)
_LABELS = _words("version v port build release id number no room page line")
_MEASURES = _words(
    "am pm times people percent ms px kb mb gb km kg ft miles dollars usd eur euros words bytes "
    "seconds minutes mins hours days weeks months years more"
)
_NOT_PLURAL = _words("was is as has his its this does plus thus perhaps always sometimes")
_DUE = _words("is are 's due starts begins ends back you leaving leaves coming up")

_FUTURE = _words(
    "will 'll won't shall gonna going let's plan plans planning planned schedule scheduled "
    "rescheduled booked postponed due deadline upcoming hope hoping want wants need needs aim "
    "aiming must should remind expect expecting expected intend preparing leaving"
)
_PAST = _words(
    "was were did had been wasn't weren't didn't hadn't went got took made came saw met said told "
    "gave left began bought sold ran won lost found felt wrote spoke ate drank drove flew swam "
    "paid sent spent built broke fell heard kept slept taught thought brought caught chose held "
    "became wore threw sang rode drew grew knew woke hung quit born gone done seen taken"
)
_PRESENT = _words("is are am 'm 're isn't aren't")
_NOT_PAST = _words("bed red feed speed seed indeed hundred shed ted fred excited based")

_WORD = re.compile(r"let's|[a-z]+(?:n't)?(?<!n(?='t))|'[a-z]+|\d+|\S")
_SENTENCE_END = re.compile(r"[.!?;](?:\s|$)|\n")
_SENTENCE = 160
# Part of a name, path, address or call, in code or data.
_JOINED_BEFORE = re.compile(r"(?:[0-9A-Za-zÀ-ɏ_/\\@#$€£=]|\w\.)$")
_JOINED_AFTER = re.compile(r"[0-9A-Za-zÀ-ɏ_/\\@%]|\(\)|\.[a-z0-9]|\s?=|\":")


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
    return _before(text, start) not in _INTRODUCERS | _words("on of early mid late - th")


def is_time(text: str, phrase: Phrase) -> bool:
    """Whether the context lets a phrase stand as a time."""
    start, end, when = phrase
    words = text[start:end].lower().split()
    before, after = _before(text, start), _after(text, end)
    if before in _HABITUAL or _joined(text, start, end):
        return False
    if words[-1][-1].isdigit() and _is_quantity(phrase, words, before, after.lower()):
        return False
    if words[0] in ("in", "within"):
        # "In three days" may be how long something took.
        return tense(text, phrase) == "future" or before in _DUE
    if words[0] in ("last", "next") or when.cycle == "week":
        possessive = text.startswith("'s", end)
        if before in _DETERMINERS and not possessive and (after == "" or when.cycle is None):
            return False
    if after in ("of", "before", "after") and _is_part_of_something(words, after):
        return False
    return not when.weak or _is_vouched_for(text, phrase, words, before, after)


def _joined(text: str, start: int, end: int) -> bool:
    if _JOINED_BEFORE.search(text[max(start - 2, 0) : start]) or _JOINED_AFTER.match(text, end):
        return True
    # Figures run on through hyphens, as in an id or a file name.
    left, right = text[max(start - 2, 0) : start], text[end : end + 2]
    return (text[start].isdigit() and left[1:] == "-" and left[0].isalnum()) or (
        text[end - 1].isdigit()
        and right[:1] in ("-", ",", ":")
        and right[1:].isdigit()
        and len(text[start:end].rpartition(" ")[2]) < 3 + 8 * (right[0] == "-")
    )


def _is_quantity(phrase: Phrase, words: list[str], before: str, after: str) -> bool:
    if len(words) == 1 and before in _LABELS:
        return True
    if phrase.when.weak and after.endswith("s") and after not in _NOT_PLURAL:
        return True
    return after in _MEASURES and words[-1].isdigit()


def _is_part_of_something(words: list[str], after: str) -> bool:
    """As in "the last week of term" and "the Friday before the wedding"."""
    if after == "of":
        return "last" in words[:2] or words[-1] in ("fall", "weekend", "quarter")
    return words[0] == "the" and len(words) == 2


def _is_vouched_for(text: str, phrase: Phrase, words: list[str], before: str, after: str) -> bool:
    start, end, when = phrase
    if words[-1] in _NAMES and text[start:end] != text[start:end].lower():
        surname = after.istitle() and after != "I" and text[max(start - 3, 0) : start] != "In "
        if surname or text.startswith("'s", end):
            return False
    if when.cycle == "month" and after and after.lower() not in _RESUMERS:
        return False
    if when.bound or words[0] in _PLAIN_MONTHS:
        return len(words) == 1 or not words[0].isdigit() or before in _INTRODUCERS
    introducers = _DAY_INTRODUCERS if when.unit == "day" else _INTRODUCERS
    if when.unit == "season" and before == "over":
        return True
    if before == "from" and words[-1] in _NAMES:
        return False
    return before in introducers or words[0] in introducers


def tense(text: str, phrase: Phrase) -> Tense | None:
    """The tense of the nearest verb before a phrase in its sentence, or else the first after."""
    start, end, _ = phrase
    head = _SENTENCE_END.split(text[max(start - _SENTENCE, 0) : start])[-1]
    tail = _SENTENCE_END.split(text[end : end + _SENTENCE], maxsplit=1)[0]
    earlier = _WORD.findall(head.lower())
    # "I promised it by Friday" and "I got tickets for Friday" look ahead from the past.
    looks_ahead = earlier[-1:] == ["for"] or text[start : start + 3].lower() == "by "
    for words, order in ((earlier, -1), (_WORD.findall(tail.lower()), 1)):
        for index in range(len(words))[::order]:
            word = words[index]
            auxiliaries = words[max(index - 2, 0) : index]
            if word in _FUTURE:
                return "past" if {"was", "were", "did"}.intersection(auxiliaries) else "future"
            if word in _PRESENT:
                return None
            if word in _PAST or (word.endswith("ed") and word not in _NOT_PAST):
                if _PRESENT.isdisjoint(auxiliaries) and "be" not in auxiliaries:
                    return None if looks_ahead else "past"
    return None
