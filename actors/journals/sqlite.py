"""A journal in a SQLite file, which the processes of one machine may share."""

from __future__ import annotations

import contextlib
import os
import sqlite3
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

from .._core.errors import JournalError
from .._define.journal import Connection, Journal
from ._clock import wall_clock
from ._life_lock import LifeLock
from ._sql import FORMAT_VERSION, TABLES
from ._threaded import BlockingStore, ThreadedConnection

T = TypeVar("T")

#: "Actr", in the file's header.
APPLICATION_ID = 0x41637472
_PROBE_INTERVAL = 0.2
_CURES = {
    "SQLITE_BUSY": "another process holds its write lock",
    "SQLITE_FULL": "free some disk space",
    "SQLITE_READONLY": "make it and its folder writable",
    "SQLITE_CANTOPEN": "check that the path is a file in a folder that exists and is writable",
    "SQLITE_NOTADB": "it is not a journal, so name another path",
    "SQLITE_CORRUPT": "restore it from a backup",
}


class SQLiteJournal(Journal):
    """A journal in the file `path`, in WAL mode with every commit synced to disk.

    The file must be on a local disk. It is made if it does not exist, unless `create` is False.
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
        self._db: sqlite3.Connection | None = None
        self._life = LifeLock(self._path, self.id)
        self._data_version = 0
        self._others: list[str] = []
        self._next_probe = 0.0

    def now(self) -> float:
        return self._clock()

    def execute(self, sql: str, values: Sequence[object] = ()) -> list[Any]:
        assert self._db is not None
        return self._db.execute(sql, values).fetchall()

    def writing(self) -> contextlib.AbstractContextManager[None]:
        return self._transaction("BEGIN IMMEDIATE")

    def reading(self) -> contextlib.AbstractContextManager[None]:
        return self._transaction("BEGIN")

    @contextlib.contextmanager
    def _transaction(self, begin: str) -> Iterator[None]:
        assert self._db is not None
        self.execute(begin)
        try:
            yield
            self.execute("COMMIT")
        finally:
            if self._db.in_transaction:
                self.execute("ROLLBACK")

    def attempt(self, operation: Callable[[], T]) -> T:
        # SQLite's own wait backs off to 100 ms, which would let one busy process starve the others.
        give_up = time.monotonic() + self._busy_timeout
        while True:
            try:
                return operation()
            except (sqlite3.Error, OSError) as error:
                code = "_".join(getattr(error, "sqlite_errorname", "").split("_")[:2])
                if code != "SQLITE_BUSY" or time.monotonic() >= give_up:
                    cure = f": {_CURES[code]}" if code in _CURES else ""
                    raise JournalError(f"the journal {self._shown} failed ({error}){cure}") from error
            time.sleep(0.001)

    def open(self) -> None:
        if not self._create and not self._path.exists():
            raise JournalError(
                f"there is no journal at {self._shown}: name the file that the runs were started in"
            )
        if self._db is None:
            self._db = sqlite3.connect(self._path, timeout=0.002, isolation_level=None, cached_statements=256)
        with self.reading():
            empty = self._check_format()
        if empty and not self._create:
            raise JournalError(
                f"{self._shown} is empty, not a journal: name the file that the runs were started in"
            )
        self.execute("PRAGMA journal_mode = WAL")
        self.execute("PRAGMA synchronous = FULL")
        if empty:
            with self.writing():
                if self._check_format():
                    self._make_tables()
        self._data_version = self.execute("PRAGMA data_version")[0][0]
        self.seen = self.position()
        self._list_others()
        with contextlib.suppress(sqlite3.OperationalError):
            self._bury_the_dead()

    def _check_format(self) -> bool:
        """Whether the file is still empty. It is not written to before it is known to be ours."""
        [(application,)] = self.execute("PRAGMA application_id")
        [(version,)] = self.execute("PRAGMA user_version")
        blank = application == 0 and version == 0 and not self.execute("SELECT 1 FROM sqlite_master LIMIT 1")
        # SQLite takes any file of one byte for an empty database.
        if blank and self._path.stat().st_size != 1:
            return True
        if application != APPLICATION_ID:
            raise JournalError(f"{self._shown} is not a journal: name another path")
        if version != FORMAT_VERSION:
            raise JournalError(
                f"the journal {self._shown} has format {version}, and this release reads format "
                f"{FORMAT_VERSION}: upgrade trio-actors"
            )
        return False

    def _make_tables(self) -> None:
        for statement in TABLES:
            self.execute(statement.format(int="INTEGER", text="TEXT", blob="BLOB"))
        self.execute(f"PRAGMA application_id = {APPLICATION_ID}")
        self.execute(f"PRAGMA user_version = {FORMAT_VERSION}")

    def close(self) -> None:
        if self._life.held:
            with contextlib.suppress(sqlite3.Error):
                self.bury(self.id)
            self._life.drop()
        if self._db is not None:
            self._db.close()

    def poll(self) -> None:
        [(version,)] = self.execute("PRAGMA data_version")
        if version != self._data_version:
            with self.reading():
                self.catch_up()
                self._list_others()
            self._data_version, self.has_news = version, True
        if self._others and time.monotonic() >= self._next_probe:
            self._next_probe = time.monotonic() + _PROBE_INTERVAL
            self._bury_the_dead()

    def _list_others(self) -> None:
        self._others = [name for (name,) in self.execute("SELECT id FROM workers WHERE id <> ?", [self.id])]

    def renew(self) -> None:
        self._life.hold()
        super().renew()

    def _bury_the_dead(self) -> None:
        for worker in [one for one in self._others if one.isalnum() and LifeLock(self._path, one).is_dead()]:
            self.bury(worker)
            LifeLock(self._path, worker).drop()
            self._others.remove(worker)
            self.has_news = True
