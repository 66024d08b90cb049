"""Making a journal's tables in a SQLite file, and checking a file that is there.

A path may name someone else's file, so nothing is written until the file is known to be empty or a journal.
"""

from __future__ import annotations

import contextlib
import sqlite3
from pathlib import Path

from .._core.errors import JournalError
from ._sql import FORMAT_VERSION, TABLES
from ._sqlite_file import transaction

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
    db.execute("PRAGMA journal_mode = WAL").fetchall()
    if version is None:
        with transaction(db, "BEGIN IMMEDIATE"):
            if _format(db, path, shown) is None:
                for statement in TABLES:
                    db.execute(statement.format(int="INTEGER", text="TEXT", blob="BLOB"))
                db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
                db.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
                db.execute("COMMIT")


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
    if version != FORMAT_VERSION:
        raise JournalError(
            f"the journal {shown} has format {version}, and this release reads format "
            f"{FORMAT_VERSION}: upgrade trio-actors"
        )
    return int(version)
