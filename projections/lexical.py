"""BM25 over a bank's rows, with statistics of that bank alone.

Every row's terms are kept as 32-bit hashes in a forward index, which gives all scores. A large
bank also has tantivy postings for all but its newest rows, so that only that tail is scanned.
"""

from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import chain
from zlib import crc32

import numpy as np
from numpy.typing import ArrayLike

from dreamfold.projections.arrays import Column, Hits, Mask, Rows, Scores, best, fit
from dreamfold.projections.bags import Bags, Codes, GrowingBags
from dreamfold.projections.postings import Postings
from dreamfold.projections.text import STOP_MARK, STOP_WORDS, WordCache, analyse

# The constants that tantivy uses.
K1, B = 1.2, 0.75
# A longer query is searched by its rarest terms.
MAX_TERMS = 64
# Up to this many rows, scoring them all is quicker than choosing among them.
FEW_ROWS = 4096

# A term's code is its hash, and a stop word's is a number below any hash.
_CODE, _STOP_CODE = np.dtype("<u4"), np.dtype(np.uint8)
_LEAST_HASH = 256
_STOP_CODES = {STOP_MARK + word: code for code, word in enumerate(sorted(STOP_WORDS))}


def _code(term: str) -> bytes:
    code = _STOP_CODES.get(term)
    return (max(crc32(term.encode()), _LEAST_HASH) if code is None else code).to_bytes(4, "little")


_packed = WordCache(lambda word: b"".join(map(_code, chain(*analyse(word)))))


def encode(text: str) -> bytes:
    """The codes of a text's terms and stop words."""
    return b"".join(_packed.over(text))


def bm25(counts: ArrayLike, relative_lengths: ArrayLike, idf: ArrayLike) -> Scores:
    """The weight of a term that occurs `counts` times in a text of that share of mean length."""
    counts = np.asarray(counts, np.float32)
    damping = np.asarray(relative_lengths, np.float32) * (K1 * B) + K1 * (1 - B)
    weights: Scores = counts / (counts + damping) * (np.asarray(idf, np.float32) * (K1 + 1))
    return weights


def _idf(frequencies: Rows, size: int) -> Scores:
    return np.log((size + 1) / (frequencies + 0.5)).astype(np.float32)


class LexicalIndex:
    """Texts, numbered in the order they were added. Without `postings` it is all in memory."""

    def __init__(self, texts: Iterable[str] = (), *, earlier: Sequence[Bags] = ()) -> None:
        """`earlier` is what `frozen` gave. Those rows come before the texts."""
        terms, stopped = earlier or (Bags.of((), _CODE), Bags.of((), _STOP_CODE))
        self._terms, self._stopped = GrowingBags(terms), GrowingBags(stopped)
        self._lengths = Column(np.diff(self.bags.bounds).astype(np.float32))
        self.postings: Postings | None = None
        self.add([encode(text) for text in texts])

    @property
    def bags(self) -> Bags:
        return self._terms.bags

    @property
    def lengths(self) -> Scores:
        """How many terms each row has."""
        return self._lengths.values

    @property
    def mean_length(self) -> float:
        return max(1, len(self.bags.codes)) / max(1, self.bags.size)

    @property
    def nbytes(self) -> int:
        return self._terms.nbytes + self._stopped.nbytes + self._lengths.nbytes

    def add(self, encoded: Sequence[bytes]) -> None:
        """Append a row for each result of `encode`."""
        words = Bags.of(encoded, _CODE)
        terms, stopped = words.split(words.codes >= _LEAST_HASH)
        self._terms.extend(terms)
        self._stopped.extend(stopped)
        self._lengths.extend(terms.bounds[1:] - terms.bounds[:-1])

    def query(self, terms: Iterable[str]) -> "LexicalQuery":
        """Search the rows there are now, for what `text.query_terms` gave."""
        distinct = list(dict.fromkeys(terms))
        if distinct and all(term in _STOP_CODES for term in distinct):
            codes = np.array([_STOP_CODES[term] for term in distinct], _STOP_CODE)
            return LexicalQuery(self, distinct, codes, self._stopped.bags, None)
        hashes = np.frombuffer(b"".join(map(_code, distinct)), _CODE)
        if len(distinct) > MAX_TERMS:
            kept = self._rarest(hashes)
            distinct, hashes = [distinct[index] for index in kept], hashes[kept]
        return LexicalQuery(self, distinct, hashes, self.bags, self.postings)

    def _rarest(self, hashes: Codes) -> Rows:
        tail = np.sort(self.bags.since(self.postings.size if self.postings else 0).codes)
        seen = tail.searchsorted(hashes, "right") - tail.searchsorted(hashes)
        if self.postings:
            seen += self.postings.frequencies(hashes)
        return np.sort(np.lexsort((seen, seen == 0))[:MAX_TERMS])

    def frozen(self) -> tuple[Bags, Bags]:
        """The terms and the stop words of the rows there are now."""
        return self._terms.bags, self._stopped.bags


