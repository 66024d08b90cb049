"""The journal as SQL tables: what SQLite and PostgreSQL share. Every method here blocks."""

from __future__ import annotations

import hashlib
import json
import secrets
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any

import attrs

from .._core.data.log_names import RESERVED
from .._core.data.values import canonical
from .._core.fold.need import Need
from .._core.format.rows import Append, Commit, Due, EventRow, Fence, Filter, Lease, Outcome, RunRow, WaitRow
from ._arbiter import advance, judge
from ._news import MAX_UNREAD
from ._portion import portion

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
    """CREATE TABLE runs (
        number {int} PRIMARY KEY, agent {text} NOT NULL, root_agent {text} NOT NULL,
        session {text} NOT NULL, parent {text}, metadata {text} NOT NULL, created_at {int} NOT NULL,
        owner {text})""",
    "CREATE INDEX runs_by_session ON runs (session)",
    "CREATE TABLE tags (log {int} NOT NULL, tag {text} NOT NULL, PRIMARY KEY (log, tag))",
    "CREATE INDEX tags_by_tag ON tags (tag, log)",
    """CREATE TABLE events (
        position {int} PRIMARY KEY, log {int} NOT NULL, seq {int} NOT NULL, kind {text} NOT NULL,
        commit_id {int} NOT NULL, data {blob} NOT NULL, UNIQUE (log, seq))""",
    """CREATE TABLE waiting (
        position {int} PRIMARY KEY, log {int} NOT NULL, id {text} NOT NULL, kind {text} NOT NULL,
        seq {int} NOT NULL, expires_at {int}, data {blob} NOT NULL)""",
    "CREATE INDEX waiting_by_log ON waiting (log)",
    "CREATE INDEX waiting_by_kind ON waiting (kind, position)",
    "CREATE TABLE heartbeats (id {text} PRIMARY KEY, expires_at {int} NOT NULL)",
    "CREATE TABLE retired (tag {text} PRIMARY KEY, times {int} NOT NULL)",
    "CREATE TABLE snapshots (log {int} PRIMARY KEY, data {blob} NOT NULL)",
)

_MUTABLE = ("next_seq", "owner", "token", "updated_at", "status", "need", "deadline", "origins")
_UPSERT_LOGS = "ON CONFLICT (number) DO UPDATE SET " + ", ".join(
    f"{one} = excluded.{one}" for one in _MUTABLE
)
_UPSERT_RETIRED = "ON CONFLICT (tag) DO UPDATE SET times = retired.times + excluded.times"
_UPSERT_SNAPSHOTS = "ON CONFLICT (log) DO UPDATE SET data = excluded.data"
_NO_LIMIT = 2**62
# Rows in one statement. Few statements matter: each takes a round trip, or Python's lock from the event loop.
_CHUNK = 500


@attrs.define
class _Log:
    number: int
    name: str
    next_seq: int = 0
    owner: str | None = None
    token: int = 0
    updated_at: int | None = None
    status: str | None = None
    need: int = 0
    deadline: int | None = None
    origins: str | None = None
    identity: int = 0

    def row(self) -> tuple[object, ...]:
        head = (self.number, self.name, self.next_seq, self.owner, self.token)
        return (*head, self.updated_at, self.status, self.need, self.deadline, self.origins, self.identity)


@attrs.define
class _Writes:
    """The rows that a group of commits adds, gathered so that each table takes one statement."""

    position: int
    logs: dict[str, _Log] = attrs.field(factory=dict)
    runs: list[tuple[object, ...]] = attrs.field(factory=list)
    tags: list[tuple[object, ...]] = attrs.field(factory=list)
    events: list[tuple[object, ...]] = attrs.field(factory=list)
    opened: dict[str, tuple[object, ...]] = attrs.field(factory=dict)
    closed: dict[str, int] = attrs.field(factory=dict)
    snapshots: dict[int, bytes] = attrs.field(factory=dict)
    deleted: list[int] = attrs.field(factory=list)
    retired: Counter[str] = attrs.field(factory=Counter)

    def add(self, log: _Log, append: Append, commit_id: int) -> None:
        first = self.position + 1 - append.expected
        for seq, (kind, data) in enumerate(append.events, append.expected):
            self.events.append((first + seq, log.number, seq, kind, commit_id, data))
        self.position += len(append.events)
        self.logs[log.name] = log
        if (run := append.run) is not None:
            log.updated_at, log.status, log.need = run.updated_at, str(run.status), int(run.need)
            log.deadline, log.origins = run.deadline, " ".join(run.origins)
            if append.expected == 0:
                fixed = (run.agent, run.root_agent, run.session_id, run.parent_id)
                metadata = json.dumps(run.metadata) if run.metadata else "{}"
                self.runs.append((log.number, *fixed, metadata, run.created_at, run.owner))
                self.tags += [(log.number, _tag(key, value)) for key, value in run.metadata.items()]
        elif append.due_at is not None:
            log.deadline = append.due_at
        if append.snapshot is not None:
            self.snapshots[log.number] = append.snapshot
        for record_id in append.closed:
            self.closed[record_id] = log.number
            self.opened.pop(record_id, None)
        for wait in append.opened:
            self.closed[wait.id] = log.number
            place = (first + wait.seq, log.number)
            self.opened[wait.id] = (*place, wait.id, wait.kind, wait.seq, wait.expires_at, wait.data)


