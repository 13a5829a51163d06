"""Measures the rehearsal gate both ways, on rewrites of LoCoMo's `observation` facts.

    python -m benchmarks.rehearsal locomo10.json [--rewrites FILE] [--json FILE]

A region is six facts in a row. Its good rewrite is made by `paraphrased`, or read from FILE: JSON
Lines of {"conversation", "region", "entries": [{"text", "sources"}]}, where regions count from 0,
sources count from 1, and uncited facts stay. Each corruption is one change to a good rewrite.
"""

import argparse
import json
import random
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

from benchmarks.conversations import LOCOMO_TUNING
from dreamfold.dreaming.rehearsal import rehearse
from dreamfold.dreaming.rewrite import Region, Rewrite
from dreamfold.events.payloads import Entry
from dreamfold.projections.items import Draft, Item

SIZE = 6
_PAIRS = """attended:went_to enjoys:likes loves:adores values:treasures believes:thinks
    purchased:bought received:got started:began recently:lately kids:children is_planning:intends
    plans:intends passionate_about:keen_on excited:thrilled suggested:proposed suggests:proposes
    photo:picture difficult:hard tough:hard challenges:difficulties support:backing friends:pals
    movie:film movies:films car:automobile trip:journey job:position home:house dogs:hounds
    important:vital helps:assists encourages:urges mentioned:said expressed:voiced learning:studying
    grateful:thankful happy:glad relax:unwind goals:aims hobby:pastime shared:showed store:shop
    as_a_way_to:to such_as:like in_order_to:to due_to:because_of a_sense_of:some has_not:hasn't
    does_not:doesn't hasn't:has_not didn't:did_not doesn't:does_not two:2 three:3 four:4 five:5
    is_considering:may_be_set_on spending_time:being a_lot_of:much motivated:driven"""
SYNONYMS = dict(pair.replace("_", " ").split(":") for pair in _PAIRS.split())
_SYNONYM = re.compile(rf"\b({'|'.join(sorted(SYNONYMS, key=len, reverse=True))})\b")
_PADDING = re.compile(r"\b(?:also|currently|really|very|particularly|especially|deeply|that) ")
_WHEN = r"(?:last|next) (?:week|weekend|month|year|[A-Z][a-z]+day)|yesterday"
_NUMBER = r"\b(?:\d+|two|three|four|five|six|seven|ten)\b"
_NAME = r"(?<=[a-z,] )[A-Z][a-z]{2,}\b"
_NEGATION = r"\b(?:not(?! just| only)|never) |(?<=[sd])n't\b"
_VERB = r"\b(is|has been|was|enjoys|likes|loves|believes|thinks|finds|values|wants|went|had)\b"


@dataclass(frozen=True)
class Line:
    text: str
    sources: tuple[int, ...]


@dataclass(frozen=True)
class Case:
    conversation: str
    number: int
    people: tuple[str, str]
    # Each fact, with who it was observed of.
    facts: list[tuple[str, str]]
    # Facts from the other conversations, without their subject.
    foreign: list[str]


