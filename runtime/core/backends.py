"""Choosing the log's backend from where the caller says the store is."""

import os
from pathlib import Path

from dreamfold.errors import ConfigError, InputError
from dreamfold.events.folder import INDEXES
from dreamfold.events.log import Log
from dreamfold.events.sqlite import SqliteLog

Location = str | os.PathLike[str]


def on_postgres(location: Location) -> bool:
    return isinstance(location, str) and location.startswith(("postgresql://", "postgres://"))


async def open_log(location: Location, *, read_only: bool, create: bool = True) -> Log:
    if not (create or read_only):
        await (await open_log(location, read_only=True)).aclose()  # Raises if there is none.
    if on_postgres(location):
        try:
            from dreamfold.events.postgres import PostgresLog
        except ImportError as error:
            raise ConfigError(
                "A PostgreSQL store needs psycopg. Install Dreamfold with its `postgres` extra."
            ) from error
        return await PostgresLog.open(str(location), read_only=read_only)
    if not isinstance(location, str | os.PathLike) or not location or "://" in str(location):
        raise InputError("A store is a folder's path or a postgresql:// URL. Pass one of those.")
    return await SqliteLog.open(Path(location), read_only=read_only)


def index_folder(location: Location, configured: str, store_key: str) -> Path:
    """Where this machine keeps the store's indexes."""
    if configured:
        folder = Path(configured) / store_key
    elif on_postgres(location):
        from platformdirs import user_cache_path

        folder = user_cache_path("dreamfold") / store_key
    else:
        folder = Path(location) / INDEXES
    return folder.expanduser().absolute()
