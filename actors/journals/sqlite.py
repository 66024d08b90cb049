"""A journal in a SQLite file, which the processes of one machine may share.

The tables and statements are those of `_sql_store` and `_sql_reader`, and `_sqlite_file` keeps the file safe. This adds
what SQLite lacks. It cannot tell one process of another's commit, so the file's version is polled. And it cannot tell
that a process has died, so each holds a lock file beside its heartbeat, which the system frees at once if it does.
"""

from __future__ import annotations

import contextlib
import errno
import operator
import os
import sqlite3
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from .._core.data.errors import JournalError
from .._core.format.rows import EventRow
from .._define.journal import Connection, Journal
from . import _sqlite_schema
from ._clock import steady_clock, wall_clock
from ._life_lock import LifeLock
from ._portion import portion
from ._session_thread import Blocking
from ._sql import SQLITE, Sql, storable
from ._sql_reader import EVENT, SqlReader
from ._sql_store import UPSERT_HEARTBEAT, SqlStore
from ._sqlite_file import SQLiteFile
from ._sqlite_locks import RETRY_AFTER, Busy
from ._threaded import ThreadedConnection

T = TypeVar("T")

_PROBE_INTERVAL = 0.2
_READ = (
    f"SELECT {EVENT.format('e.data')} FROM events e JOIN logs l ON l.number = e.log"
    " WHERE l.name = ? AND e.seq >= ? ORDER BY e.seq LIMIT ?"
)
_CURES = {
    "SQLITE_BUSY": "another process holds its write lock",
    "SQLITE_FULL": "free some disk space",
    "SQLITE_READONLY": "make it and its folder writable",
    "SQLITE_CANTOPEN": "check that the path is a file in a folder that exists and is writable",
    "SQLITE_NOTADB": "it is not a journal, so name another path",
    "SQLITE_CORRUPT": "restore it from a backup",
}


def _code(error: sqlite3.Error | OSError) -> str:
    """SQLite's name for the kind of failure, also where it was we who opened or made a file."""
    if isinstance(error, OSError):
        return "SQLITE_FULL" if error.errno == errno.ENOSPC else "SQLITE_CANTOPEN"
    return "_".join(getattr(error, "sqlite_errorname", "").split("_")[:2])


class SQLiteJournal(Journal):
    """A journal in the file `path`, in WAL mode with every commit synced to disk.

    The file must be on a local disk, and have no second hard link. If it does not exist it is made,
    readable by its owner alone, unless `create` is False.
    `busy_timeout` is how long to wait for another process's write lock.
    """

    def __init__(
        self, path: str | os.PathLike[str], *, create: bool = True, busy_timeout: float = 5.0
    ) -> None:
        self.path = Path(path)
        self._create = create
        self._busy_timeout = busy_timeout

    def connect(self, *, lease: float) -> contextlib.AbstractAsyncContextManager[Connection]:
        path, shown, patience = (
            Path(os.path.realpath(self.path.expanduser())),
            str(self.path),
            self._busy_timeout,
        )
        store = _Store(path, shown, patience, self._create, lease)
        return ThreadedConnection(
            store, _Reader(path, shown, patience), _Reader(path, shown, patience)
        ).serving()


class _Session(Blocking):
    dialect = SQLITE

    def __init__(self, path: Path, shown: str, busy_timeout: float) -> None:
        self._path, self._shown, self._busy_timeout = path, shown, busy_timeout
        self._file = SQLiteFile(path, shown, busy_timeout)

    def execute(self, sql: str, values: Sequence[object] = ()) -> list[Any]:
        return self._file.execute(sql, values)

    def close(self) -> None:
        self._file.close()

    def attempt(self, operation: Callable[[], T]) -> T:
        # SQLite's own wait backs off to 100 ms, which would let one busy process starve the others.
        give_up = time.monotonic() + self._busy_timeout
        while True:
            try:
                return operation()
            except Busy as error:
                if time.monotonic() >= give_up:
                    locked = f"the journal {self._shown} is locked: {_CURES['SQLITE_BUSY']}"
                    raise JournalError(str(error) or locked) from error
            except (sqlite3.Error, OSError) as error:
                code = _code(error)
                if code != "SQLITE_BUSY" or time.monotonic() >= give_up:
                    cure = f": {_CURES[code]}" if code in _CURES else ""
                    raise JournalError(f"the journal {self._shown} failed ({error}){cure}") from error
            time.sleep(RETRY_AFTER)


