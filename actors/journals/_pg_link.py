"""A store's line to PostgreSQL: one session at a time, replaced when it fails, and the server's clock."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from typing import Any, TypeVar

import psycopg

from .._core.data.errors import JournalError
from ._pg_address import Address
from ._pg_session import Session

T = TypeVar("T")

#: For this long after an outage nobody is taken for dead, so that the living can renew their leases.
TRUCE = 5.0
_RETRY_AFTER = 0.1
# A lock that was not had in time, a deadlock, and a session that was ended as stalled or idle.
_PASSING = ("55P03", "40P01", "25P03", "08", "57P")
_CURES = {
    "25006": "name the primary server, not a standby",
    "42501": "grant the role CREATE on the database, or make it the owner of the schema",
    "53100": "free some disk space on the server",
}
_HOLDERS = (
    "SELECT pid FROM pg_locks WHERE locktype = 'advisory' AND granted AND (classid::int8 << 32 | objid::int8) = ?"
    " AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"
)
_END_EARLIER_SESSION = f"SELECT pg_terminate_backend(pid) FROM ({_HOLDERS}) holders"
# The server's own timeout misses a client that stops in the middle of a batch.
_END_STALLED_WRITER = (
    f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE pid IN ({_HOLDERS})"
    " AND usename = current_user AND wait_event_type = 'Client' AND state_change < now() - ?::interval"
)
_CLOCK = "SELECT date_part('epoch', clock_timestamp()), date_part('epoch', pg_postmaster_start_time())"


class Link:
    """`stall` is how long a client that has stopped may keep the others from writing."""

    def __init__(self, address: Address, me: str, *, timeout: float, stall: float) -> None:
        self._address, self._timeout, self._stall = address, timeout, stall
        self._own_lock = address.lock(me)
        self.turn_lock = address.lock("turn")
        self._session: Session | None = None
        self._offset = time.time() - time.monotonic()
        self._committing = False
        self._blocked = False
        self._failing_since: float | None = None
        self._failed_at = -math.inf
        self._failure = ""
        #: When the server was last found to be back, by its clock: its start, or the latest reconnection.
        self.back_at = 0.0

    def now(self) -> float:
        return time.monotonic() + self._offset

    def read_clock(self) -> float:
        """Move `now` as little as makes it agree with the server's clock. Gives the time of the server's start."""
        self.session.send(_CLOCK, prepare=True)
        sent = time.monotonic()
        [(now, started)] = self.session.finish()[-1]
        self._offset = min(max(self._offset, now - time.monotonic()), now - sent)
        return float(started)

    @property
    def session(self) -> Session:
        return self._session or self._connect()

    def _connect(self) -> Session:
        session = self._session = Session(self._address, self._timeout)
        for setting in self._settings().items():
            session.send("SELECT set_config(?, ?, false)", setting)
        session.send(
            "SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'"
        )
        if self.back_at:
            session.send(_END_EARLIER_SESSION, [self._own_lock])
        # Each session of this store holds this lock to its end. So whoever has it knows that a commit
        # whose reply was lost has by now happened or never will.
        session.send("SELECT pg_advisory_lock(?)", [self._own_lock])
        if self._blocked:
            session.send(_END_STALLED_WRITER, [self.turn_lock, f"{self._stall} s"])
        started = self.read_clock()
        self.back_at = self.now() if self.back_at else started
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
            "jit": "off",
        }

    def commit(self) -> list[list[Any]]:
        """Finish a batch that makes a change which must not be made twice."""
        session, earlier = self.session, self._committing
        self._committing = True
        try:
            return session.finish()
        except psycopg.errors.LockNotAvailable:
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
        self._blocked = code == "55P03"
        lost = not code and not isinstance(error, psycopg.DataError | UnicodeError)
        if not lost and not code.startswith(_PASSING):
            return False
        self._failed_at = time.monotonic()
        self._failing_since = self._failing_since or self._failed_at
        # A server that was never reached is more likely misnamed than away.
        return bool(self.back_at) and not self._committing
