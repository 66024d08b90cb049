"""The shared tables in PostgreSQL.

Appends take turns under one advisory lock, so positions are in the order of commits. Claims take no turn.
The two exclude each other by the rows of `logs`: an append locks those that it judges by, and a claim
skips what is locked.
"""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

from .._core.data.errors import JournalError
from .._core.fold.need import Need
from .._core.format.rows import EventRow, Filter, Lease
from . import _pg_schema
from ._clock import wall_clock
from ._pg_address import Address
from ._pg_link import TRUCE, Link
from ._pg_listener import Listener
from ._portion import portion
from ._sql import FORMAT_VERSION, _Log, _storable
from ._threaded import BlockingStore

T = TypeVar("T")

# An array is passed through a subquery, which hides its length: or the server would plan each use anew.
_HEADS = "SELECT * FROM logs WHERE name = ANY((SELECT ?::text[])::text[]) FOR UPDATE"
_READ = """
    SELECT l.name, e.seq, e.kind, e.data, e.commit_id, e.position, l.identity
    FROM unnest((SELECT ?::text[]), (SELECT ?::bigint[])) wanted (name, seq),
    LATERAL (SELECT name, number, identity FROM logs WHERE name = wanted.name OFFSET 0) l,
    LATERAL (SELECT * FROM events WHERE log = l.number AND seq >= wanted.seq ORDER BY seq LIMIT ?) e"""
# `free` has a row as it is once locked, and `l` as it was when the workers were looked at. Their tokens
# differ if it was claimed in between, by a worker that this statement may wrongly take for dead.
_CLAIM = """
    WITH free AS MATERIALIZED ({} FOR UPDATE OF l SKIP LOCKED)
    UPDATE logs l SET owner = ?, token = l.token + 1 FROM free WHERE l.number = free.number AND l.token = free.token
    RETURNING l.number, l.name, l.token, free.owner IS NOT NULL"""
# A longer statement is seldom seen twice.
_MAX_PREPARED_VALUES = 100
# Making the rows of so many, as in an import, can take long enough to look like a stall.
_MANY_LOGS = 10_000


