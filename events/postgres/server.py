"""Reaching the server: reading its URL, connecting, and saying what went wrong.

The driver's exceptions hold the connection's password, and its messages can quote rows. So none
leaves this package, not even as another error's context.
"""

import asyncio
import os
import re
import socket
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from typing import Any

import psycopg
from psycopg import errors
from psycopg.conninfo import conninfo_to_dict

from dreamfold.events.errors import StoreError

Connection = psycopg.AsyncConnection[tuple[Any, ...]]

LOCK_SECONDS = 60
# Longer than a wait for a lock, so this only ends a wait for a server that has stopped answering.
ANSWER_SECONDS = 90

# Each end notices within about 25 seconds that the other's machine has gone.
_DEFAULTS = {
    "fallback_application_name": "dreamfold",
    "connect_timeout": "10",
    "keepalives_idle": "10",
    "keepalives_interval": "5",
    "keepalives_count": "3",
    "tcp_user_timeout": "25000",
}
_SESSION = f"""
SET tcp_keepalives_idle = 10; SET tcp_keepalives_interval = 5; SET tcp_keepalives_count = 3;
SET tcp_user_timeout = 25000;
SET lock_timeout = '{LOCK_SECONDS}s';
-- A frozen process gives up its bank in the end, but one that only holds leases keeps them.
SET idle_in_transaction_session_timeout = '5min';
SET idle_session_timeout = 0;
SET default_transaction_isolation = 'read committed';
-- Every query goes by key. A plan prepared while the tables were small must still do so later.
SET enable_seqscan = off; SET enable_bitmapscan = off; SET jit = off;
-- An acknowledged write is on disk. Settings that also wait for replicas are kept.
SELECT set_config(name, replace(current_setting(name), 'off', 'on'), false)
FROM (VALUES ('synchronous_commit')) AS setting (name);
"""
_READ_ONLY = "SET default_transaction_read_only = on"

# A bare @ or / in a password would make the rest of it a host or a database, which errors name.
_UNAMBIGUOUS = re.compile(r"postgres(ql)?://([^@/]*@)?[^@?]*(\?.*)?")
# Failures to connect carry no code. Any that is not known to last is tried again.
_LASTING = re.compile("authentication failed|does not exist|no password|pg_hba|invalid|denied")
_REMEDIES: dict[type, str] = {
    errors.InsufficientPrivilege: "Give this role the rights that docs/postgres.md lists.",
    errors.ReadOnlySqlTransaction: "Open the store on the primary server, without read_only.",
    errors.InvalidSchemaName: "Create the schema that the role's search_path names.",
    errors.UndefinedObject: "Check that the server is PostgreSQL 14 or later.",
    errors.DiskFull: "Free some space on the server, and try again.",
    errors.LockNotAvailable: (
        f"Another session has held a lock for {LOCK_SECONDS} seconds. Find it in "
        "pg_stat_activity, resume or end it, and try again."
    ),
}
_PASSING = (errors.DeadlockDetected, errors.SerializationFailure)


class Failure(Exception):
    """One try went wrong. It holds only what is safe to show."""

    def __init__(self, cause: str, remedy: str, *, passing: bool) -> None:
        self.cause = cause
        self.remedy = remedy
        # Whether another try could go better.
        self.passing = passing


@asynccontextmanager
async def guarded(connection: Connection) -> AsyncIterator[None]:
    """Close a connection whose use is cut short, which ends its transaction and its locks."""
    try:
        yield
    except BaseException:
        await connection.close()
        raise


@asynccontextmanager
async def exchange(connection: Connection) -> AsyncIterator[None]:
    """Bound the wait for the server's answer, and turn what goes wrong into a `Failure`."""
    try:
        async with asyncio.timeout(ANSWER_SECONDS):
            yield
    except (psycopg.Error, TimeoutError) as error:
        raise failure_of(error, connection) from None


async def run(connection: Connection, sql: str, *parameters: object) -> list[Any]:
    """One round trip, giving the last statement's rows. Only one statement can take parameters."""
    async with exchange(connection):
        cursor = await connection.execute(sql, parameters or None, binary=bool(parameters))
        while cursor.nextset():
            pass
        return await cursor.fetchall() if cursor.rownumber is not None else []


