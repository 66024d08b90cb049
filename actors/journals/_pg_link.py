"""A link to PostgreSQL: one session at a time, replaced when it fails, and the server's clock.

A session can be lost at any point. An operation that fails is tried again on a new one, unless it may have committed.
Each session of a link holds the same advisory lock, so once the new one has that, the old one's commit has happened or
never will, and a read can tell which. Machines' clocks differ, so every time that is stored comes from the server's.
"""

from __future__ import annotations

import functools
import math
import time
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import psycopg

from .._core.data.errors import JournalError
from . import _pg_pool
from ._pg_address import Address
from ._pg_session import ServerError, Session

T = TypeVar("T")

#: For this long after an outage nobody is taken for dead, so that the living can renew their leases.
OUTAGE_GRACE = 5.0
_RETRY_AFTER = 0.1
_LOCK_NOT_HAD = "55P03"
# A lock that was not had in time, a deadlock, and a session that was ended as stalled or idle.
_TRANSIENT = (_LOCK_NOT_HAD, "40P01", "25P03", "08", "57P")
_CURES = {
    "25006": "name the primary server, not a standby",
    "42501": "grant the role CREATE on the database, or make it the owner of the schema",
    "53100": "free some disk space on the server",
    # A prepared statement is missing from the session, or is there already.
    "26000": _pg_pool.CURE,
    "42P05": _pg_pool.CURE,
}
#: Each advisory lock's key, and the server process that holds it.
LOCKS = (
    "SELECT classid::int8 << 32 | objid::int8 AS key, pid FROM pg_locks WHERE locktype = 'advisory' AND granted"
    " AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"
)
_HOLDERS = f"SELECT pid FROM ({LOCKS}) locks WHERE key = ?"
_END_EARLIER_SESSION = f"SELECT pg_terminate_backend(pid) FROM ({_HOLDERS}) holders"
# The server's own timeout misses a client that stops in the middle of a batch.
_END_STALLED_WRITER = (
    f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE pid IN ({_HOLDERS})"
    " AND usename = current_user AND wait_event_type = 'Client' AND state_change < now() - ?::interval"
)
_CLOCK = "SELECT date_part('epoch', clock_timestamp()), date_part('epoch', pg_postmaster_start_time())"