class _Reader(_Session, SqlReader):
    def open(self) -> None:
        # The store has checked the file by now.
        self._file.open(lambda db: None)

    def portion(self, sql: str, values: Sequence[object], size: int) -> list[Any]:
        with self._file.reading():
            return self._portion(sql, values, size)

    def _portion(self, sql: str, values: Sequence[object], size: int | None) -> list[Any]:
        with self._file.stepping(sql, values) as rows:
            column = [name for name, *_ in rows.description].index("data")
            return portion(rows, size, operator.itemgetter(column))

    def read(
        self, logs: Mapping[str, int], limit: int | None, size: int | None
    ) -> Mapping[str, Sequence[EventRow]]:
        most = -1 if limit is None else limit
        with self._file.reading():
            return {
                name: list(map(EventRow._make, self._portion(_READ, [storable(name), seq, most], size)))
                for name, seq in logs.items()
            }


class _Store(_Session, SqlStore):
    """All of a file's users are on one machine, so heartbeats go by that machine's steady clock."""

    poll_interval = 0.05

    def __init__(self, path: Path, shown: str, busy_timeout: float, create: bool, lease: float) -> None:
        _Session.__init__(self, path, shown, busy_timeout)
        SqlStore.__init__(self, lease)
        self._create = create
        self._clock, self._steady_clock = wall_clock(), steady_clock()
        self._life = LifeLock(path, self.id)
        self._data_version = 0
        #: When the life of each other connection ends, as it was when this one last looked.
        self._others: dict[str, int] = {}
        self._polled_at = self._steady_ms()
        self._next_probe = 0.0

    def now(self) -> float:
        return self._clock()

    def _steady_ms(self) -> int:
        return round(self._steady_clock() * 1000)

    def writing(self) -> contextlib.AbstractContextManager[None]:
        return self._file.writing()

    def scrub(self, start: int) -> int | None:
        # Waiting here for someone's long read, as `attempt` would, would hold up this runtime's commits.
        with contextlib.suppress(Busy):
            return self._file.scrub(start)
        time.sleep(RETRY_AFTER)
        return start

    def settle(self) -> None:
        """A transaction is over once the operation that began it has failed."""

    def open(self) -> None:
        if not self._create and not self._path.exists():
            raise JournalError(
                f"there is no journal at {self._shown}: name the file that the runs were started in"
            )
        self._file.open(lambda db: _sqlite_schema.prepare(db, self._path, self._shown, create=self._create))
        self._data_version = self._file.data_version()
        self.seen = self.position()
        self._list_others()
        with contextlib.suppress(sqlite3.OperationalError, Busy):
            self._bury_the_dead()

    def close(self) -> None:
        if self._life.held:
            with contextlib.suppress(sqlite3.Error, OSError, Busy):
                self.bury(self.id)
            self._life.drop()
        super().close()

    def poll(self) -> None:
        version = self._file.data_version()
        if version != self._data_version:
            with self._file.reading():
                self.catch_up()
                self._list_others()
            self._data_version, self.has_news = version, True
        # A death is news too, since a caller who waits for `next_at` is late if the wall clock steps back.
        since, self._polled_at = self._polled_at, self._steady_ms()
        if any(since < expires_at <= self._polled_at for expires_at in self._others.values()):
            self.has_news = True
        if self._others and time.monotonic() >= self._next_probe:
            self._next_probe = time.monotonic() + _PROBE_INTERVAL
            self._bury_the_dead()

    def _list_others(self) -> None:
        self._others = dict(self.execute("SELECT id, expires_at FROM heartbeats WHERE id <> ?", [self.id]))

    def renew(self) -> None:
        self._life.hold()
        row = (self.id, self._steady_ms() + self.lease_ms, self.lease_ms)
        self._insert("heartbeats", [row], UPSERT_HEARTBEAT)

    def living(self) -> Sql:
        # A heartbeat from well ahead in time was made before the machine, and so its clock, was started again.
        now = self._steady_ms()
        return Sql("expires_at > ? AND expires_at - lease < ?", [now, now + 1000])

    def next_death(self) -> float | None:
        living = self.living()
        sql = f"SELECT min(expires_at) FROM heartbeats WHERE id <> ? AND {living.text}"
        [(expires_at,)] = self.execute(sql, [self.id, *living.values])
        return None if expires_at is None else max(expires_at - self._steady_ms(), 0) / 1000

    def _bury_the_dead(self) -> None:
        for worker in [one for one in self._others if one.isalnum() and LifeLock(self._path, one).is_dead()]:
            self.bury(worker)
            LifeLock(self._path, worker).drop()
            del self._others[worker]
            self.has_news = True