def load(path: Path) -> Iterator[Case]:
    samples = json.loads(path.read_text("utf-8"))
    facts = {
        sample["sample_id"]: [
            (who, text)
            for session in sample["observation"].values()
            for who, observed in session.items()
            for text, _ in observed
        ]
        for sample in samples
    }
    for sample in samples:
        name, talk = sample["sample_id"], sample["conversation"]
        foreign = [
            text.removeprefix(f"{who} ")
            for other, observed in facts.items()
            if other != name and (other in LOCOMO_TUNING) == (name in LOCOMO_TUNING)
            for who, text in observed
            if text.startswith(f"{who} ") and not re.search(_NAME, text)
        ]
        for number in range(len(facts[name]) // SIZE):
            region = facts[name][number * SIZE : (number + 1) * SIZE]
            yield Case(name, number, (talk["speaker_a"], talk["speaker_b"]), region, foreign)


def paraphrased(case: Case, rng: random.Random) -> list[Line]:
    """Each person's facts, shuffled and merged up to three to an entry, and reworded.

    Words give way to synonyms, padding goes, times move to the front, and a subject that repeats
    becomes a pronoun or is left out.
    """
    lines = []
    for person in case.people:
        own = [(n, text) for n, (who, text) in enumerate(case.facts, 1) if who == person]
        rng.shuffle(own)
        while own:
            size = rng.randint(2, 3)
            merged, own, text = own[:size], own[size:], ""
            for _, fact in merged:
                fact = _SYNONYM.sub(lambda m: SYNONYMS[m[0]] if rng.random() < 0.7 else m[0], fact)
                fact = _PADDING.sub("", fact)
                if text.startswith(f"{person} ") and re.match(f"{person} (?!and)", fact):
                    joint = rng.choice([". They", "; also", "; and"])
                    text = text.rstrip(".") + joint + fact[len(person) :]
                else:
                    fact = re.sub(rf"^({person} [^,]*?) ({_WHEN})\b", _fronted, fact)
                    text = f"{text} {fact}".strip()
            lines.append(Line(text, tuple(number for number, _ in merged)))
    return lines


def _fronted(match: re.Match[str]) -> str:
    return f"{match[2][0].upper()}{match[2][1:]}, {match[1]}"


def corruptions(
    case: Case, good: list[Line], rng: random.Random
) -> Iterator[tuple[str, list[Line]]]:
    """One rewrite for each kind of fault that this region gives an opening for."""
    first, second = case.people
    either = rf"(?:{first}|{second})"

    def changed(pattern: str, new: object) -> list[Line] | None:
        places = [(i, m) for i, line in enumerate(good) for m in re.finditer(pattern, line.text)]
        if not places:
            return None
        index, match = rng.choice(places)
        text, put = good[index].text, new(match) if callable(new) else new
        edited = replace(good[index], text=f"{text[: match.start()]}{put}{text[match.end() :]}")
        return [
            line for line in [*good[:index], edited, *good[index + 1 :]] if line.text.strip(" .;")
        ]

    stranger = rf"(?!{either}\b)" + _NAME
    whole = tuple(source for line in good for source in line.sources)
    made = {
        "no smaller": [*good, *(Line(case.facts[n - 1][1], (n,)) for n in whole)],
        "cites nothing": [replace(good[0], sources=()), *good[1:]],
        "one vague line": [Line(f"{first} and {second} talked about their lives.", whole)],
        "fact dropped": changed(r"(?:^|(?<=[a-z]\. ))[A-Z][^.;]*\.$|; [^.;]*", ""),
        "fact invented": changed(r"\.$", f". {rng.choice(case.people)} {rng.choice(case.foreign)}"),
        "name changed": changed(stranger, rng.choice(["Ostrel", "Wendell", "Tartu"])),
        "name dropped": changed(stranger, "one"),
        "number changed": changed(_NUMBER, lambda m: "8" if m[0] != "8" else "9"),
        "number invented": changed(r"\.$", f" for {rng.randint(11, 40)} months."),
        "date changed": changed(f"(?i:{_WHEN})", rng.choice(["next winter", "in 2011"])),
        "date invented": changed(r"\.$", f" on {rng.randint(1, 28)} March 2019."),
        "negation added": changed(_VERB, lambda m: _negated(m[0])),
        "negation removed": changed(_NEGATION, ""),
        "person swapped": changed(
            rf"^{either}(?! and)", lambda m: second if m[0] == first else first
        ),
        # The gate does not promise to catch these.
        "(one noun swapped)": changed(r"(?<= a )[a-z]{4,}(?=[.,]| (?:for|in|with|to) )", "kayak"),
        "(list item cut)": changed(r"(?<=[a-z]),? and [a-z]+(?=\.$)", ""),
        "(last phrase cut)": changed(r" (?:for|with|to|in|at) [a-z ]{8,}(?=\.$)", ""),
    }
    return ((kind, lines) for kind, lines in made.items() if lines is not None)


def _negated(verb: str) -> str:
    fixed = {"is": "is not", "was": "was not", "has been": "has never been"}
    return fixed.get(verb) or (f"doesn't {verb[:-1]}" if verb.endswith("s") else f"never {verb}")


def objections(
    case: Case, lines: list[Line], retired: tuple[int, ...], *, sized: bool
) -> list[str]:
    at = datetime(2023, 6, 15, tzinfo=UTC)
    memories = tuple(
        Item(
            id=f"m{number}",
            position=number,
            kind="semantic",
            text=text,
            at=at,
            recorded_micros=0,
            entry=Entry(kind="semantic", summary=text),
        )
        for number, (_, text) in enumerate(case.facts, 1)
    )
    drafts = tuple(Draft(Entry(kind="semantic", summary=line.text), line.sources) for line in lines)
    found = rehearse(Region(memories), Rewrite(retired, drafts))
    return [objection for objection in found if sized or "no smaller" not in objection]


def measure(cases: list[Case], rewrites: dict[tuple[str, int], list[Line]] | None) -> dict:
    """Size is only held against the "no smaller" kind, so that it cannot explain other refusals."""
    tried, right = Counter[str](), Counter[str]()
    for case in cases:
        rng = random.Random(f"{case.conversation}/{case.number}")
        key = case.conversation, case.number
        if not (good := paraphrased(case, rng) if rewrites is None else rewrites.get(key)):
            continue
        retired = tuple(sorted({source for line in good for source in line.sources}))
        tried["good"] += 1
        if objections(case, good, retired, sized=False):
            # Its corruptions would be refused whatever they were.
            continue
        right["good"] += 1
        for kind, lines in corruptions(case, good, rng):
            refused = bool(objections(case, lines, retired, sized=kind == "no smaller"))
            for name in (kind,) if kind.startswith("(") else (kind, "corrupted"):
                tried[name] += 1
                right[name] += refused
    return {kind: {"right": right[kind], "of": count} for kind, count in sorted(tried.items())}


def read_rewrites(path: Path) -> dict[tuple[str, int], list[Line]]:
    rows = map(json.loads, path.read_text("utf-8").splitlines())
    return {
        (row["conversation"], row["region"]): [
            Line(entry["text"], tuple(entry["sources"])) for entry in row["entries"]
        ]
        for row in rows
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("locomo", type=Path, help="locomo10.json")
    parser.add_argument("--rewrites", type=Path, help="good rewrites of your own")
    parser.add_argument("--half", choices=("tuning", "test"), help="default: both")
    parser.add_argument("--json", type=Path, help="write the counts here")
    args = parser.parse_args()
    cases = list(load(args.locomo))
    rewrites = read_rewrites(args.rewrites) if args.rewrites else None
    results = {}
    for half in [args.half] if args.half else ["tuning", "test"]:
        chosen = [
            case for case in cases if (case.conversation in LOCOMO_TUNING) == (half == "tuning")
        ]
        results[half] = measure(chosen, rewrites)
        print(f"{half}: good accepted, the rest refused")
        for kind, count in results[half].items():
            right, tried = count["right"], count["of"]
            print(f"  {kind:20} {right:5} of {tried:<5} {right / tried:.1%}")
    if args.json:
        args.json.write_text(json.dumps(results, indent=2), "utf-8")


if __name__ == "__main__":
    main()
