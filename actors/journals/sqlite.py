"""A journal in a SQLite file, which the processes of one machine may share."""

from __future__ import annotations

import contextlib
import errno
import os
import sqlite3
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

from .._core.data.errors import JournalError
from .._define.journal import Connection, Journal
from . import _sqlite_schema
from ._clock import wall_clock
from ._life_lock import LifeLock
from ._sqlite_file import SQLiteFile
from ._sqlite_locks import RETRY_AFTER, Busy
from ._threaded import BlockingStore, ThreadedConnection

T = TypeVar("T")

_PROBE_INTERVAL = 0.2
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
        return ThreadedConnection.serving(_Store(self.path, self._create, self._busy_timeout, lease))


class _Store(BlockingStore):
    poll_interval = 0.05

    def __init__(self, path: Path, create: bool, busy_timeout: float, lease: float) -> None:
        super().__init__(lease)
        self._shown = str(path)
        self._path = Path(os.path.realpath(path.expanduser()))
        self._create = create
        self._busy_timeout = busy_timeout
        self._clock = wall_clock()
        self._file = SQLiteFile(self._path, self._shown, busy_timeout)
        self._life = LifeLock(self._path, self.id)
        self._data_version = 0
        self._others: list[str] = []
        self._next_probe = 0.0

    def now(self) -> float:
        return self._clock()

    def execute(self, sql: str, values: Sequence[object] = ()) -> list[Any]:
        return self._file.execute(sql, values)

    def writing(self) -> contextlib.AbstractContextManager[None]:
        return self._file.writing()

    def reading(self) -> contextlib.AbstractContextManager[None]:
        return self._file.reading()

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
        self._file.close()

    def poll(self) -> None:
        version = self._file.data_version()
        if version != self._data_version:
            with self.reading():
                self.catch_up()
                self._list_others()
            self._data_version, self.has_news = version, True
        if self._others and time.monotonic() >= self._next_probe:
            self._next_probe = time.monotonic() + _PROBE_INTERVAL
            self._bury_the_dead()

    def _list_others(self) -> None:
        self._others = [
            name for (name,) in self.execute("SELECT id FROM heartbeats WHERE id <> ?", [self.id])
        ]

    def renew(self) -> None:
        self._life.hold()
        super().renew()

    def _bury_the_dead(self) -> None:
        for worker in [one for one in self._others if one.isalnum() and LifeLock(self._path, one).is_dead()]:
            self.bury(worker)
            LifeLock(self._path, worker).drop()
            self._others.remove(worker)
            self.has_news = True
