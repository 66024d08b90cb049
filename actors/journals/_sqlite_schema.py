"""Making a journal's tables in a SQLite file, and checking or upgrading a file that is there.

A path may name someone else's file, so nothing is written until the file is known to be empty or a journal.
"""

from __future__ import annotations

import contextlib
import sqlite3
from pathlib import Path

from .._core.data.errors import JournalError
from . import _upgrade
from ._life_lock import LifeLock
from ._sql import FORMAT_VERSION, SQLITE, TABLES, Execute, define
from ._sqlite_file import transaction
from ._sqlite_locks import Busy

#: "Actr", in the file's header.
APPLICATION_ID = 0x41637472


def prepare(db: sqlite3.Connection, path: Path, shown: str, *, create: bool) -> None:
    """Leave the file as a journal of this release's format, in WAL mode."""
    with transaction(db, "BEGIN"):
        version = _format(db, path, shown)
    if version is None:
        if not create:
            raise JournalError(
                f"{shown} is empty, not a journal: name the file that the runs were started in"
            )
        # The empty file may have been made by something else, with wider permissions.
        with contextlib.suppress(PermissionError):
            path.chmod(0o600)
    elif version < FORMAT_VERSION:
        _bring_up_to_date(db, path, shown, version)
    db.execute("PRAGMA journal_mode = WAL").fetchall()
    if version is None:
        with transaction(db, "BEGIN IMMEDIATE"):
            if _format(db, path, shown) is None:
                define(_executing(db), SQLITE, (*TABLES, f"PRAGMA application_id = {APPLICATION_ID}"))
                _commit(db)


def _executing(db: sqlite3.Connection) -> Execute:
    return lambda sql, values: db.execute(sql, values).fetchall()


def _commit(db: sqlite3.Connection) -> None:
    db.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
    db.execute("COMMIT")


def _bring_up_to_date(db: sqlite3.Connection, path: Path, shown: str, version: int) -> None:
    """Upgrade the journal, unless an earlier release may be at work on it.

    A worker that has run anything holds a life lock. One that has not leaves no trace but its connection, so
    the upgrade also needs the file to itself.
    """
    if LifeLock.any_held(path):
        raise JournalError(_upgrade.in_use(version, shown, "a worker is alive"))
    db.execute("PRAGMA locking_mode = EXCLUSIVE").fetchall()
    try:
        with transaction(db, "BEGIN IMMEDIATE"):
            # Where there is no door to hold, another process may have been quicker.
            _upgrade.upgrade(_format(db, path, shown) or version, _executing(db), SQLITE)
            _commit(db)
    except sqlite3.OperationalError as error:
        if error.sqlite_errorname.startswith("SQLITE_BUSY"):
            raise Busy(_upgrade.in_use(version, shown, "another program has it open")) from error
        if error.sqlite_errorname.startswith("SQLITE_READONLY"):
            obstacle = "it is read-only: make it, its side files and its folder writable, or open a copy"
            raise JournalError(_upgrade.refusal(version, shown, obstacle)) from error
        raise
    # An earlier release left deleted rows in free pages, where no later deletion would reach them.
    with contextlib.suppress(sqlite3.OperationalError):  # as when the disk has no room for a copy
        db.execute("VACUUM")
    db.execute("PRAGMA locking_mode = NORMAL").fetchall()


def _format(db: sqlite3.Connection, path: Path, shown: str) -> int | None:
    """The journal's format, or None if the file is still empty."""
    [(application,)] = db.execute("PRAGMA application_id")
    [(version,)] = db.execute("PRAGMA user_version")
    [(objects,)] = db.execute("SELECT count(*) FROM sqlite_master")
    # SQLite takes any file of one byte for an empty database.
    if application == version == objects == 0 and path.stat().st_size != 1:
        return None
    if application != APPLICATION_ID:
        raise JournalError(f"{shown} is not a journal: name another path")
    return _upgrade.check_known(version, shown)
