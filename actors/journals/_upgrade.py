"""How the tables of an earlier format become those of this release, in SQLite and PostgreSQL alike.

A release reads one format only, so the first process to open an older journal upgrades it. It runs the steps
below and stores the new number in one transaction, which a crash leaves done or not begun.

Each database first refuses if it can see a process of the older release, whose work the upgrade would cut
off. One may go unseen, and it checked the format only when it connected. So the steps of each format also
take away something that every write of that format needs.
"""

from __future__ import annotations

from .._core.data.errors import JournalError
from ._reindex import reindex
from ._sql import FORMAT_VERSION, Dialect, Execute, define

#: The statements that lead from each format to the next. The braces are filled in as for `TABLES`.
#: Add a column at the end of its table in both places, since rows are inserted by position.
_STEPS = {
    1: (
        "ALTER TABLE logs ADD COLUMN identity {int} NOT NULL DEFAULT 0",
        "ALTER TABLE runs ADD COLUMN owner {text}",
        "ALTER TABLE runs ADD COLUMN prompt {blob}",
        "ALTER TABLE runs ADD COLUMN text {text}",
        "CREATE TABLE retired (tag {text} PRIMARY KEY, times {int} NOT NULL)",
        "CREATE TABLE snapshots (log {int} PRIMARY KEY, data {blob} NOT NULL)",
        # An append of format 1 begins by reading this column.
        "ALTER TABLE counter RENAME COLUMN position TO last_position",
        # Its claims and heartbeats write to this table.
        "CREATE TABLE heartbeats (id {text} PRIMARY KEY, expires_at {int} NOT NULL, lease {int} NOT NULL)",
        # Its dead workers stay on the list, so that their lock files are found and removed.
        "INSERT INTO heartbeats SELECT id, 0, 0 FROM workers",
        "DROP TABLE workers",
        # It gives up leases by its own name. Under this one, they are recovered as a dead worker's are.
        "UPDATE logs SET owner = 'format-1' WHERE owner IS NOT NULL",
        "CREATE INDEX logs_by_status ON logs (status, number) WHERE status IS NOT NULL",
        "CREATE INDEX runs_by_agent ON runs (agent, number)",
        # A search reads the new columns of every record, so they must come before its data.
        "CREATE TABLE records AS SELECT * FROM waiting",
        "DROP TABLE waiting",
        """CREATE TABLE waiting (
            position {int} PRIMARY KEY, log {int} NOT NULL, id {text} NOT NULL, kind {text} NOT NULL,
            created_at {int} NOT NULL, tool {text} NOT NULL, changed {int} NOT NULL, seq {int} NOT NULL,
            expires_at {int}, roles {text} NOT NULL, barred {text} NOT NULL, text {text} NOT NULL,
            data {blob} NOT NULL)""",
        """INSERT INTO waiting SELECT position, log, id, kind, (SELECT updated_at FROM logs WHERE number = log),
            '', position, seq, expires_at, '', '', '', data FROM records""",
        "DROP TABLE records",
        "CREATE INDEX waiting_by_log ON waiting (log, position)",
        "CREATE UNIQUE INDEX waiting_by_id ON waiting (id)",
        "CREATE INDEX waiting_by_kind ON waiting (kind, position)",
        "CREATE INDEX waiting_by_change ON waiting (kind, changed)",
        # Sessions and trees become tags, and each waiting record gets the tags of its run.
        "DROP INDEX runs_by_session",
        "CREATE TABLE hashes AS SELECT * FROM tags",
        "DROP TABLE tags",
        "CREATE TABLE tags (log {int} NOT NULL, tag {text} NOT NULL, PRIMARY KEY (log, tag)){all_key}",
        "INSERT INTO tags SELECT * FROM hashes",
        "DROP TABLE hashes",
        """INSERT INTO tags SELECT r.number, 'session ' || r.session
            FROM runs r JOIN logs l ON l.number = r.number WHERE r.session <> l.name""",
        """WITH RECURSIVE above (log, name) AS (
            SELECT number, parent FROM runs WHERE parent IS NOT NULL
            UNION SELECT above.log, r.parent FROM above JOIN logs l ON l.name = above.name
            JOIN runs r ON r.number = l.number WHERE r.parent IS NOT NULL)
            INSERT INTO tags SELECT log, 'tree ' || name FROM above""",
        "CREATE INDEX tags_by_tag ON tags (tag, log)",
        """CREATE TABLE waiting_tags (
            position {int} NOT NULL, tag {text} NOT NULL, PRIMARY KEY (position, tag)){all_key}""",
        "INSERT INTO waiting_tags SELECT w.position, t.tag FROM waiting w JOIN tags t ON t.log = w.log",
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
        """INSERT INTO totals SELECT 'runs ' || status, count(*) FROM logs
            WHERE status IN ('completed', 'failed', 'budget_exceeded', 'cancelled') GROUP BY status""",
    ),
}


def upgrade(version: int, execute: Execute, dialect: Dialect) -> None:
    for earlier in range(version, FORMAT_VERSION):
        define(execute, dialect, _STEPS[earlier])
    if version == 1:
        reindex(execute, dialect)


def check_known(version: object, journal: object) -> int:
    """Give `version` if it is this release's format, or one that it can upgrade."""
    if not isinstance(version, int) or not 1 <= version <= FORMAT_VERSION:
        raise JournalError(
            f"the journal {journal} has format {version}, and this release reads format "
            f"{FORMAT_VERSION}: upgrade trio-actors"
        )
    return version


def refusal(version: int, journal: object, obstacle: str) -> str:
    return f"the journal {journal} must be upgraded from format {version} to {FORMAT_VERSION}, but {obstacle}"


def in_use(version: int, journal: object, user: str) -> str:
    cure = "stop every process of the earlier release, idle workers and servers too, and open it again"
    return refusal(version, journal, f"{user}: {cure}")
