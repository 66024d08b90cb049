"""From what a user wrote to the journal that it means."""

from __future__ import annotations

import os
import re

from .._core.data.errors import JournalError
from .._define.journal import Journal
from .memory import MemoryJournal
from .postgres import PostgresJournal
from .sqlite import SQLiteJournal


def locate(journal: Journal | str | os.PathLike[str] | None, *, create: bool = True) -> Journal:
    """The journal for None (memory), a path (SQLite) or a `postgresql://` URL. Nothing is opened yet.

    With `create=False`, connecting to one that does not exist is an error.
    """
    if isinstance(journal, Journal):
        return journal
    if journal is None or journal == ":memory:":
        return MemoryJournal()
    if isinstance(journal, str) and journal.startswith(("postgresql://", "postgres://")):
        return PostgresJournal(journal, create=create)
    # What was meant for a server may hold a password, so it is neither shown nor made a file's name.
    if re.search(r"postgres(ql)?:/|\b(password|dbname)=", repr(journal), re.IGNORECASE):
        raise JournalError("a PostgreSQL journal is named by a str that starts with postgresql://")
    if not isinstance(journal, str | os.PathLike) or not os.fspath(journal) or "\0" in os.fspath(journal):
        raise JournalError(
            f"a journal is None, a path, a postgresql:// URL or an abc.Journal, not {journal!r}"
        )
    if isinstance(journal, str) and (scheme := re.match(r"([A-Za-z][\w+]+)://", journal)):
        raise JournalError(
            f"there is no journal for {scheme[1]}:// URLs: give a file's path or a postgresql:// URL"
        )
    return SQLiteJournal(journal, create=create)