def _tag(key: str, value: object) -> str:
    return hashlib.sha256(canonical([key, value]).encode()).hexdigest()[:32]


def _retired_tag(run_id: str) -> str:
    """A hash, since the id of a run that was deleted may itself be something to forget."""
    return _tag("run_id", run_id)


def _chunks(items: Iterable[Any]) -> Iterator[list[Any]]:
    items = list(items)
    return (items[start : start + _CHUNK] for start in range(0, len(items), _CHUNK))


def _marks(count: int) -> str:
    return "(" + ",".join("?" * count) + ")" if count else "(NULL)"


def _storable(text: str) -> str:
    # No name holds such characters, so a look-up by one must find nothing rather than fail.
    return text if text.isprintable() else ""


def _conditions(where: Filter) -> tuple[str, list[object]]:
    """A filter as SQL over `logs l` and `runs r`."""
    sql, values = "", list[object]()
    lists = {"r.agent": where.agents, "r.root_agent": where.root_agents}
    for column, allowed in (lists | {"l.status": where.statuses, "l.name": where.run_ids}).items():
        if allowed is not None:
            sql += f" AND {column} IN {_marks(len(allowed))}"
            values += [_storable(str(one)) for one in allowed]
    if where.session_id is not None:
        sql += " AND r.session = ?"
        values.append(_storable(where.session_id))
    if where.tree is not None:
        sql += " AND l.number IN (SELECT number FROM logs WHERE name = ? OR (name >= ? AND name < ?))"
        root = _storable(where.tree) or "\x01"
        values += [root, root + RESERVED, root + chr(ord(RESERVED) + 1)]
    if where.origin is not None:
        sql += " AND ' ' || l.origins || ' ' LIKE ?"
        values.append(f"% {where.origin} %")
    for key, value in (where.metadata or {}).items():
        sql += " AND l.number IN (SELECT log FROM tags WHERE tag = ?)"
        values.append(_tag(key, value))
    return sql, values