class PostgresStore(BlockingStore):
    def __init__(
        self, address: Address, lease: float, *, create: bool, timeout: float, poll_interval: float
    ) -> None:
        super().__init__(lease)
        self.poll_interval = poll_interval
        self._address, self._create, self._timeout = address, create, timeout
        self._link = Link(address, self.id, timeout=timeout, stall=min(max(lease / 6, 0.5), 5))
        local = wall_clock()
        self._mocked = local is not time.time
        self._clock = local if self._mocked else self._link.now
        self._listener: Listener | None = None
        self._poked = False
        self._has_lived = False
        self._renewed_since = 0.0
        self._harmless_start = 0.0
        self._next_clock_reading = 0.0

    def now(self) -> float:
        return self._clock()

    def execute(self, sql: str, values: Sequence[object] = ()) -> list[Any]:
        """A statement that gives no rows travels with the next that does, or with the commit."""
        session, query = self._link.session, sql.startswith("SELECT")
        # The best plan for a join depends on the values.
        session.send(sql, values, prepare=len(values) <= _MAX_PREPARED_VALUES and " JOIN " not in sql)
        return session.finish()[-1] if query else []

    def _send(self, sql: str, *values: object) -> None:
        self._link.session.send(sql, values, prepare=True)

    def _take_turn(self) -> None:
        self._send("SELECT pg_advisory_xact_lock(?)", self._link.turn_lock)

    @contextlib.contextmanager
    def writing(self) -> Iterator[None]:
        # A failure drops the session, which is the rollback.
        self._send("BEGIN")
        self._take_turn()
        yield
        self._send("SELECT pg_notify(?, ?)", self._address.schema, self.id)
        self._send("COMMIT")
        self._link.commit()

    @contextlib.contextmanager
    def reading(self) -> Iterator[None]:
        self._send("BEGIN ISOLATION LEVEL REPEATABLE READ")
        yield
        self._send("COMMIT")
        self._link.session.finish()

    def attempt(self, operation: Callable[[], T]) -> T:
        if operation == self.poll:
            self._poked = False
            return self._link.attempt(operation, patient=False)
        return self._link.attempt(operation, patient=True)

    def open(self) -> None:
        with self.reading():
            version = _pg_schema.find_format(self._link.session, self._address)
        if version is None and not self._create:
            raise JournalError(
                f"there is no journal at {self._address}: name the database and schema that the runs were started in"
            )
        if version != FORMAT_VERSION:
            with self.writing():
                _pg_schema.prepare(self._link.session, self._address, self.now())
        [(self.seen, anyone)] = self.execute(
            "SELECT last_position, EXISTS (SELECT FROM heartbeats) FROM counter"
        )
        if not anyone:
            self._harmless_start = self._link.back_at

    def listen(self, poke: Callable[[], None]) -> None:
        """Have `poke` called when there is news, unless the poll for an earlier call is yet to begin."""

        def wake() -> None:
            if not self._poked:
                self._poked = True
                poke()

        self._listener = Listener(self._address, self._timeout, self.id, wake)

    def close(self) -> None:
        if self._listener is not None:
            self._listener.stop()
        if self._has_lived:
            with contextlib.suppress(JournalError):
                self._link.attempt(lambda: self.bury(self.id), patient=False)
        self._link.disconnect()

    def poll(self) -> None:
        if time.monotonic() >= self._next_clock_reading:
            self._link.read_clock()
            self._next_clock_reading = time.monotonic() + 1
        if self._has_lived and self._renewed_since != self._link.back_at:
            self.heartbeat()
        self.catch_up()
        # A lease that was given up leaves no event, so only a look for work can show it.
        self.has_news = True

    def expired_by(self) -> int:
        back_at = self._link.back_at
        truce = not self._mocked and back_at != self._harmless_start and self.now() < back_at + TRUCE
        return 0 if truce else super().expired_by()

    def renew(self) -> None:
        super().renew()
        self._has_lived, self._renewed_since = True, self._link.back_at

    def heartbeat(self) -> None:
        self.renew()
        self._link.session.finish()

    def _logs(self, names: Iterable[str]) -> dict[str, _Log]:
        wanted = list(map(_storable, names))
        if len(wanted) > _MANY_LOGS:
            self._send("SET LOCAL idle_in_transaction_session_timeout = '5min'")
        rows = self.execute(_HEADS, [wanted])
        return {row[1]: _Log(*row) for row in rows}

    def read(
        self, logs: Mapping[str, int], limit: int | None, size: int | None
    ) -> Mapping[str, Sequence[EventRow]]:
        found: dict[str, list[EventRow]] = {name: [] for name in logs}
        self._send(_READ, list(map(_storable, logs)), list(logs.values()), limit)
        for row in self._link.session.finish()[-1]:
            found[row[0]].append(EventRow._make(row))
        return {name: portion(rows, size, lambda row: row.data) for name, rows in found.items()}

    def claim(self, where: Filter, need: Need, limit: int) -> Sequence[Lease]:
        # Looking first keeps an idle worker from writing.
        self._send_claimable("{}", where, need, 1)
        if not self._link.session.finish()[-1]:
            return []
        leases, skipped = self._claim(where, need, limit)
        if skipped and len(leases) < limit:
            # They may be locked by an append that stores nothing, so wait for it to end.
            self._take_turn()
            leases += self._claim(where, need, limit - len(leases))[0]
        return leases

    def _send_claimable(self, around: str, where: Filter, need: Need, limit: int, *more: object) -> None:
        sql, values = self.claimable_query(where, need, limit)
        self._link.session.send(around.format(sql), [*values, *more], prepare=where.run_ids is None)

    def _claim(self, where: Filter, need: Need, limit: int) -> tuple[list[Lease], bool]:
        """In one round trip, so that a process that is paused keeps no row locked. Tells if any run is left."""
        self._send_claimable(_CLAIM, where, need, limit, self.id)
        self.renew()
        self._send_claimable("{}", where, need, 1)
        *_, rows, left = self._link.commit()
        return [Lease(*row[1:]) for row in sorted(rows)], bool(left)

    def release(self, keep: Collection[str]) -> None:
        with self.writing():
            self._send("UPDATE logs SET owner = NULL WHERE owner = ? AND name <> ALL(?)", self.id, list(keep))
