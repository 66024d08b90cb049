"""Locks on a SQLite journal that a tool cannot drop by reading its files.

SQLite keeps its connections apart with POSIX locks. Those belong to the process, which loses all that it
has on a file when it closes any descriptor of that file. So a tool that merely searches the journal's folder
leaves SQLite believing in locks that are gone. Another process may then delete the write-ahead log (WAL)
that is in use, write in the middle of a commit, or move pages under a reader.

A lock on an open file description (OFD) lasts until that very descriptor is closed, and it conflicts with
POSIX locks as they do with each other. Each connection therefore backs SQLite's locks with these:

    While it         It holds                        So that
    opens or closes  _DOOR alone                     nobody joins a WAL that is being rebuilt or deleted
    is connected     _DATABASE_USERS, _INDEX_USERS   no program deletes the WAL or empties its index
    reads            _BACKFILL                       no program copies newer pages into the database
    writes           _TURN alone, _CHECKPOINT        no other runtime writes, and no program checkpoints
    checkpoints      _TURN alone, _READERS_GATE      no other runtime writes or starts to read

The locks that are held alone are on bytes that SQLite does not lock, or they would keep our own SQLite out.
The others are shared locks on SQLite's own bytes, whose places are part of its file format, so they also
hold against a program that knows nothing of this module, such as the `sqlite3` shell.

Windows ties every lock to its handle and needs none of this. There, and on any system that has no OFD locks,
taking one of these does nothing.
"""

from __future__ import annotations

import contextlib
import errno
import os
import struct
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

if sys.platform != "win32":
    import fcntl


class Busy(Exception):
    """Another connection is in the way, so the operation may be tried again. Any text is for the user."""


class _Bytes(NamedTuple):
    start: int
    length: int = 1


# In the database file.
_DATABASE_USERS = _Bytes(0x40000002, 510)
_DOOR = _Bytes(0x40001000)
# In the WAL's index, which is the file NAME-shm.
_CHECKPOINT = _Bytes(121)
_BACKFILL = _Bytes(123)
_INDEX_USERS = _Bytes(128)
_TURN = _Bytes(1000)
_READERS_GATE = _Bytes(1002)

#: Seconds between two tries at a lock. The system's own wait could not be given a deadline.
RETRY_AFTER = 0.001


def _set_lock(descriptor: int, kind: int, where: _Bytes) -> None:
    """Ask for an OFD lock. Python names no `struct flock`, whose fields each system orders in its own way."""
    if sys.platform == "linux":
        fcntl.fcntl(descriptor, 37, struct.pack("hhqqi4x", kind, os.SEEK_SET, *where, 0))
    elif sys.platform == "darwin":
        fcntl.fcntl(descriptor, 90, struct.pack("qqihh", *where, 0, kind, os.SEEK_SET))


