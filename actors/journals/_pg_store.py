"""Writing to the tables in PostgreSQL.

Appends take turns under one advisory lock, so positions are in the order of commits. Claims take no turn.
The two exclude each other by the rows of `logs`: an append locks those that it judges by, and a claim
skips what is locked.

A connection is alive for as long as it has a row in `heartbeats`. Whoever is about to ask that first deletes the
rows of those that have been silent for too long, as `Heartbeats` tells.
"""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

from .._core.data.errors import JournalError
from .._core.fold.need import Need
from .._core.format.rows import Commit, Fence, Filter, Lease, Outcome
from . import _pg_schema
from ._clock import steady_clock, wall_clock
from ._pg_address import Address
from ._pg_heartbeats import ClockReading, Heartbeats
from ._pg_link import LOCKS, Link
from ._pg_listener import Listener
from ._sql import FORMAT_VERSION, POSTGRES, Sql, storable
from ._sql_store import UPSERT_HEARTBEAT, SqlStore, _Log

T = TypeVar("T")

# An array is passed through a subquery, which hides its length: or the server would plan each use anew.
_HEADS = "SELECT * FROM logs WHERE name = ANY((SELECT ?::text[])::text[]) FOR UPDATE"
# The first time is given only under a mock clock.
_RENEW = f"""
    INSERT INTO heartbeats VALUES (?, coalesce(?, (date_part('epoch', clock_timestamp()) * 1000)::bigint) + ?, ?)
    {UPSERT_HEARTBEAT}"""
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
#: For how many seconds a look at the heartbeats serves claims. No lease is so short.
_LOOK_LASTS = 0.02


def is_worth_preparing(sql: str, values: Sequence[object]) -> bool:
    # The best plan for a join depends on the sizes of its tables.
    return len(values) <= _MAX_PREPARED_VALUES and " JOIN " not in sql


