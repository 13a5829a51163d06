"""Scores date grounding on the date and date-range cases of Microsoft's Recognizers-Text.

    python -m benchmarks.dates Recognizers-Text/Specs/DateTime [--json FILE] [--misses]

docs/dates.md states how the two sets of conventions are compared.
"""

import argparse
import json
from collections import Counter
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

from dreamfold.projections.dates import Cue, ground
from dreamfold.projections.dates.periods import shift

LANGUAGES = ("English", "Japanese")
KINDS = ("DateParser", "DatePeriodParser", "DateTimeModel")
SCORED = ("date", "daterange")
# Grounding does not read clock times, and the data gives seasons no dates.
IGNORED = ("datetime", "datetimerange", "season")
SEASONS = ("SP", "SU", "FA", "WI")
USUAL_REFERENCE = "2016-11-07"


class Answer(NamedTuple):
    """One right value. None is an open side."""

    start: datetime | None
    end: datetime | None
    # Written as two ends, of which the data gives the second's start and we give its end.
    two_ended: bool = False


class Label(NamedTuple):
    kind: str
    span: tuple[int, int]
    # The past and the future reading where the words allow both; none if no such date exists.
    answers: list[Answer]


def read_label(result: dict, text: str) -> Label:
    kind = (result.get("Type") or result.get("TypeName") or "").rpartition(".")[2]
    # Offsets in the data are sometimes missing or off by one.
    start = text.lower().find(result["Text"].lower(), max(result.get("Start", 0) - 2, 0))
    start = start if start >= 0 else result.get("Start", 0)
    if value := result.get("Value"):
        values = [
            {"timex": value.get("Timex", ""), **value.get(side, {})}
            for side in ("PastResolution", "FutureResolution")
        ]
    else:
        values = (result.get("Resolution") or {}).get("values", [])
    if values and values[0].get("timex", "").endswith(SEASONS):
        kind = "season"
    answers = [answer for value in values if kind in SCORED and (answer := _answer(value))]
    return Label(kind, (start, start + len(result["Text"])), answers)


def _answer(value: dict) -> Answer | None:
    if day := _moment(value, "date", "value"):
        return Answer(day, day + timedelta(1))
    start, end = _moment(value, "start", "startDate"), _moment(value, "end", "endDate")
    two_ended = value.get("timex", "").startswith("(") or value.get("Mod") == "until"
    return Answer(start, end, two_ended) if start or end else None


def _moment(value: dict, *keys: str) -> datetime | None:
    written = next((value[key] for key in keys if key in value), "")
    # The data writes a date that does not exist as "not resolved" or as the year 1.
    if not written[:4].isdigit() or written.startswith("0001"):
        return None
    return datetime.fromisoformat(written).replace(tzinfo=UTC)


def is_exact(cue: Cue, answer: Answer) -> bool:
    start = None if cue.open == "start" else cue.interval.start
    end = None if cue.open == "end" else cue.interval.end
    ends = [answer.end]
    if answer.two_ended and answer.end:
        ends.append(shift(answer.end, 1, cue.granularity))
    return start == answer.start and end in ends


def agrees(cue: Cue, answer: Answer) -> bool:
    """Exact, or open on the same side, if any, with half or more of the shorter in the other."""
    if is_exact(cue, answer):
        return True
    if cue.open or answer.start is None or answer.end is None:
        return False
    ours = cue.interval
    shared = min(ours.end, answer.end) - max(ours.start, answer.start)
    shorter, longer = sorted((ours.end - ours.start, answer.end - answer.start))
    # "Two months ago" is a month to us and a day in the data, but "May" is not "8 May".
    return shared >= shorter / 2 > timedelta(0) and (longer <= shorter * 3 or _is_distance(cue))


def _is_distance(cue: Cue) -> bool:
    marks = ("ago", "in ", "from now", "before", "after", "前", "後")
    return any(mark in cue.text.lower() for mark in marks)


def judge(case: dict) -> Iterator[tuple[str, str]]:
    """A verdict for each cue and each label that no cue met, with the words it concerns."""
    text = case["Input"]
    said = case.get("Context", {}).get("ReferenceDateTime", USUAL_REFERENCE)
    reference = datetime.fromisoformat(said).replace(tzinfo=UTC)
    labels = [read_label(result, text) for result in case["Results"]]
    unmet = [label for label in labels if label.answers]
    for _ in unmet:
        yield "labels", ""
    for cue in ground(text, reference):
        met = [each for each in labels if each.span[0] < cue.span[1] and cue.span[0] < each.span[1]]
        if met and all(label.kind in IGNORED for label in met):
            continue
        # Each label is credited once, however many cues fall on it.
        right = [
            each for each in met if each in unmet and any(agrees(cue, a) for a in each.answers)
        ]
        shown = f"{cue.text} = {cue.interval.start:%F}..{cue.interval.end:%F}"
        if not right:
            wanted = [f"{a.start or ''!s:.10}..{a.end or ''!s:.10}" for m in met for a in m.answers]
            yield "wrong", f"{shown}, not {wanted}"
            continue
        unmet.remove(right[0])
        yield ("exact" if any(is_exact(cue, a) for a in right[0].answers) else "close"), shown
    for label in unmet:
        yield "missed", text[slice(*label.span)]


def score(cases: list[dict], *, show_misses: bool = False) -> dict[str, float]:
    counts: Counter[str] = Counter()
    for case in cases:
        for verdict, words in judge(case):
            counts[verdict] += 1
            if show_misses and verdict in ("wrong", "missed"):
                print(f"{verdict}: {words} | {case['Input']}")
    right = counts["exact"] + counts["close"]
    cues = right + counts["wrong"]
    return {
        "labels": counts["labels"],
        "cues": cues,
        "precision": right / max(cues, 1),
        "coverage": right / max(counts["labels"], 1),
        "exact_precision": counts["exact"] / max(cues, 1),
        "exact_coverage": counts["exact"] / max(counts["labels"], 1),
    }


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="the folder that holds English/ and Japanese/")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the figures here")
    parser.add_argument("--misses", action="store_true", help="list wrong cues and missed labels")
    options = parser.parse_args(arguments)
    results: dict[str, dict[str, dict[str, float]]] = {}
    for language in LANGUAGES:
        files = {
            kind: json.loads((options.data / language / f"{kind}.json").read_text("utf-8-sig"))
            for kind in KINDS
        }
        results[language] = {k: score(c, show_misses=options.misses) for k, c in files.items()}
        results[language]["all"] = score([case for cases in files.values() for case in cases])
    print("| Language | File | Labels | Cues | Precision | Coverage | Exact prec. | Exact cov. |")
    print("|---" * 8 + "|")
    for language, rows in results.items():
        for kind, row in rows.items():
            cells = [f"{v:.3f}" if isinstance(v, float) else str(v) for v in row.values()]
            print(f"| {' | '.join([language, kind, *cells])} |")
    if options.json:
        options.json.write_text(json.dumps(results, indent=2) + "\n")


if __name__ == "__main__":
    main()
