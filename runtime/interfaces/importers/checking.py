"""Making messages ready to store: each is checked alone, and gets a lasting id."""

from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime

from dreamfold.errors import InputError
from dreamfold.interfaces.importers.entries import Entry, LeftOut, Said, digest, guarded
from dreamfold.interfaces.importers.files import File
from dreamfold.observing.messages import parse_messages
from dreamfold.observing.parts import is_empty_reply

_UNDATED = datetime.fromtimestamp(0, UTC)


def checked(entries: Iterable[Entry | File]) -> Iterator[Entry]:
    """The same entries, with a `Problem` for each message that would spoil its batch."""
    ids = _Ids()
    for entry in entries:
        if isinstance(entry, File):
            ids = _Ids()
        elif isinstance(entry, Said):
            yield from guarded(ids.name, entry.place, entry)
        else:
            yield entry


class _Ids:
    """Names a message after what it says, and how often its session has said just that before.

    Line numbers would not do: mending one line, or adding one, would rename all that follow.
    """

    def __init__(self) -> None:
        # These hold hashes, since they grow with the file.
        self._times_said: Counter[int] = Counter()
        self._content_of_id: dict[int, int] = {}
        self._count_after: dict[int, int] = {}
        self._record: str | None = None
        self._history = 0

    def name(self, _: str, said: Said) -> Iterator[Entry]:
        message = said.message
        if is_empty_reply(message):
            yield LeftOut("empty messages")
            return
        parsed = parse_messages(message, session=None, at=_UNDATED, zone=UTC)
        if parsed.ignored:
            yield LeftOut("system prompts, reasoning and recalled context", parsed.ignored)
        if not parsed.episodes:
            return
        session, first = parsed.episodes[0].session, parsed.episodes[0].episode
        words = [(e.episode.role, e.episode.speaker, e.episode.text) for e in parsed.episodes]
        content = digest(session, words, first.at.timestamp() if said.own_time else None)
        mark = hash(content)
        if first.key is None:
            message["id"] = f"{content}-{self._count(mark, said.record)}"
        elif self._content_of_id.setdefault(hash((session, first.key)), mark) != mark:
            raise InputError("a different message of its session has the same id. Change one.")
        message["session"] = session
        yield said

    def _count(self, mark: int, record: str | None) -> int:
        count = self._times_said[mark] + 1
        if record is not None:
            # What follows the same history as in an earlier record is that message, sent again.
            self._history = hash((self._history if record == self._record else 0, mark))
            self._record = record
            count = self._count_after.setdefault(self._history, count)
        self._times_said[mark] = max(count, self._times_said[mark])
        return count