class PostgresStore(SqlStore):
    dialect = POSTGRES

    def __init__(
        self, address: Address, lease: float, *, create: bool, timeout: float, poll_interval: float
    ) -> None:
        super().__init__(lease)
        self.poll_interval = poll_interval
        self._address, self._create, self._timeout = address, create, timeout
        self._stall = min(max(lease / 6, 0.5), 5)
        self._link = Link(address, self.id, timeout=timeout, stall=self._stall)
        local = wall_clock()
        self._mocked = local is not time.time
        self._clock, self._steady_clock = local if self._mocked else self._link.now, steady_clock()
        self._heartbeats = Heartbeats()
        self._listener: Listener | None = None
        self._poked = False
        # The numbers of the sessions in which this connection last renewed its life, and last looked at the others'.
        self._renewed_in = self._looked_in = 0
        self._next_clock_reading = 0.0
        #: The commits through this position are known to be with the synchronous standbys, if there are any.
        self.replicated = 0

    def link_for(self, purpose: str, settings: Mapping[str, str]) -> Link:
        """Another link to the same journal."""
        me = f"{self.id} {purpose}"
        return Link(self._address, me, timeout=self._timeout, stall=self._stall, settings=settings)

    def vouch_for(self, position: int) -> None:
        """Any thread may call this. If two race, the lower position may stay, which only costs a wait."""
        self.replicated = max(self.replicated, position)

    def now(self) -> float:
        return self._clock()

    def execute(self, sql: str, values: Sequence[object] = ()) -> list[Any]:
        """A statement that gives no rows travels with the next that does, or with the commit."""
        session, query = self._link.session, sql.lstrip().startswith("SELECT")
        session.send(sql, values, prepare=is_worth_preparing(sql, values))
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

    def append(self, commits: Sequence[Commit]) -> Sequence[Outcome]:
        appends = (append for commit in commits for append in commit.appends)
        if any(one.fence is Fence.VACANT or (one.fence is Fence.TAKE and one.expected) for one in appends):
            self._bury_the_silent()
        outcomes = super().append(commits)
        # A transaction that wrote nothing has not waited for a standby.
        stored = (one for one, outcome in zip(commits, outcomes, strict=True) if outcome is Outcome.COMMITTED)
        if any(append.events for commit in stored for append in commit.appends):
            self.vouch_for(self.seen)
        return outcomes

    def settle(self) -> None:
        """A failure drops the session, and the next one begins by waiting for the end of that."""
        self._link.session.finish()

    def attempt(self, operation: Callable[[], T]) -> T:
        if operation == self.poll:
            self._poked = False
            return self._link.attempt(operation, patient=False)
        return self._link.attempt(operation, patient=True)

    def open(self) -> None:
        version = _pg_schema.find_format(self._link.session, self._address)
        if version is None and not self._create:
            raise JournalError(
                f"there is no journal at {self._address}: name the database and schema that the runs were started in"
            )
        if version != FORMAT_VERSION:
            with self.writing():
                _pg_schema.prepare(self._link.session, self.execute, self._address, self.now())
        self.seen = self.position()
        self._look()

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
        if self._renewed_in:
            with contextlib.suppress(JournalError):
                self._link.attempt(lambda: self.bury(self.id), patient=False)
        self._link.disconnect()

    def poll(self) -> None:
        if time.monotonic() >= self._next_clock_reading:
            self._look()
            self._next_clock_reading = time.monotonic() + 1
        if self._renewed_in not in (0, self._link.sessions):
            self.heartbeat()
        self.catch_up()
        # A lease that was given up leaves no event, so only a look for work can show it.
        self.has_news = True

    def _look(self) -> None:
        """Read the heartbeats and the server's clock."""
        link, known = self._link, self._heartbeats
        locked = set() if known.last_look else {key for key, _ in self.execute(LOCKS)}
        self._send("SELECT id, expires_at, lease FROM heartbeats WHERE id <> ?", self.id)
        began = self._steady_clock()
        *_, heartbeats, [(server_time, _)] = link.read_clock()
        look = ClockReading(self.now() if self._mocked else server_time, began, self._steady_clock())
        known.note(
            heartbeats, look, [one for one, *_ in heartbeats if locked and self._address.lock(one) in locked]
        )
        if self._looked_in != link.sessions and not self._mocked:
            known.spare_until(link.grace_ends)
        self._looked_in = link.sessions

    def _bury_the_silent(self) -> None:
        last, now = self._heartbeats.last_look, self._steady_clock()
        if (
            last is None
            or now > last.began + _LOOK_LASTS
            or any(at <= now for at, *_ in self._heartbeats.ends())
        ):
            self._look()
            for ends_at, worker, expires_at in self._heartbeats.ends():
                if ends_at <= self._steady_clock():
                    # A heartbeat that has come since the look has changed the row.
                    self._send("DELETE FROM heartbeats WHERE id = ? AND expires_at = ?", worker, expires_at)
                    self._link.session.finish()
                    self._heartbeats.forget(worker)

    def living(self) -> Sql:
        return Sql("true")

    def heard_from(self) -> Sql:
        # The row of a silent connection stays until a worker looks, and there may be no worker left.
        return Sql("expires_at > ?", [round(self.now() * 1000)])

    def next_death(self) -> float | None:
        self._look()
        now = self._steady_clock()
        return min((ends_at - now for ends_at, *_ in self._heartbeats.ends() if ends_at > now), default=None)

    def renew(self) -> None:
        mocked_time = round(self.now() * 1000) if self._mocked else None
        self._send(_RENEW, self.id, mocked_time, self.lease_ms, self.lease_ms)
        self._renewed_in = self._link.sessions

    def heartbeat(self) -> None:
        self.renew()
        self._link.session.finish()

    def _logs(self, names: Iterable[str]) -> dict[str, _Log]:
        wanted = list(map(storable, names))
        if len(wanted) > _MANY_LOGS:
            self._send("SET LOCAL idle_in_transaction_session_timeout = '5min'")
        rows = self.execute(_HEADS, [wanted])
        return {row[1]: _Log(*row) for row in rows}

    def claim(self, where: Filter, need: Need, limit: int) -> Sequence[Lease]:
        self._bury_the_silent()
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
