"""Turning text in any script into index terms, and estimating its size in tokens."""

import re
import unicodedata

from tantivy import Filter, TextAnalyzerBuilder, Tokenizer

_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
_UNSPACED_RUN = re.compile(f"([{_UNSPACED}]+)")
_TOKEN = re.compile(r"[A-Za-z]{1,8}|\d{1,3}|\S")

STOP_WORDS = frozenset(
    """a about am an and any are as at be been being but by can could d did do does for from had
    has have he her hers him his how i if in into is it its ll m me my of on or our re s she so t
    than that the their them then there these they this those to us ve was we were what when where
    which who whom whose why will with would you your""".split()  # noqa: SIM905
)

_analyzer = (
    TextAnalyzerBuilder(Tokenizer.regex(r"[\p{L}\p{N}\p{M}]+"))
    .filter(Filter.lowercase())
    .filter(Filter.ascii_fold())
    .filter(Filter.custom_stopword(sorted(STOP_WORDS)))
    .filter(Filter.stemmer("english"))
    .build()
)


def terms(text: str) -> list[str]:
    """Stemmed words without stop words; character pairs for scripts that use no spaces."""
    if text.isascii():
        return _analyzer.analyze(text)
    found: list[str] = []
    for index, run in enumerate(_UNSPACED_RUN.split(unicodedata.normalize("NFKC", text))):
        if index % 2:
            found += (run[start : start + 2] for start in range(max(1, len(run) - 1)))
        else:
            found += _analyzer.analyze(run)
    return found


def count_tokens(text: str) -> int:
    """An estimate of what a language model's tokenizer would count, erring on the high side."""
    return len(_TOKEN.findall(text))