class _File:
    """A descriptor that is kept only for the sake of its locks."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._descriptor: int | None = None
        self.writable = True

    def open(self) -> None:
        if self._descriptor is None and sys.platform != "win32":
            self.writable = os.access(self._path, os.W_OK, effective_ids=True)
            self._descriptor = os.open(self._path, os.O_RDWR if self.writable else os.O_RDONLY)
            _open_files.add(self)

    def close(self) -> None:
        if self._descriptor is not None:
            descriptor, self._descriptor = self._descriptor, None
            _open_files.discard(self)
            os.close(descriptor)

    def is_open_elsewhere(self) -> bool:
        """Whether this process has another descriptor of the file."""
        if self._descriptor is not None and (mine := os.fstat(self._descriptor)).st_nlink:
            with contextlib.suppress(OSError):
                for other in set(map(int, os.listdir("/dev/fd"))) - {self._descriptor}:
                    with contextlib.suppress(OSError):
                        if os.path.samestat(mine, os.fstat(other)):
                            return True
        return False

    def take(self, where: _Bytes, *, alone: bool = False, patience: float = 0) -> None:
        """Raises `Busy` if the lock is not had within `patience` seconds."""
        if self._descriptor is not None and sys.platform != "win32":
            # Only a descriptor that can write may lock others out, and only a writer needs to.
            kind = fcntl.F_WRLCK if alone and self.writable else fcntl.F_RDLCK
            give_up = time.monotonic() + patience
            while not self._try(kind, where):
                if time.monotonic() >= give_up:
                    raise Busy
                time.sleep(RETRY_AFTER)

    def release(self, where: _Bytes) -> None:
        if self._descriptor is not None and sys.platform != "win32":
            self._try(fcntl.F_UNLCK, where)

    def _try(self, kind: int, where: _Bytes) -> bool:
        assert self._descriptor is not None
        try:
            _set_lock(self._descriptor, kind, where)
        except (BlockingIOError, PermissionError):
            return False
        except OSError as error:
            # This is how a kernel says that it has no OFD locks.
            if error.errno != errno.EINVAL:
                raise
        return True

    @contextlib.contextmanager
    def holding(self, where: _Bytes, *, alone: bool = False, patience: float = 0) -> Iterator[None]:
        self.take(where, alone=alone, patience=patience)
        try:
            yield
        finally:
            self.release(where)


_open_files: set[_File] = set()
#: The locks of closed connections that still protect another connection of this process, by database.
_left_behind: dict[Path, Locks] = {}


def _close_inherited_files() -> None:
    """A forked child shares its parent's OFD locks, and would keep them held after the parent's death."""
    for file in list(_open_files):
        file.close()
    _left_behind.clear()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_close_inherited_files)


class Locks:
    """One connection's locks on the database `path`. A method that cannot have its lock raises `Busy`."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._database = _File(path)
        self._index = _File(path.with_name(f"{path.name}-shm"))

    def at_the_door(self, patience: float) -> contextlib.AbstractContextManager[None]:
        """Hold this while SQLite opens or closes the database."""
        self._database.open()
        return self._database.holding(_DOOR, alone=True, patience=patience)

    def keeping_the_wal(self) -> contextlib.AbstractContextManager[None]:
        """A connection that is closed under this neither folds the WAL into the database nor deletes it."""
        return self._database.holding(_DATABASE_USERS)

    def join(self) -> None:
        """Count as a user of the WAL. SQLite must have it open, as the first user has to rebuild its index."""
        self._database.take(_DATABASE_USERS)
        self._index.open()
        # A connection that cannot write has not rebuilt the index, so it must not vouch for it.
        if self._index.writable:
            self._index.take(_INDEX_USERS)

    def leave(self) -> None:
        """Stop counting as a user, so that the last connection to close can fold the WAL into the database."""
        self._database.release(_DATABASE_USERS)
        if (earlier := _left_behind.pop(self._path, None)) is not None:
            earlier._close_files()

    def close(self) -> None:
        """Call this after SQLite's own close.

        Closing our descriptors drops the POSIX locks of any other connection in this process, such as one that
        the host made with `sqlite3`. If there is one, our locks stay in their place until the next `leave`.
        """
        if self._index.is_open_elsewhere() and _left_behind.setdefault(self._path, self) is self:
            with contextlib.suppress(Busy):
                self._database.take(_DATABASE_USERS)
        else:
            self._close_files()

    def _close_files(self) -> None:
        self._index.close()
        self._database.close()

    @contextlib.contextmanager
    def reading(self) -> Iterator[None]:
        # This also keeps the WAL from being started again, which happens only once all of it was copied.
        with self._index.holding(_READERS_GATE):
            self._index.take(_BACKFILL)
        try:
            yield
        finally:
            self._index.release(_BACKFILL)

    def turn(self) -> contextlib.AbstractContextManager[None]:
        """Hold this to write or to checkpoint."""
        return self._index.holding(_TURN, alone=True)

    def no_checkpoints(self) -> contextlib.AbstractContextManager[None]:
        """Take this once a transaction has begun: to begin one, SQLite may need the byte to repair the index."""
        return self._index.holding(_CHECKPOINT)

    @contextlib.contextmanager
    def no_readers(self, patience: float) -> Iterator[None]:
        """Keep new reads waiting and let the others end, so that reads which overlap cannot starve a checkpoint."""
        with self._index.holding(_READERS_GATE, alone=True, patience=patience):
            self._index.take(_BACKFILL, alone=True, patience=patience)
            self._index.release(_BACKFILL)
            yield
