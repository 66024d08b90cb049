"""Making a journal's schema in PostgreSQL, and checking or upgrading one that is there."""

from __future__ import annotations

import math

from .._core.data.errors import JournalError
from . import _upgrade
from ._pg_address import Address
from ._pg_session import Session
from ._sql import FORMAT_VERSION, POSTGRES, TABLES, Execute, define

_OWN_TABLES = (
    "CREATE INDEX logs_by_owner ON logs (owner) WHERE owner IS NOT NULL",
    "CREATE TABLE actors_format (version integer NOT NULL)",
    f"INSERT INTO actors_format VALUES ({FORMAT_VERSION})",
)
_LISTENERS = "SELECT pid FROM pg_stat_activity WHERE datname = current_database() AND query = ? ORDER BY pid"


def find_format(session: Session, address: Address) -> int | None:
    """The journal's format, or None if it has not been made. Raises if its schema holds anything else."""
    session.send("SELECT current_setting('server_encoding')")
    session.send(
        "SELECT relname FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE nspname = ?",
        [address.schema],
    )
    *_, [(encoding,)], tables = session.finish()
    if encoding not in ("UTF8", "SQL_ASCII"):
        raise JournalError(f"the database of {address} is encoded in {encoding}: name one in UTF8")
    if not tables:
        return None
    if ("actors_format",) not in tables:
        raise JournalError(f"{address} is not a journal: name a schema that is new or empty")
    session.send(f'SELECT max(version) FROM "{address.schema}".actors_format')
    [(version,)] = session.finish()[-1]
    return _upgrade.check_known(version, address)


def prepare(session: Session, execute: Execute, address: Address, now: float) -> None:
    """Make or upgrade the journal, unless another process was quicker. Called in a writer's turn."""
    version = find_format(session, address)
    if version is None:
        _make(session, execute, address)
    elif version < FORMAT_VERSION:
        _refuse_if_in_use(session, address, version, now)
        # Folding a long run can take long enough to look like a stall.
        session.send("SET LOCAL idle_in_transaction_session_timeout = '5min'")
        _upgrade.upgrade(version, execute, POSTGRES)
        session.send(f"UPDATE actors_format SET version = {FORMAT_VERSION}")
    # A failure that comes before the commit was sent may be tried again.
    session.finish()


def _refuse_if_in_use(session: Session, address: Address, version: int, now: float) -> None:
    """Look for processes of the earlier release.

    Each one that is connected listens on the schema's channel, even a worker that has never held a lease. A
    worker that is cut off may still be running tools, and only its lease tells of it.
    """
    # A claim takes no turn, so this lock is what keeps one from coming between the look and the upgrade.
    session.send("LOCK TABLE workers")
    session.send(_LISTENERS, [f'LISTEN "{address.schema}"'])
    session.send("SELECT coalesce(max(expires_at), 0) FROM workers")
    *_, listeners, [(expires_at,)] = session.finish()
    if listeners:
        pids = ", ".join(str(pid) for (pid,) in listeners[:10])
        raise JournalError(_upgrade.in_use(version, address, f"it has listeners (server processes {pids})"))
    if (left := math.ceil(expires_at / 1000 - now)) > 0:
        user = f"a worker counts as alive until its lease runs out in {left} s"
        raise JournalError(_upgrade.in_use(version, address, user))


def _make(session: Session, execute: Execute, address: Address) -> None:
    # IF NOT EXISTS would need the right to make schemas even where this one was made for us.
    session.send("SELECT 1 FROM pg_namespace WHERE nspname = ?", [address.schema])
    if not session.finish()[-1]:
        session.send(f'CREATE SCHEMA "{address.schema}"')
    define(execute, POSTGRES, (*TABLES, *_OWN_TABLES))