class SqlStore(ABC):
    """One connection to the tables. Writers take turns, so positions are in the order of commits."""

    def __init__(self, lease: float) -> None:
        self.id = secrets.token_hex(6)
        self._lease_ms = int(min(lease, 1e9) * 1000)
        #: The last position whose commit this connection has made or reported.
        self.seen = 0
        self._unread: set[str] | None = set()
        self.has_news = False

    @abstractmethod
    def now(self) -> float:
        """The journal's time. Any thread may ask."""

    @abstractmethod
    def execute(self, sql: str, values: Sequence[object] = ()) -> list[Any]:
        """Run one statement, whose parameters are `?`, and give its rows."""

    @abstractmethod
    def writing(self) -> AbstractContextManager[None]:
        """A transaction that no other writer overlaps, durable once it is left."""

    @abstractmethod
    def reading(self) -> AbstractContextManager[None]:
        """A transaction whose statements all see one moment."""

    def _now_ms(self) -> int:
        return round(self.now() * 1000)

    def expired_by(self) -> int:
        """A connection whose life ends by this time counts as dead."""
        return self._now_ms()

    def _insert(self, table: str, rows: Iterable[Sequence[object]], tail: str = "") -> None:
        for chunk in _chunks(rows):
            groups = ",".join([_marks(len(chunk[0]))] * len(chunk))
            self.execute(f"INSERT INTO {table} VALUES {groups} {tail}", [one for row in chunk for one in row])

    def _logs(self, names: Iterable[str]) -> dict[str, _Log]:
        return {
            row[1]: _Log(*row)
            for chunk in _chunks(map(_storable, names))
            for row in self.execute(f"SELECT * FROM logs WHERE name IN {_marks(len(chunk))}", chunk)
        }

    def position(self) -> int:
        return int(self.execute("SELECT last_position FROM counter")[0][0])

    def catch_up(self) -> int:
        """Note which logs others have appended to, and give the last position."""
        position = self.position()
        if position != self.seen:
            if self._unread is None or position - self.seen + len(self._unread) > MAX_UNREAD:
                self._unread = None
            else:
                sql = "SELECT name FROM logs WHERE number IN (SELECT log FROM events WHERE position > ?)"
                self._unread.update(name for (name,) in self.execute(sql, [self.seen]))
            self.seen, self.has_news = position, True
        return position

    def take_news(self) -> Collection[str] | None:
        unread, self._unread, self.has_news = self._unread, set(), False
        return unread

    def append(self, commits: Sequence[Commit]) -> Sequence[Outcome]:
        with self.writing():
            writes = _Writes(self.catch_up())
            heads = self._logs({append.log for commit in commits for append in commit.appends})
            outcomes, leased = [], False
            for commit in commits:
                outcomes.append(judge(commit, heads, self.id, self._alive))
                if outcomes[-1] is Outcome.COMMITTED:
                    for append in commit.appends:
                        self._stage(writes, heads, append, commit.id)
                        if not leased and (append.fence is Fence.HOLD or append.fence is Fence.TAKE):
                            leased = True
                            self.renew()
            self._write(writes)
        self.seen = writes.position
        return outcomes

    def _alive(self, worker: str) -> bool:
        return bool(
            self.execute(
                "SELECT 1 FROM heartbeats WHERE id = ? AND expires_at > ?", [worker, self.expired_by()]
            )
        )

    def _stage(self, writes: _Writes, heads: dict[str, _Log], append: Append, commit_id: int) -> None:
        if append.delete:
            if (gone := heads.pop(append.log, None)) is not None:
                writes.deleted.append(gone.number)
                if append.retire:
                    writes.retired[_retired_tag(append.log)] += 1
        elif append.events or append.run or append.fence is Fence.RELEASE:
            log = heads.get(append.log)
            if log is None:
                log = heads[append.log] = _Log(writes.position + 1, append.log, identity=append.identity)
            advance(log, append, self.id)
            writes.add(log, append, commit_id)

    def _write(self, writes: _Writes) -> None:
        for chunk in _chunks(writes.closed.items()):
            marks, (ids, logs) = _marks(len(chunk)), zip(*chunk, strict=True)
            self.execute(f"DELETE FROM waiting WHERE log IN {marks} AND id IN {marks}", logs + ids)
        self._insert("runs", writes.runs)
        self._insert("tags", writes.tags)
        self._insert("events", writes.events)
        self._insert("waiting", writes.opened.values())
        self._insert("snapshots", writes.snapshots.items(), _UPSERT_SNAPSHOTS)
        for chunk in _chunks(writes.deleted):
            for table in ("events", "waiting", "tags", "snapshots"):
                self.execute(f"DELETE FROM {table} WHERE log IN {_marks(len(chunk))}", chunk)
            for table in ("runs", "logs"):
                self.execute(f"DELETE FROM {table} WHERE number IN {_marks(len(chunk))}", chunk)
        self._insert("retired", writes.retired.items(), _UPSERT_RETIRED)
        deleted = set(writes.deleted)
        self._insert(
            "logs", (log.row() for log in writes.logs.values() if log.number not in deleted), _UPSERT_LOGS
        )
        if writes.events:
            self.execute("UPDATE counter SET last_position = ?", [writes.position])

    def renew(self) -> None:
        """Extend this connection's life. Called inside `writing`."""
        tail = "ON CONFLICT (id) DO UPDATE SET expires_at = excluded.expires_at"
        self._insert("heartbeats", [(self.id, self._now_ms() + self._lease_ms)], tail)

    def heartbeat(self) -> None:
        with self.writing():
            self.renew()

    def bury(self, worker: str) -> None:
        """Record that a connection is dead. Its runs keep its name, so the next holder knows to recover."""
        with self.writing():
            self.execute("DELETE FROM heartbeats WHERE id = ?", [worker])

    def read(
        self, logs: Mapping[str, int], limit: int | None, size: int | None
    ) -> Mapping[str, Sequence[EventRow]]:
        found, where = {}, "l.name = ? AND e.seq >= ? ORDER BY e.seq LIMIT ?"
        with self.reading():
            for name, start in logs.items():
                rows = self._events(where, [_storable(name), start, limit or _NO_LIMIT])
                found[name] = portion(rows, size, lambda row: row.data)
        return found

    def snapshot(self, log: str) -> bytes | None:
        sql = "SELECT data FROM snapshots WHERE log = (SELECT number FROM logs WHERE name = ?)"
        return next((data for (data,) in self.execute(sql, [_storable(log)])), None)

    def _events(self, where: str, values: Sequence[object]) -> list[EventRow]:
        columns = "l.name, e.seq, e.kind, e.data, e.commit_id, e.position, l.identity"
        rows = self.execute(
            f"SELECT {columns} FROM events e JOIN logs l ON l.number = e.log WHERE {where}", values
        )
        return list(map(EventRow._make, rows))

    def feed(
        self, after: int, limit: int, size: int | None, kinds: Collection[str] | None
    ) -> Sequence[EventRow]:
        rows = self._events("e.position > ? ORDER BY e.position LIMIT ?", [after, limit])
        shown = (row if kinds is None or row.kind in kinds else row._replace(data=b"") for row in rows)
        return portion(shown, size, lambda row: row.data)

    def reuses(self, run_id: str) -> int:
        rows = self.execute("SELECT times FROM retired WHERE tag = ?", [_retired_tag(run_id)])
        return int(rows[0][0]) if rows else 0

    def runs(self, where: Filter, after: int, limit: int) -> Sequence[tuple[int, RunRow]]:
        conditions, values = _conditions(where)
        past, order, start = ("<", "DESC", after or 2**62) if where.newest_first else (">", "ASC", after)
        rows = self.execute(
            "SELECT r.number, l.name, r.agent, r.root_agent, r.session, r.parent, r.metadata, r.created_at,"
            " l.updated_at, l.status, l.need, l.deadline, l.origins, l.identity, r.owner"
            " FROM runs r JOIN logs l ON l.number = r.number"
            f" WHERE r.number {past} ?{conditions} ORDER BY r.number {order} LIMIT ?",
            [start, *values, limit],
        )
        return [(row[0], _run_row(*row[1:])) for row in rows]

    def waiting(
        self, where: Filter, kinds: Collection[str] | None, after: int, limit: int, size: int | None
    ) -> Sequence[tuple[int, WaitRow]]:
        conditions, values = _conditions(where)
        if kinds is not None:
            conditions += f" AND w.kind IN {_marks(len(kinds))}"
            values += kinds
        rows = self.execute(
            "SELECT w.position, w.id, l.name, w.kind, w.seq, w.expires_at, w.data FROM waiting w"
            " JOIN logs l ON l.number = w.log JOIN runs r ON r.number = w.log"
            f" WHERE w.position > ?{conditions} ORDER BY w.position LIMIT ?",
            [after, *values, limit],
        )
        return [(row[0], WaitRow._make(row[1:])) for row in portion(rows, size, lambda row: row[-1])]

    def claimable(self, where: Filter, need: Need, limit: int) -> list[Any]:
        return self.execute(*self.claimable_query(where, need, limit))

    def claimable_query(self, where: Filter, need: Need, limit: int) -> tuple[str, list[object]]:
        conditions, values = _conditions(where)
        return (
            "SELECT l.number, l.name, l.token, l.owner FROM logs l JOIN runs r ON r.number = l.number"
            " WHERE l.need > 0 AND l.need = ? AND (l.owner IS NULL OR (l.owner <> ? AND l.owner NOT IN"
            f" (SELECT id FROM heartbeats WHERE expires_at > ?))){conditions} ORDER BY l.number LIMIT ?",
            [int(need), self.id, self.expired_by(), *values, limit],
        )

    def claim(self, where: Filter, need: Need, limit: int) -> Sequence[Lease]:
        # Looking first keeps an idle worker from taking the write lock.
        if not self.claimable(where, need, 1):
            return []
        with self.writing():
            rows = self.claimable(where, need, limit)
            for chunk in _chunks(row[0] for row in rows):
                sql = f"UPDATE logs SET owner = ?, token = token + 1 WHERE number IN {_marks(len(chunk))}"
                self.execute(sql, [self.id, *chunk])
            if rows:
                self.renew()
        return [Lease(name, token + 1, owner is not None) for _, name, token, owner in rows]

    def release(self, keep: Collection[str]) -> None:
        with self.writing():
            held = self.execute("SELECT number, name FROM logs WHERE owner = ?", [self.id])
            for chunk in _chunks(number for number, name in held if name not in keep):
                self.execute(f"UPDATE logs SET owner = NULL WHERE number IN {_marks(len(chunk))}", chunk)

    def due(self, limit: int) -> Due:
        now = self._now_ms()
        past = self.execute(
            "SELECT name FROM logs WHERE deadline <= ? ORDER BY deadline LIMIT ?", [now, limit]
        )
        [ahead] = self.execute(
            "SELECT (SELECT min(deadline) FROM logs WHERE deadline > ?),"
            " (SELECT min(expires_at) FROM heartbeats WHERE expires_at > ? AND id <> ?)",
            [now, now, self.id],
        )
        return Due([name for (name,) in past], min((at for at in ahead if at is not None), default=None))


def _run_row(*row: Any) -> RunRow:
    run = RunRow._make(row)
    return run._replace(
        metadata=json.loads(row[5]), need=Need(row[9]), origins=tuple((row[11] or "").split())
    )
