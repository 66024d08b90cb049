"""Reading the tables in PostgreSQL, such that nothing is shown which a failover could take back.

Under synchronous replication a commit stays hidden until a standby has it. But if its session is cancelled or
ended while it waits, or the server restarts, it shows at once although only the primary has it. Whoever read it
might then run a tool whose start the promoted standby knows nothing of.

The server sends its commits to a standby in order, so one that is acknowledged vouches for all before it. A read
that may have seen past the last such position therefore makes a commit of its own, and waits for that.

Nor is anything hidden that this runtime's writer has seen, such as the commit that it lost a race to. A reader has
a session of its own, and where a URL names several hosts, that may have ended up at a standby which lags.
"""

from __future__ import annotations

import secrets
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import psycopg

from .._core.format.rows import EventRow
from ._pg_link import Link
from ._pg_session import Unreplicated
from ._pg_store import PostgresStore, is_worth_preparing
from ._sql import POSTGRES, storable
from ._sql_reader import EVENT, SqlReader

T = TypeVar("T")

#: A query and the look at the last position that goes with it are then of one moment.
SETTINGS = {"default_transaction_isolation": "repeatable read"}

# The length of a large value is known without fetching it.
_PORTION = """
    SELECT * FROM (SELECT *, sum(length(data)) OVER (ROWS UNBOUNDED PRECEDING) - length(data) AS before
    FROM ({}) found) summed WHERE before < ?"""
_EVENTS = "SELECT * FROM events WHERE log = l.number AND seq >= wanted.seq ORDER BY seq LIMIT ?"
# An array is passed through a subquery, which hides its length: or the server would plan each use anew.
_READ = f"""
    SELECT {EVENT.format("e.data")}
    FROM unnest((SELECT ?::text[]), (SELECT ?::bigint[])) wanted (name, seq),
    LATERAL (SELECT name, number, identity FROM logs WHERE name = wanted.name OFFSET 0) l, LATERAL ({{}}) e"""
_READ_WHOLE, _READ_PORTION = _READ.format(_EVENTS), _READ.format(_PORTION.format(_EVENTS))
# The last position, and whether there is a standby to wait for. A session that may not write cannot wait, but
# neither can its runtime start a tool.
_POSITION = """
    SELECT last_position, current_setting('synchronous_standby_names') <> ''
    AND current_setting('transaction_read_only') = 'off' AND has_table_privilege('heartbeats', 'INSERT')
    FROM counter"""
_BEHIND = (
    "a read reached a server that lags behind the primary: add target_session_attrs=read-write to the URL"
)


class PostgresReader(SqlReader):
    """It connects when it is first used."""

    dialect = POSTGRES

    def __init__(self, link: Link, store: PostgresStore) -> None:
        self._link, self._store = link, store

    def open(self) -> None:
        # The store has reached the server by now, so a failure to connect is an outage.
        self._link.is_known = True

    def close(self) -> None:
        self._link.disconnect()

    def attempt(self, operation: Callable[[], T]) -> T:
        return self._link.attempt(operation, patient=True)

    def execute(self, sql: str, values: Sequence[object] = ()) -> list[Any]:
        session, seen = self._link.session, self._store.seen
        session.send(sql, values, prepare=is_worth_preparing(sql, values))
        session.send(_POSITION, prepare=True)
        *_, rows, [(position, has_standby)] = session.finish()
        if position < seen:
            raise psycopg.OperationalError(_BEHIND)
        if has_standby and position > self._store.replicated:
            self._await_the_standby()
            self._store.vouch_for(position)
        return rows

    def _await_the_standby(self) -> None:
        """Commit a change that leaves nothing behind. One that wrote no row would not be waited for."""
        session, name = self._link.session, secrets.token_hex(8)
        session.send("INSERT INTO heartbeats VALUES (?, 0, 0)", [name], prepare=True)
        session.send("DELETE FROM heartbeats WHERE id = ?", [name], prepare=True)
        try:
            session.finish()
        except psycopg.OperationalError as error:
            raise Unreplicated from error

    def portion(self, sql: str, values: Sequence[object], size: int) -> list[Any]:
        return [row[:-1] for row in self.execute(_PORTION.format(sql), [*values, size])]

    def read(
        self, logs: Mapping[str, int], limit: int | None, size: int | None
    ) -> Mapping[str, Sequence[EventRow]]:
        found: dict[str, list[EventRow]] = {name: [] for name in logs}
        values = [list(map(storable, logs)), list(logs.values()), limit]
        rows = (
            self.execute(_READ_WHOLE, values)
            if size is None
            else self.execute(_READ_PORTION, [*values, size])
        )
        for row in rows:
            found[row[0]].append(EventRow._make(row))
        return found
