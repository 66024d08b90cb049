"""One connection to a SQLite file, used so that a commit which it acknowledged is never lost.

SQLite's defaults fall short of that in four ways, and this module knows nothing of the journal but their cures:

- Its locks vanish when the process reads the file by other means. Each use of the file holds `Locks` too.
- Most versions before 3.51.3 can corrupt a database if one connection starts a checkpoint just as another
  starts the write-ahead log (WAL) again. So automatic checkpoints are off, and ours keep all writers out.
- Each hard link to a database gets a WAL of its own, so a file that has two is refused.
- On macOS a sync does not reach the disk unless `fullfsync` is set.
"""

from __future__ import annotations

import contextlib
import os
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from .._core.data.errors import JournalError
from ._sqlite_locks import Busy, Locks
from ._sqlite_scrub import clear_gaps

#: A WAL that has grown past this many bytes is checkpointed before the next write that finds no read under way.
WAL_LIMIT = 4 << 20
#: Reads that overlap for good would let it grow without end. So at this size, and whenever it has doubled since, a
#: write waits up to `_READERS_PATIENCE` seconds for the reads that have begun.
WAL_CEILING = 32 << 20
_READERS_PATIENCE = 0.25
_SETTINGS = ("synchronous = FULL", "fullfsync = ON", "wal_autocheckpoint = 0", "secure_delete = ON")
# Each size of a group of commits has statements of its own, which take about 100 KB each once they are prepared.
_CACHED_STATEMENTS = 48
#: The bytes of the file that are scrubbed in one turn, for which all other writers wait.
_SCRUBBED_AT_ONCE = 16 << 20


@contextlib.contextmanager
def transaction(db: sqlite3.Connection, begin: str) -> Iterator[None]:
    """Roll back whatever the block has not committed."""
    db.execute(begin)
    try:
        yield
    finally:
        if db.in_transaction:
            db.execute("ROLLBACK")


