"""A journal in PostgreSQL, which many machines may share."""

from __future__ import annotations

import contextlib
from collections.abc import AsyncIterator

from .._core.data.errors import JournalError
from .._core.data.limits import check_number
from .._define.journal import Connection, Journal
from ._pg_connection import PostgresConnection

# The server and the system refuse an infinite wait.
_DAY = 86_400.0


class PostgresJournal(Journal):
    """A journal in one schema of a PostgreSQL database. Each runtime opens up to four sessions with the server.

    Args:
        url: `postgresql://user:password@host:port/database`, with any of libpq's options and `schema=`.
        schema: Overrides the URL's. The default is `actors`.
        create: Whether to make the schema and its tables if they do not exist.
        timeout: How long the server may be silent, and how long into an outage operations wait for its end.
        poll_interval: How often to look for work although no notification came.
    """

    def __init__(
        self,
        url: str,
        *,
        schema: str | None = None,
        create: bool = True,
        timeout: float = 20.0,
        poll_interval: float = 2.0,
    ) -> None:
        try:
            import psycopg  # noqa: F401
        except ImportError:
            raise JournalError("psycopg is not installed: pip install 'trio-actors[postgres]'") from None
        from ._pg_address import parse

        check_number("timeout", timeout, least=0.01)
        check_number("poll_interval", poll_interval, least=0.01)
        self._address = parse(url, schema)
        self._create = create
        self._timeout = min(timeout, _DAY)
        self._poll_interval = min(poll_interval, _DAY)

    def __repr__(self) -> str:
        return f"PostgresJournal({str(self._address)!r})"

    @contextlib.asynccontextmanager
    async def connect(self, *, lease: float) -> AsyncIterator[Connection]:
        from ._pg_reader import SETTINGS, PostgresReader
        from ._pg_store import PostgresStore

        store = PostgresStore(
            self._address,
            lease,
            create=self._create,
            timeout=self._timeout,
            poll_interval=self._poll_interval,
        )
        logs, lists = (PostgresReader(store.link_for(name, SETTINGS), store) for name in ("logs", "lists"))
        async with PostgresConnection(store, logs, lists).serving() as connection:
            store.listen(connection.poke)
            yield connection