class LexicalQuery:
    """One query's view of an index as it was when the query was made."""

    def __init__(
        self,
        index: LexicalIndex,
        terms: list[str],
        codes: Codes,
        bags: Bags,
        postings: Postings | None,
    ) -> None:
        self.terms = terms
        self._codes, self._bags, self._postings = codes, bags, postings
        self._lengths, self._mean_length = index.lengths, index.mean_length
        self._tail_start = postings.size if postings else 0

    @cached_property
    def idf(self) -> Scores:
        """How rare each term is in the whole bank."""
        if self._bags.size <= FEW_ROWS:
            return _idf((self._all_counts > 0).sum(axis=1), self._bags.size)
        frequencies = np.bincount(self._tail[0], minlength=len(self.terms))
        return _idf(frequencies + self._posted, self._bags.size)

    def counts(self, rows: Rows | None = None) -> Scores:
        """How often each term (first axis) occurs in each row, or in all of them for None."""
        if rows is None:
            return self._all_counts
        if self._bags.size <= FEW_ROWS:
            return self._all_counts.take(rows, axis=1)
        return self._count(self._bags.take(rows))

    def weights(self, rows: Rows | None = None) -> Scores:
        """What each term (first axis) adds to each row's score."""
        lengths = self._lengths if rows is None else self._lengths[rows]
        return bm25(self.counts(rows), lengths / self._mean_length, self.idf[:, None])

    def scores(self, rows: Rows | None = None) -> Scores:
        total: Scores = self.weights(rows).sum(axis=0)
        return total

    def top(self, limit: int, mask: Mask | None = None) -> Hits:
        """The best rows that the mask allows and that hold a term. No mask can starve it."""
        allowed = fit(mask, self._bags.size)
        if self._bags.size <= FEW_ROWS:
            totals = self.scores()
            found = (allowed & (totals > 0)).nonzero()[0]
            return best(found, totals[found], limit)
        rows, scores = self._score(*self._tail, self._tail_start, allowed)
        if self._postings and limit and self._posted.any():
            older, older_scores = self._older(self._postings, limit, allowed)
            rows, scores = np.concatenate((older, rows)), np.concatenate((older_scores, scores))
        return best(rows, scores, limit)

    def _older(self, postings: Postings, limit: int, allowed: Mask) -> Hits:
        """Scored rows from before the tail, with the best that are allowed among them."""
        allowed = allowed[: postings.size]
        count = int(np.count_nonzero(allowed))
        if count <= FEW_ROWS:
            rows: Rows | None = allowed.nonzero()[0]
        else:
            rows = self._nominate(postings, limit, allowed, count / postings.size)
        if rows is None:
            return self._score(*self._occurrences(self._bags.before(postings.size)), 0, allowed)
        scores = self.scores(rows)
        return rows[scores > 0], scores[scores > 0]

    def _nominate(self, postings: Postings, limit: int, allowed: Mask, share: float) -> Rows | None:
        """Tantivy's choice, or None if the mask or a tie may have left a better row out."""
        boosts = self.idf / _idf(self._posted, postings.size)
        wanted = int((1.5 * limit + 16) / share)
        for reach in (wanted, 8 * wanted):
            if reach > 4 * FEW_ROWS:
                break
            rows, scores = postings.top(self._codes, boosts, reach)
            kept = allowed[rows].nonzero()[0]
            if len(rows) < reach or (len(kept) >= limit and scores[kept[limit - 1]] > scores[-1]):
                return rows[kept]
        return None

    def _score(self, which: Rows, rows: Rows, counts: Rows, start: int, allowed: Mask) -> Hits:
        relative = self._lengths[start:][rows] / self._mean_length
        totals = np.bincount(rows, bm25(counts, relative, self.idf[which]))
        found = ((totals > 0) & allowed[start : start + len(totals)]).nonzero()[0]
        return found + start, totals[found].astype(np.float32)

    def _occurrences(self, bags: Bags) -> tuple[Rows, Rows, Rows]:
        """Each pair of a term and a row that holds it, with how often it does."""
        which, rows = bags.find(self._codes)
        edges = np.ones(len(rows) + 1, np.bool_)
        edges[1:-1] = (rows[1:] != rows[:-1]) | (which[1:] != which[:-1])
        firsts = edges.nonzero()[0]
        return which[firsts[:-1]], rows[firsts[:-1]], firsts[1:] - firsts[:-1]

    def _count(self, bags: Bags) -> Scores:
        which, rows = bags.find(self._codes)
        counts = np.bincount(which * bags.size + rows, minlength=len(self.terms) * bags.size)
        return counts.astype(np.float32).reshape(len(self.terms), bags.size)

    @cached_property
    def _tail(self) -> tuple[Rows, Rows, Rows]:
        return self._occurrences(self._bags.since(self._tail_start))

    @cached_property
    def _posted(self) -> Rows:
        """How many rows before the tail hold each term."""
        if self._postings is None:
            return np.zeros(len(self.terms), np.int64)
        return np.array(self._postings.frequencies(self._codes), np.int64)

    @cached_property
    def _all_counts(self) -> Scores:
        return self._count(self._bags)
