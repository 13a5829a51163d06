"""The store's tables: finding them, creating them, and checking their format.

They live in the first schema of the role's `search_path`, so one database can hold many stores.
"""

from hashlib import sha256

from dreamfold.events.chain import FORMAT
from dreamfold.events.errors import NewerFormatError, StoreError
from dreamfold.events.postgres.server import Connection, run

_CREATION_LOCK = 0x44524D46  # "DRMF"

# Sent together, these are one transaction. No key or reference crosses banks.
_TABLES = f"""
CREATE TABLE dreamfold_events (
    bank text COLLATE "C", position bigint, recorded bigint NOT NULL, tag text NOT NULL,
    body bytea NOT NULL, commitment bytea NOT NULL, hash bytea NOT NULL, payload bytea,
    PRIMARY KEY (bank, position)
);
-- Or ANALYZE would copy sample payloads into pg_statistic, where no erasure reaches.
ALTER TABLE dreamfold_events ALTER payload SET STATISTICS 0;
-- The room left in each page lets a head be updated without touching the index.
CREATE TABLE dreamfold_heads (bank text COLLATE "C" PRIMARY KEY, position bigint NOT NULL)
    WITH (fillfactor = 50);
CREATE TABLE dreamfold_marks (name text COLLATE "C" PRIMARY KEY, value bigint NOT NULL);
CREATE TABLE dreamfold_format (version integer PRIMARY KEY);
INSERT INTO dreamfold_format VALUES ({FORMAT});
"""
_FIND = "SELECT relnamespace::regnamespace::text FROM pg_class WHERE oid = to_regclass(%s)"


async def _find(connection: Connection) -> str | None:
    rows = await run(connection, _FIND, "dreamfold_format")
    return str(rows[0][0]) if rows else None


async def prepare(connection: Connection, *, create: bool) -> str:
    """Make sure that there is a store that we can read, and return a name for its scope.

    Locks and notifications belong to the whole database, so theirs start with this name.
    """
    schema = await _find(connection)
    if schema is None and create:
        await run(connection, f"SELECT pg_advisory_lock({_CREATION_LOCK})")
        if await _find(connection) is None:  # Another process may have been quicker.
            await run(connection, _TABLES)
        await run(connection, f"SELECT pg_advisory_unlock({_CREATION_LOCK})")
        schema = await _find(connection)
    if schema is None:
        raise StoreError(
            "There is no Dreamfold store in this database, on this role's search_path. "
            "Check the URL, or write to it first."
        )
    ((version,),) = await run(connection, "SELECT max(version) FROM dreamfold_format")
    if version != FORMAT:
        raise NewerFormatError(f"tables of format {version}")
    return f"dreamfold_{sha256(schema.encode()).hexdigest()[:16]}"
