"""Erasure follows exposure: finding everything that was made with an item in view."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from dreamfold.core.pacing import slices
from dreamfold.events import types as ev
from dreamfold.events.chain import read_event, read_payload
from dreamfold.events.log import pages
from dreamfold.events.payloads import Exchange, Query
from dreamfold.projections.items import KINDS, Item
from dreamfold.projections.state import BankState
from dreamfold.projections.text import terms
from dreamfold.projections.view import BankView

_FOLLOWED = [
    kind.tag for kind in ev.EVENT_TYPES.values() if issubclass(kind, ev.Derived | ev.Embedded)
]


class _Queries:
    """Tells the queries that may repeat erased items, though they did not return them.

    An agent recalls with a message before it observes that message, so these are the queries
    made during an erased episode's session, and any that are largely in an erased item's words.
    """

    def __init__(self, state: BankState) -> None:
        self._state = state
        self._sessions: set[str] = set()
        self._stretches: set[tuple[int, int]] = set()
        self._sizes: dict[int, int] = {}
        self._holding: defaultdict[str, list[int]] = defaultdict(list)

    def add(self, item: Item) -> None:
        state = self._state
        self._sizes[item.position] = len(words := set(terms(item.text)))
        for word in words:
            self._holding[word].append(item.position)
        if item.episode and (session := state.session_at(item.session_position)):
            before = state.rows["position"][session.first_row - 1] if session.first_row else 0
            self._stretches.add((int(before), session.ended or 2**62))
            if session.name:
                self._sessions.add(session.name)

    def during(self, position: int) -> bool:
        return any(start < position <= end for start, end in self._stretches)

    def repeats(self, query: Query) -> bool:
        words = set(terms(query.text))
        shared = Counter(item for word in words for item in self._holding.get(word, ()))
        return query.filters.get("session") in self._sessions or any(
            2 * count > min(len(words), self._sizes[item]) for item, count in shared.items()
        )


@dataclass
class Exposure:
    """One pass through the log, which can be continued. Events only refer back, so it is enough."""

    view: BankView
    # The positions to erase. It starts as the items named.
    gone: set[int]
    counts: Counter[str] = field(default_factory=Counter)
    rewrite: set[int] = field(default_factory=set)
    vector_batches: list[int] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._read_through = 0
        self._queries = _Queries(self.view.state)
        self._named = sorted(self.gone)
        self._asked: set[str] = set()
        self._questions: list[int] = []
        self._embedded: list[tuple[int, ev.Embedded]] = []

    async def follow(self) -> None:
        """Read on as far as the view has, which under the write lock is the end of the log."""
        view = self.view
        async for part in slices(self._named, 64):
            for item in await view.items(part):
                self._queries.add(item)
        self._named = []
        erased = view.state.facts.erased_by
        reading = pages(
            view.log, view.bank, self._read_through, tags=_FOLLOWED, payloads=[ev.Recalled.tag]
        )
        through = view.state.position
        async for page in reading:
            async for records in slices(page, 64):
                for record in records:
                    if record.position <= through and record.position not in erased:
                        self._visit(record.position, read_event(record), read_payload(record))
        self._read_through = through
        await self._follow_questions()
        self.vector_batches = [p for p, e in self._embedded if not self.gone.isdisjoint(e.items)]

    def _visit(self, position: int, event: ev.Event, query: Query | None) -> None:
        gone = self.gone
        if isinstance(event, ev.Embedded):
            self._embedded.append((position, event))
        if not isinstance(event, ev.Derived):
            return
        made = event.added if isinstance(event, ev.SessionWritten | ev.RegionReplaced) else ()
        exposed = not gone.isdisjoint(event.shown) or not gone.isdisjoint(made)
        if isinstance(event, ev.Recalled):
            if query and (
                exposed or self._queries.during(position) or self._queries.repeats(query)
            ):
                self._take([position], "recalls")
                self._asked.add(query.text)
        elif isinstance(event, ev.ModelCalled):
            if exposed or (event.holds_query and self._queries.during(position)):
                self._take([position], "model_calls")
            elif event.holds_query:
                self._questions.append(position)
        elif exposed and isinstance(event, ev.SessionWritten) and not event.calls:
            self._visit_rules_window(event)
        elif exposed and isinstance(event, ev.SessionWritten | ev.Dreamed):
            gone.update(made)
            self._take(event.calls, "model_calls")
            if isinstance(event, ev.SessionWritten):
                gone.add(position)
                self.rewrite.update(event.episodes)
            else:
                self._take([position], "dreams")

    def _visit_rules_window(self, window: ev.SessionWritten) -> None:
        """The rules restate a fact from its sources alone, but a procedure from all they see."""
        state, gone = self.view.state, self.gone
        for position in window.added:
            sources = state.facts.memories[position].sources
            procedural = KINDS[state.rows["kind"][state.row(position)]] == "procedural"
            exposed = procedural or position in gone or not gone.isdisjoint(sources)
            if exposed and position not in state.facts.erased_by:
                gone.add(position)
                if not gone.issuperset(sources):
                    self.rewrite.update(window.episodes)

    async def _follow_questions(self) -> None:
        """Take the model calls that were asked one of the erased queries."""
        async for part in slices(self._questions if self._asked else [], 16):
            for record, _, exchange in await self.view.fetch(part):
                if exchange and _mentions(exchange, self._asked):
                    self._take([record.position], "model_calls")

    def _take(self, positions: Sequence[int], what: str) -> None:
        self.counts[what] += len(set(positions) - self.gone)
        self.gone.update(positions)


def _mentions(exchange: Exchange, queries: Iterable[str]) -> bool:
    contents = [str(message.get("content")) for message in exchange.messages]
    return any(query in content for query in queries for content in contents)
