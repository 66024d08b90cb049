"""Making a journal's schema in PostgreSQL, and checking one that is there."""

from __future__ import annotations

from .._core.errors import JournalError
from ._pg_address import Address
from ._pg_session import Session
from ._sql import FORMAT_VERSION, TABLES

_OWN_TABLES = (
    "CREATE INDEX logs_by_owner ON logs (owner) WHERE owner IS NOT NULL",
    "CREATE TABLE actors_format (version integer NOT NULL)",
    f"INSERT INTO actors_format VALUES ({FORMAT_VERSION})",
)


def exists(session: Session, address: Address) -> bool:
    """Whether the journal has been made. Raises if its schema holds anything else."""
    session.send("SELECT current_setting('server_encoding')")
    session.send(
        "SELECT relname FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE nspname = ?",
        [address.schema],
    )
    *_, [(encoding,)], tables = session.finish()
    if encoding not in ("UTF8", "SQL_ASCII"):
        raise JournalError(f"the database of {address} is encoded in {encoding}: name one in UTF8")
    if not tables:
        return False
    if ("actors_format",) not in tables:
        raise JournalError(f"{address} is not a journal: name a schema that is new or empty")
    session.send(f'SELECT max(version) FROM "{address.schema}".actors_format')
    [(version,)] = session.finish()[-1]
    if version != FORMAT_VERSION:
        raise JournalError(
            f"the journal {address} has format {version}, and this release reads format "
            f"{FORMAT_VERSION}: upgrade trio-actors"
        )
    return True


def make(session: Session, address: Address) -> None:
    """Called in a writer's turn."""
    # IF NOT EXISTS would need the right to make schemas even where this one was made for us.
    session.send("SELECT 1 FROM pg_namespace WHERE nspname = ?", [address.schema])
    if not session.finish()[-1]:
        session.send(f'CREATE SCHEMA "{address.schema}"')
    for statement in (*TABLES, *_OWN_TABLES):
        session.send(statement.format(int="bigint", text='text COLLATE "C"', blob="bytea"))