class Link:
    """`me` is its name. `stall` is how long a client that has stopped may keep the others from writing."""

    def __init__(
        self, address: Address, me: str, *, timeout: float, stall: float, settings: Mapping[str, str] = {}
    ) -> None:
        self._address, self._timeout, self._stall, self._own_settings = address, timeout, stall, settings
        self._own_lock = address.lock(me)
        self.turn_lock = address.lock("turn")
        self._session: Session | None = None
        self._offset = time.time() - time.monotonic()
        self._committing = False
        self._blocked = False
        self._failing_since: float | None = None
        self._failed_at = -math.inf
        self._failure = ""
        #: Whether the server was ever reached. If not, it is more likely misnamed than away.
        self.is_known = False
        #: How many sessions there have been.
        self.sessions = 0
        #: When the grace that follows the server's start, or the latest reconnection, ends by `time.monotonic`.
        self.grace_ends = -math.inf

    def now(self) -> float:
        return time.monotonic() + self._offset

    def read_clock(self) -> list[list[Any]]:
        """Finish a batch, and move `now` as little as makes it agree with the server's clock.

        The last result is that clock's time, and the time of the server's start.
        """
        self.session.send(_CLOCK, prepare=True)
        sent = time.monotonic()
        results = self.session.finish()
        [(now, _)] = results[-1]
        self._offset = min(max(self._offset, now - time.monotonic()), now - sent)
        return results

    @property
    def session(self) -> Session:
        return self._session or self._connect()

    def _connect(self) -> Session:
        connect = functools.partial(Session, self._address, self._timeout)
        session = self._session = connect()
        if not self.is_known and _pg_pool.shares_its_sessions(session, connect):
            raise JournalError(f"the journal {self._address} cannot be used, as {_pg_pool.CURE}")
        for setting in self._settings().items():
            session.send("SELECT set_config(?, ?, false)", setting)
        session.send(
            "SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'"
        )
        if self.is_known:
            session.send(_END_EARLIER_SESSION, [self._own_lock])
        # Each session of this link holds this lock to its end. So whoever has it knows that a commit
        # whose reply was lost has by now happened or never will.
        session.send("SELECT pg_advisory_lock(?)", [self._own_lock])
        if self._blocked:
            session.send(_END_STALLED_WRITER, [self.turn_lock, f"{self._stall} s"])
        [(now, started)] = self.read_clock()[-1]
        self.grace_ends = time.monotonic() + OUTAGE_GRACE - (0 if self.sessions else max(now - started, 0))
        self.is_known, self.sessions = True, self.sessions + 1
        return session

    def _settings(self) -> dict[str, str]:
        stall = str(round(self._stall * 1000))
        return {
            "search_path": f'"{self._address.schema}"',
            "default_transaction_isolation": "read committed",
            "idle_in_transaction_session_timeout": stall,
            "lock_timeout": stall,
            "statement_timeout": str(math.ceil(self._timeout * 1000)),
            "tcp_keepalives_idle": "15",
            "tcp_keepalives_interval": "5",
            "tcp_keepalives_count": "3",
            # Every query is served by an index, but a plan that is made while the tables are small would not be.
            "enable_seqscan": "off",
            "enable_hashjoin": "off",
            "enable_mergejoin": "off",
            # Each list has an index in its order, which the planner would pass over where it expects few rows.
            "enable_sort": "off",
            "enable_bitmapscan": "off",
            "jit": "off",
            # A warning is the only sign of a commit that has not been replicated.
            "client_min_messages": "warning",
            **self._own_settings,
        }

    def commit(self) -> list[list[Any]]:
        """Finish a batch that makes a change which must not be made twice."""
        session, earlier = self.session, self._committing
        self._committing = True
        try:
            return session.finish()
        except ServerError as error:
            if error.sqlstate == _LOCK_NOT_HAD:
                self._committing = earlier
            raise

    def disconnect(self) -> None:
        if self._session is not None:
            self._session.close()
            self._session = None

    def attempt(self, operation: Callable[[], T], *, patient: bool) -> T:
        """Run an operation. If `patient`, try again until the journal has been failing for `timeout`."""
        if self._out_of_patience() and time.monotonic() < self._failed_at + _RETRY_AFTER:
            # Or each of the operations that have queued up would wait for the server in its turn.
            raise JournalError(self._failure)
        while True:
            self._committing = False
            try:
                value = operation()
            except (psycopg.Error, OSError, UnicodeError) as error:
                repeatable = self._note(error)
            except BaseException:
                self.disconnect()
                raise
            else:
                self._failing_since, self._blocked = None, False
                return value
            if not (repeatable and patient) or self._out_of_patience():
                # The driver's exception is left behind, as it refers to the connection and so to the password.
                raise JournalError(self._failure)
            time.sleep(_RETRY_AFTER)

    def _out_of_patience(self) -> bool:
        return self._failing_since is not None and time.monotonic() >= self._failing_since + self._timeout

    def _note(self, error: Exception) -> bool:
        """Drop the session, and tell whether the operation may be tried again."""
        self.disconnect()
        code = getattr(error, "sqlstate", None) or ""
        said = " ".join(str(error).split("\n")[0].split())
        self._failure = f"the journal {self._address} failed ({said})"
        if code in _CURES:
            self._failure += f": {_CURES[code]}"
        self._blocked = code == _LOCK_NOT_HAD
        lost = not code and not isinstance(error, psycopg.DataError | UnicodeError)
        if not lost and not code.startswith(_TRANSIENT):
            return False
        self._failed_at = time.monotonic()
        self._failing_since = self._failing_since or self._failed_at
        return self.is_known and not self._committing
