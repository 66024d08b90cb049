"""The journal as SQL tables, which SQLite and PostgreSQL share, and the pieces that their statements are made of."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

FORMAT_VERSION = 2

#: A log's `number` is the position of its first event. The braces are filled in for each database.
TABLES = (
    "CREATE TABLE counter (last_position {int} NOT NULL)",
    "INSERT INTO counter VALUES (0)",
    """CREATE TABLE logs (
        number {int} PRIMARY KEY, name {text} NOT NULL UNIQUE, next_seq {int} NOT NULL,
        owner {text}, token {int} NOT NULL,
        updated_at {int}, status {text}, need {int} NOT NULL, deadline {int}, origins {text},
        identity {int} NOT NULL DEFAULT 0)""",
    "CREATE INDEX logs_by_need ON logs (need, number) WHERE need > 0",
    "CREATE INDEX logs_by_deadline ON logs (deadline) WHERE deadline IS NOT NULL",
    "CREATE INDEX logs_by_status ON logs (status, number) WHERE status IS NOT NULL",
    """CREATE TABLE runs (
        number {int} PRIMARY KEY, agent {text} NOT NULL, root_agent {text} NOT NULL,
        session {text} NOT NULL, parent {text}, metadata {text} NOT NULL, created_at {int} NOT NULL,
        owner {text}, prompt {blob}, text {text})""",
    "CREATE INDEX runs_by_agent ON runs (agent, number)",
    "CREATE TABLE tags (log {int} NOT NULL, tag {text} NOT NULL, PRIMARY KEY (log, tag)){all_key}",
    "CREATE INDEX tags_by_tag ON tags (tag, log)",
    """CREATE TABLE events (
        position {int} PRIMARY KEY, log {int} NOT NULL, seq {int} NOT NULL, kind {text} NOT NULL,
        commit_id {int} NOT NULL, data {blob} NOT NULL, UNIQUE (log, seq))""",
    """CREATE TABLE waiting (
        position {int} PRIMARY KEY, log {int} NOT NULL, id {text} NOT NULL, kind {text} NOT NULL,
        created_at {int} NOT NULL, tool {text} NOT NULL, changed {int} NOT NULL, seq {int} NOT NULL,
        expires_at {int}, roles {text} NOT NULL, barred {text} NOT NULL, text {text} NOT NULL,
        data {blob} NOT NULL)""",
    "CREATE INDEX waiting_by_log ON waiting (log, position)",
    "CREATE UNIQUE INDEX waiting_by_id ON waiting (id)",
    "CREATE INDEX waiting_by_kind ON waiting (kind, position)",
    "CREATE INDEX waiting_by_change ON waiting (kind, changed)",
    """CREATE TABLE waiting_tags (
        position {int} NOT NULL, tag {text} NOT NULL, PRIMARY KEY (position, tag)){all_key}""",
    "CREATE INDEX waiting_tags_by_tag ON waiting_tags (tag, position)",
    """CREATE TABLE audit (
        position {int} PRIMARY KEY, log {int} NOT NULL, seq {int} NOT NULL, at {int} NOT NULL,
        result {text} NOT NULL, text {text} NOT NULL, data {blob} NOT NULL)""",
    "CREATE INDEX audit_by_log ON audit (log, seq)",
    "CREATE INDEX audit_by_time ON audit (at, position)",
    """CREATE TABLE audit_tags (
        position {int} NOT NULL, tag {text} NOT NULL, at {int} NOT NULL, PRIMARY KEY (position, tag)){all_key}""",
    "CREATE INDEX audit_tags_by_tag ON audit_tags (tag, at, position)",
    "CREATE TABLE totals (name {text} PRIMARY KEY, amount {int} NOT NULL){all_key}",
    "CREATE TABLE heartbeats (id {text} PRIMARY KEY, expires_at {int} NOT NULL, lease {int} NOT NULL)",
    "CREATE TABLE retired (tag {text} PRIMARY KEY, times {int} NOT NULL)",
    "CREATE TABLE snapshots (log {int} PRIMARY KEY, data {blob} NOT NULL)",
)

# Rows in one statement. Few statements matter: each takes a round trip, or Python's lock from the event loop.
_CHUNK = 500


class Dialect(NamedTuple):
    """Where the two databases need different words."""

    #: After a column: it equals a result of the query in the braces, and is looked up in its index for each.
    among: str
    #: A table whose column `value` holds the strings of a JSON array, which is its parameter.
    each: str
    #: The function that gives the place of its second argument in its first, or 0.
    find: str
    #: What fills the braces in `TABLES`.
    types: Mapping[str, str]


SQLITE = Dialect(
    "IN ({})",
    "json_each(?)",
    "instr",
    {"int": "INTEGER", "text": "TEXT", "blob": "BLOB", "all_key": " WITHOUT ROWID"},
)
POSTGRES = Dialect(
    "= ANY(ARRAY({}))",
    "json_array_elements_text(?)",
    "strpos",
    {"int": "bigint", "text": 'text COLLATE "C"', "blob": "bytea", "all_key": ""},
)
#: It runs one statement, whose parameters are `?`, and gives its rows.
Execute: TypeAlias = Callable[[str, Sequence[object]], list[Any]]


class Sql(NamedTuple):
    text: str
    values: Sequence[object] = ()

    def inside(self, around: str) -> Sql:
        """In the place of the braces in `around`."""
        return Sql(around.format(self.text), self.values)


def joined(word: str, parts: Sequence[Sql]) -> Sql:
    return Sql(f" {word} ".join(part.text for part in parts), [one for part in parts for one in part.values])


def define(execute: Execute, dialect: Dialect, statements: Iterable[str]) -> None:
    for statement in statements:
        execute(statement.format_map(dialect.types), ())


def insert(execute: Execute, table: str, rows: Iterable[Sequence[object]], tail: str = "") -> None:
    for chunk in chunks(rows):
        groups = ",".join([marks(len(chunk[0]))] * len(chunk))
        execute(f"INSERT INTO {table} VALUES {groups} {tail}", [one for row in chunk for one in row])


def chunks(items: Iterable[Any], size: int = _CHUNK) -> Iterator[list[Any]]:
    items = list(items)
    return (items[start : start + size] for start in range(0, len(items), size))


def marks(count: int) -> str:
    return "(" + ",".join("?" * count) + ")" if count else "(NULL)"


def storable(text: str) -> str:
    # No name holds such characters, so a look-up by one must find nothing rather than fail.
    return text if text.isprintable() else ""