class SQLiteFile:
    """Raises `sqlite3.Error`, `OSError` or `Busy`.

    `shown` is the path as the user wrote it, and `patience` is how many seconds to wait for another connection
    to finish opening or closing.
    """

    def __init__(self, path: Path, shown: str, patience: float) -> None:
        self._path, self._shown, self._patience = path, shown, patience
        self._wal = f"{path}-wal"
        self._locks = Locks(path)
        self._db: sqlite3.Connection | None = None
        self._wal_size = 0
        self._checkpoint_past, self._wait_past = WAL_LIMIT, WAL_CEILING

    def open(self, prepare: Callable[[sqlite3.Connection], None]) -> None:
        """Connect, unless that is done. `prepare` checks the file and leaves it in WAL mode, or raises."""
        if self._db is not None:
            return
        with contextlib.suppress(FileExistsError):
            # SQLite gives the WAL and its index the permissions of the database.
            self._path.touch(0o600, exist_ok=False)
        if self._path.is_file() and (links := self._path.stat().st_nlink) > 1:
            raise JournalError(
                f"the journal {self._shown} has {links} hard links, and commits made under one name would be "
                "lost under another: remove the other links, or make them symbolic"
            )
        with self._locks.at_the_door(self._patience), self._first_connection() as first:
            prepare(first)
            first.execute("PRAGMA user_version").fetchall()
            self._locks.join()
            self._db = self._connect()

    @contextlib.contextmanager
    def _first_connection(self) -> Iterator[sqlite3.Connection]:
        """This one finds the WAL before our locks can protect it, so it is not the connection that is kept."""
        found_a_wal = os.path.exists(self._wal)
        with contextlib.closing(self._connect()) as first:
            try:
                yield first
            except JournalError:
                # The WAL of a file that we refuse may be in use by a program that has lost its locks.
                if found_a_wal:
                    with contextlib.suppress(Busy), self._locks.keeping_the_wal():
                        first.close()
                raise

    def _connect(self) -> sqlite3.Connection:
        db = sqlite3.connect(
            self._path, timeout=0.002, isolation_level=None, cached_statements=_CACHED_STATEMENTS
        )
        try:
            for setting in (*_SETTINGS, f"journal_size_limit = {WAL_LIMIT}"):
                db.execute(f"PRAGMA {setting}").fetchall()
        except BaseException:
            db.close()
            raise
        return db

    def close(self) -> None:
        """If the door stays shut, the WAL is left for a later connection to fold in."""
        if self._db is None:
            self._locks.close()
            return
        try:
            with self._locks.at_the_door(self._patience):
                self._locks.leave()
                self._db.close()
                self._locks.close()
        except Busy:
            self._db.close()
            self._locks.close()

    def execute(self, sql: str, values: Sequence[object] = ()) -> list[Any]:
        """Outside a transaction, the statement must only read."""
        assert self._db is not None
        with contextlib.nullcontext() if self._db.in_transaction else self._locks.reading():
            return self._db.execute(sql, values).fetchall()

    def stepping(self, sql: str, values: Sequence[object]) -> contextlib.closing[sqlite3.Cursor]:
        """A query whose rows are read from the file as they are asked for. Use it inside `reading`."""
        assert self._db is not None
        return contextlib.closing(self._db.execute(sql, values))

    def data_version(self) -> int:
        """A number that changes when another connection commits. It comes from no page, and so needs no lock."""
        assert self._db is not None
        return int(self._db.execute("PRAGMA data_version").fetchall()[0][0])

    @contextlib.contextmanager
    def reading(self) -> Iterator[None]:
        assert self._db is not None
        with self._locks.reading(), transaction(self._db, "BEGIN"):
            yield

    @contextlib.contextmanager
    def writing(self) -> Iterator[None]:
        assert self._db is not None
        with self._locks.turn():
            self._bound_the_wal()
            with transaction(self._db, "BEGIN IMMEDIATE"), self._locks.no_checkpoints():
                yield
                self.execute("COMMIT")

    def _bound_the_wal(self) -> None:
        size = os.stat(self._wal).st_size
        if size < self._wal_size:
            self._checkpoint_past, self._wait_past = WAL_LIMIT, WAL_CEILING
        self._wal_size = size
        if size > self._checkpoint_past:
            patience = 0.0
            if size > self._wait_past:
                patience, self._wait_past = _READERS_PATIENCE, 2 * size
            with contextlib.suppress(Busy):
                self._checkpoint(patience)
                # Another program's long read, such as a backup, defeats it. Trying at every commit would slow them.
                self._checkpoint_past = size + WAL_LIMIT

    def _checkpoint(self, patience: float = 0) -> None:
        """Copy the WAL into the database. SQLite's own write lock is held too, by a second connection."""
        assert self._db is not None
        with (
            self._locks.no_readers(patience),
            contextlib.closing(self._connect()) as copier,
            transaction(self._db, "BEGIN IMMEDIATE"),
        ):
            copier.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()

    def scrub(self, start: int) -> int | None:
        """Empty the WAL, and clear the file from the byte `start` for a while. Gives where to go on, if anywhere.

        Raises `Busy` if a read keeps the WAL from being emptied.
        """
        assert self._db is not None
        [(page_size,)] = self.execute("PRAGMA page_size")
        with self._locks.turn():
            self._checkpoint(_READERS_PATIENCE)
            with self._locks.no_readers(_READERS_PATIENCE):
                # Every connection sees by this that the pages in its cache, gaps and all, must be read again.
                with contextlib.closing(self._connect()) as emptier:
                    emptier.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
                with transaction(self._db, "BEGIN IMMEDIATE"):
                    # With an empty WAL that nobody can add to, no checkpoint can write to the file.
                    if os.stat(self._wal).st_size:
                        raise Busy
                    is_done = clear_gaps(self._path, page_size, start, _SCRUBBED_AT_ONCE)
        return None if is_done else start + _SCRUBBED_AT_ONCE
