"""The log in a PostgreSQL database, which any number of machines can share."""

from dreamfold.events.postgres.log import PostgresLog

__all__ = ["PostgresLog"]
