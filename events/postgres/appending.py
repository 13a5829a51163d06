"""One append: lock the bank's head row, decide, commit. Two round trips, and never doubled."""

import asyncio
from collections.abc import Iterator

import psycopg
from msgspec.structs import astuple
from psycopg.sql import quote

from dreamfold.events.errors import DamagedLogError
from dreamfold.events.log import Change, Prepare
from dreamfold.events.postgres.server import Connection, Failure, exchange, run

_ROWS_A_STATEMENT = 512

# An upsert, so that a bank's very first appends exclude each other too.
_LOCK = """BEGIN; INSERT INTO dreamfold_heads AS head VALUES ({}, 0)
ON CONFLICT (bank) DO UPDATE SET position = head.position RETURNING position"""
_INSERT = """
WITH head AS (UPDATE dreamfold_heads SET position = %s WHERE bank = %s)
INSERT INTO dreamfold_events SELECT %s, * FROM unnest(
    %b::bigint[], %b::bigint[], %b::text[], %b::bytea[], %b::bytea[], %b::bytea[], %b::bytea[]
)"""
_REMOVE = "UPDATE dreamfold_events SET payload = NULL WHERE bank = %s AND position = ANY(%b)"
_HASH = "SELECT hash FROM dreamfold_events WHERE bank = %s AND position = %s"
# In order of name, so that two of these cannot deadlock.
_UPSERT = """
INSERT INTO dreamfold_marks AS mark SELECT * FROM unnest(%s::text[], %s::bigint[]) ORDER BY 1
ON CONFLICT (name) DO UPDATE SET value = {} RETURNING name, value"""
SET_MARKS = _UPSERT.format("excluded.value")
ADD_TO_MARKS = _UPSERT.format("mark.value + excluded.value")

_Statement = tuple[str, tuple[object, ...]]


class Append:
    """Remembers, from one try to the next, a commit whose answer never came."""

    def __init__(self, bank: str, prepare: Prepare, channel: str) -> None:
        self._bank = bank
        self._prepare = prepare
        self._channel = channel
        self._in_doubt: Change | None = None

    def outcome(self) -> str:
        """What to tell the caller if there are no more tries."""
        if self._in_doubt is None:
            return "Nothing was written by this call."
        return (
            "This call's write is stored whole or not at all, and it is not known which. "
            "Sending it again with the same ids is safe."
        )

    async def attempt(self, connection: Connection) -> None:
        # An earlier try holds this lock until its transaction is over, one way or the other.
        ((position,),) = await run(connection, _LOCK.format(quote(self._bank, connection)))
        if await self._landed(connection):
            await run(connection, "COMMIT")
            return
        self._in_doubt = None
        change = await self._prepare(position)
        if not change.records and not change.removed:
            await run(connection, "ROLLBACK")
            return
        if change.records and change.records[0].position != position + 1:
            raise DamagedLogError("the bank's head row does not match its events", position)
        self._in_doubt = change
        try:
            await self._commit(connection, change)
        except Failure as failure:
            # A refusal before the COMMIT leaves the transaction failed; one after it does not.
            if connection.info.transaction_status is psycopg.pq.TransactionStatus.INERROR:
                self._in_doubt = None
            else:
                failure.passing = True
            raise

    async def _landed(self, connection: Connection) -> bool:
        if self._in_doubt is None or not self._in_doubt.records:
            return False
        last = self._in_doubt.records[-1]
        return await run(connection, _HASH, self._bank, last.position) == [(last.hash,)]

    async def _commit(self, connection: Connection, change: Change) -> None:
        errors: list[psycopg.Error] = []
        async with exchange(connection):
            try:
                async with connection.pipeline():
                    # Caught inside, or the pipeline would log the text of any error that follows.
                    try:
                        for sql, parameters in self._statements(change):
                            await connection.execute(sql, parameters or None)
                            if len(change.records) > _ROWS_A_STATEMENT:
                                await asyncio.sleep(0)
                    except psycopg.Error as error:
                        errors.append(error)
            except psycopg.Error as error:
                errors.append(error)
            if errors:
                raise errors[0]

    def _statements(self, change: Change) -> Iterator[_Statement]:
        bank = self._bank
        for start in range(0, len(change.records), _ROWS_A_STATEMENT):
            records = change.records[start : start + _ROWS_A_STATEMENT]
            columns = map(list, zip(*map(astuple, records), strict=True))
            yield _INSERT, (records[-1].position, bank, bank, *columns)
        if change.removed:
            yield _REMOVE, (bank, list(change.removed))
        if marks := change.marks(bank):
            yield SET_MARKS, (list(marks), list(marks.values()))
        yield "COMMIT", ()
        # Only now: a transaction that notifies holds a lock on the whole server until it is on
        # disk, which would make all banks' commits wait for each other.
        yield "SELECT pg_notify(%s, %s)", (self._channel, bank)