def failure_of(error: psycopg.Error | TimeoutError, connection: Connection) -> Failure:
    """What a statement's error means. Only its kind is used, never its text."""
    if isinstance(error, TimeoutError) or connection.closed:
        return Failure(
            "The connection to PostgreSQL was lost, or the server stopped answering",
            "Check the server and the network, and try again.",
            passing=True,
        )
    return Failure(
        f"PostgreSQL refused a statement: {type(error).__name__} (SQLSTATE {error.sqlstate})",
        _REMEDIES.get(type(error), "The server's log has the details."),
        passing=isinstance(error, _PASSING),
    )


def _parse(url: str) -> dict[str, Any]:
    with suppress(psycopg.Error, ValueError):
        parameters = conninfo_to_dict(url)
        if _UNAMBIGUOUS.fullmatch(url) and re.fullmatch(r"[\d,]*", str(parameters.get("port", ""))):
            return parameters
    raise StoreError(
        "The store's URL cannot be read, and is not shown because it may hold a password. Write "
        "it as postgresql://USER:SECRET@HOST:PORT/DATABASE with libpq's parameters, and "
        "percent-encode any @, / or % in its parts."
    )


def _locate(parameters: dict[str, Any]) -> dict[str, Any]:
    """Look up the hosts' addresses, as parameters. Blocks.

    The driver would do it on the event loop's executor, whose threads outlive the store.
    """
    hosts, ports = (
        str(parameters.get(name) or os.environ.get(f"PG{name.upper()}", "")).split(",")
        for name in ("host", "port")
    )
    if len(ports) == 1:
        ports *= len(hosts)
    if "hostaddr" in parameters or hosts == [""] or len(ports) != len(hosts):
        return {}
    places: list[tuple[str, str, str]] = []
    for host, port in zip(hosts, ports, strict=True):
        if not host or host.startswith(("/", "@")):
            places.append((host, port, ""))
            continue
        with suppress(OSError, UnicodeError):
            found = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
            places += ((host, port, str(address[0])) for *_, address in found)
    if not places:
        raise OSError(f"no address was found for {', '.join(hosts)}")
    return dict(
        zip(("host", "port", "hostaddr"), map(",".join, zip(*places, strict=True)), strict=True)
    )


class Server:
    """Makes connections that are set up for the log."""

    def __init__(self, url: str, *, read_only: bool) -> None:
        self._parameters: dict[str, Any] = _DEFAULTS | _parse(url) | {"client_encoding": "UTF8"}
        self._session = _SESSION + (_READ_ONLY if read_only else "")
        self._resolver = ThreadPoolExecutor(1, "dreamfold-resolve")
        self._closed = False

    def check_open(self) -> None:
        if self._closed:
            raise StoreError("The store is closed. Open it again to use it.")

    async def connect(self) -> Connection:
        """Try once. Raises `Failure`."""
        self.check_open()
        try:
            loop = asyncio.get_running_loop()
            places = await loop.run_in_executor(self._resolver, _locate, self._parameters)
            connection = await Connection.connect(**self._parameters | places, autocommit=True)
        except (psycopg.Error, OSError) as error:
            raise self._unreachable(error) from None
        async with guarded(connection):
            await run(connection, self._session)
        return connection

    def _unreachable(self, error: Exception) -> Failure:
        reason = str(error).partition("\n")[0].removeprefix("connection failed: ")
        passing = isinstance(error, psycopg.OperationalError | OSError)
        passing = passing and not _LASTING.search(reason)
        for name in ("password", "sslpassword"):
            if secret := self._parameters.get(name):
                reason = reason.replace(secret, "***")
        return Failure(
            f"Cannot connect to PostgreSQL: {' '.join(reason.split())}",
            "Check the URL, and that the server is up and has this database and role.",
            passing=passing,
        )

    async def aclose(self) -> None:
        if not self._closed:
            self._closed = True
            # An abandoned lookup is waited out here, so that joining the thread blocks nothing.
            await asyncio.get_running_loop().run_in_executor(self._resolver, int)
            self._resolver.shutdown()
