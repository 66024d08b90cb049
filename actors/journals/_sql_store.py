"""Writing to the tables: appends, leases and the news of other writers. Every method here blocks.

A group of commits is one transaction. The rows of the logs that they name are read first, and each commit is judged
against them in memory, by the rules that all journals share (`_arbiter`). Those that pass add their rows to `_Writes`,
which stores each table's in one statement. SQLite and PostgreSQL subclass this for their locks and heartbeats.
"""

from __future__ import annotations

import json
import secrets
from abc import abstractmethod
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from contextlib import AbstractContextManager
from typing import Any

import attrs

from .._core.data.values import encode
from .._core.fold.need import Need
from .._core.format.rows import Append, Commit, Due, Fence, Filter, Lease, Outcome, RunRow, WaitRow
from .._core.format.tags import hashed
from ._arbiter import advance, is_amendment, judge
from ._news import MAX_UNREAD
from ._session_thread import Blocking
from ._sql import Dialect, Sql, chunks, insert, joined, marks, storable
from ._sql_audit_writes import AuditWrites, delete_audit
from ._sql_conditions import conditions, spaced
from ._sql_counts import add_to_totals, count_run
from ._tags import tags_of

_MUTABLE = ("next_seq", "owner", "token", "updated_at", "status", "need", "deadline", "origins")
_UPSERT_LOGS = "ON CONFLICT (number) DO UPDATE SET " + ", ".join(
    f"{one} = excluded.{one}" for one in _MUTABLE
)
_UPSERT_WAITING = "ON CONFLICT (id) DO UPDATE SET " + ", ".join(
    f"{one} = excluded.{one}" for one in ("changed", "seq", "expires_at", "roles", "barred", "text", "data")
)
_UPSERT_RETIRED = "ON CONFLICT (tag) DO UPDATE SET times = excluded.times"
_UPSERT_SNAPSHOTS = "ON CONFLICT (log) DO UPDATE SET data = excluded.data"
UPSERT_HEARTBEAT = "ON CONFLICT (id) DO UPDATE SET expires_at = excluded.expires_at"
_APPENDED = """
    SELECT (SELECT name FROM logs WHERE number = log), count(*) FROM events
    WHERE position > ? AND position <= ? GROUP BY log"""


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
    opened: dict[str, tuple[Any, ...]] = attrs.field(factory=dict)
    closed: set[str] = attrs.field(factory=set)
    snapshots: dict[int, bytes] = attrs.field(factory=dict)
    deleted: set[int] = attrs.field(factory=set)
    retired: dict[str, int] = attrs.field(factory=dict)
    audit: AuditWrites = attrs.field(factory=AuditWrites)
    totals: Counter[str] = attrs.field(factory=Counter)

    def add(self, log: _Log, append: Append, commit_id: int) -> None:
        first = self.position + 1 - append.expected
        for seq, (kind, data) in enumerate(append.events, append.expected):
            self.events.append((first + seq, log.number, seq, kind, commit_id, data))
        self.position += len(append.events)
        self.logs[log.name] = log
        if append.run is not None:
            self._add_run(log, append.run, is_new=append.expected == 0)
        elif append.due_at is not None:
            log.deadline = append.due_at
        if append.snapshot is not None:
            self.snapshots[log.number] = append.snapshot
        for record_id in append.closed:
            self.closed.add(record_id)
            self.opened.pop(record_id, None)
        for wait in append.opened:
            self._add_wait(log, wait, first + wait.seq)
        for row in append.decided:
            self.audit.add(first + row.seq, log.number, row)
        for seq, result in append.results:
            self.audit.set_result(log.number, seq, result)
        if append.counted:
            self.totals.update(append.counted)

    def _add_run(self, log: _Log, run: RunRow, *, is_new: bool) -> None:
        if (status := str(run.status)) != log.status:
            count_run(self.totals, log.status, -1)
            count_run(self.totals, status, 1)
        log.updated_at, log.status, log.need = run.updated_at, status, int(run.need)
        log.deadline, log.origins = run.deadline, " ".join(run.origins)
        if is_new:
            names = (run.agent, run.root_agent, run.session_id, run.parent_id)
            metadata = json.dumps(run.metadata) if run.metadata else "{}"
            self.runs.append(
                (log.number, *names, metadata, run.created_at, run.owner, encode(run.prompt), run.text())
            )
            self.tags += [(log.number, tag) for tag in tags_of(run)]

    def _add_wait(self, log: _Log, wait: WaitRow, changed: int) -> None:
        """A record keeps its first position, whether that is stored already or comes with this group."""
        position = self.opened[wait.id][0] if wait.id in self.opened else changed
        fixed = (position, log.number, wait.id, wait.kind, wait.created_at, storable(wait.tool))
        voters = spaced(wait.roles), spaced(wait.barred)
        self.opened[wait.id] = (*fixed, changed, wait.seq, wait.expires_at, *voters, wait.text, wait.data)

    def delete(self, log: _Log) -> None:
        self.deleted.add(log.number)
        count_run(self.totals, log.status, -1)


class SqlStore(Blocking):
    """The session that writes. Writers take turns, so positions are in the order of commits."""

    dialect: Dialect
    #: Seconds between calls of `poll`.
    poll_interval: float

    def __init__(self, lease: float) -> None:
        self.id = secrets.token_hex(6)
        self.lease_ms = int(min(lease, 1e9) * 1000)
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
    def poll(self) -> None:
        """Look for what other connections have done, and set `has_news` if there is any."""

    @abstractmethod
    def settle(self) -> None:
        """See to it that an append which failed cannot still take effect."""

    @abstractmethod
    def renew(self) -> None:
        """Extend this connection's life. Called inside `writing`."""

    @abstractmethod
    def living(self) -> Sql:
        """A condition on a row of `heartbeats`: that its connection counts as alive."""

    def heard_from(self) -> Sql:
        """As `living`, for a reader, which may ask from its own thread."""
        return self.living()

    def scrub(self, start: int) -> int | None:
        """Do a short part of `Connection.scrub`. Gives where to go on, which is `start` if it was held up."""
        return None

    @abstractmethod
    def next_death(self) -> float | None:
        """In how many seconds another connection will die, unless it is heard from."""

    def _insert(self, table: str, rows: Iterable[Sequence[object]], tail: str = "") -> None:
        insert(self.execute, table, rows, tail)

    def _logs(self, names: Iterable[str]) -> dict[str, _Log]:
        return {
            row[1]: _Log(*row)
            for chunk in chunks(map(storable, names))
            for row in self.execute(f"SELECT * FROM logs WHERE name IN {marks(len(chunk))}", chunk)
        }

    def _reuses(self, names: Iterable[str]) -> Counter[str]:
        by_tag, counts = {hashed("run_id", name): name for name in names}, Counter[str]()
        for chunk in chunks(by_tag):
            for tag, times in self.execute(
                f"SELECT tag, times FROM retired WHERE tag IN {marks(len(chunk))}", chunk
            ):
                counts[by_tag[tag]] = times
        return counts

    def position(self) -> int:
        return int(self.execute("SELECT last_position FROM counter")[0][0])

    def catch_up(self) -> int:
        """Note which logs others have appended to, and give the last position."""
        position = self.position()
        if position != self.seen:
            gained, appended = position - self.seen, []
            if self._unread is not None and gained + len(self._unread) <= MAX_UNREAD:
                appended = self.execute(_APPENDED, [self.seen, position])
            # A position that no event has was used by an amendment, or by a log that is gone. It names no log.
            if self._unread is None or sum(count for _, count in appended) != gained:
                self._unread = None
            else:
                self._unread.update(name for name, _ in appended)
            self.seen, self.has_news = position, True
        return position

    def take_news(self) -> Collection[str] | None:
        unread, self._unread, self.has_news = self._unread, set(), False
        return unread

    def append(self, commits: Sequence[Commit]) -> Sequence[Outcome]:
        with self.writing():
            writes = _Writes(self.catch_up())
            appends = [append for commit in commits for append in commit.appends]
            heads = self._logs({append.log for append in appends})
            reuses = self._reuses(
                append.log for append in appends if append.reuses is not None or append.retire
            )
            outcomes, leased = [], False
            for commit in commits:
                outcomes.append(judge(commit, heads, reuses, self.id, self._alive))
                if outcomes[-1] is Outcome.COMMITTED:
                    for append in commit.appends:
                        self._stage(writes, heads, append, commit.id)
                        if append.retire > reuses[append.log]:
                            # A hash, since the id of a run that was deleted may itself be something to forget.
                            writes.retired[hashed("run_id", append.log)] = reuses[append.log] = append.retire
                        if not leased and (append.fence is Fence.HOLD or append.fence is Fence.TAKE):
                            leased = True
                            self.renew()
            self._write(writes)
        self.seen = writes.position
        return outcomes

    def _alive(self, worker: str) -> bool:
        living = self.living()
        sql = f"SELECT 1 FROM heartbeats WHERE id = ? AND {living.text}"
        return bool(self.execute(sql, [worker, *living.values]))

    def _stage(self, writes: _Writes, heads: dict[str, _Log], append: Append, commit_id: int) -> None:
        log = heads.get(append.log)
        if log is None:
            if not append.events:
                return
            log = heads[append.log] = _Log(writes.position + 1, append.log, identity=append.identity)
        if amends := is_amendment(append):
            # The others learn of a change by the last position alone.
            writes.position += 1
        if append.delete:
            writes.delete(heads.pop(append.log))
        elif (
            append.events
            or amends
            or append.snapshot is not None
            or append.fence in (Fence.RELEASE, Fence.TAKE)
        ):
            advance(log, append, self.id)
            writes.add(log, append, commit_id)

    def _write(self, writes: _Writes) -> None:
        self._insert("runs", writes.runs)
        self._insert("tags", writes.tags)
        self._write_records(writes)
        self._insert("events", writes.events)
        self._insert("snapshots", writes.snapshots.items(), _UPSERT_SNAPSHOTS)
        writes.audit.write(self.execute, self.dialect)
        add_to_totals(self.execute, writes.totals)
        for chunk in chunks(writes.deleted):
            delete_audit(self.execute, self.dialect, chunk)
            for table in ("events", "tags", "snapshots"):
                self.execute(f"DELETE FROM {table} WHERE log IN {marks(len(chunk))}", chunk)
            for table in ("runs", "logs"):
                self.execute(f"DELETE FROM {table} WHERE number IN {marks(len(chunk))}", chunk)
        self._insert("retired", writes.retired.items(), _UPSERT_RETIRED)
        self._insert(
            "logs",
            (log.row() for log in writes.logs.values() if log.number not in writes.deleted),
            _UPSERT_LOGS,
        )
        if writes.position != self.seen:
            self.execute("UPDATE counter SET last_position = ?", [writes.position])

    def _write_records(self, writes: _Writes) -> None:
        """The old go first, as a new record may have the id of one whose log was deleted."""
        for chunk in chunks(writes.closed):
            self._delete_records(f"id IN {marks(len(chunk))}", chunk)
        for chunk in chunks(writes.deleted):
            self._delete_records(f"log IN {marks(len(chunk))}", chunk)
        opened = [row for row in writes.opened.values() if row[1] not in writes.deleted]
        self._insert("waiting", opened, _UPSERT_WAITING)
        # A record that was there already is at none of these positions, and has its tags.
        for chunk in chunks(row[0] for row in opened):
            self.execute(
                "INSERT INTO waiting_tags SELECT w.position, t.tag FROM waiting w, tags t"
                f" WHERE w.position IN {marks(len(chunk))} AND t.log = w.log",
                chunk,
            )

    def _delete_records(self, which: str, values: Sequence[object]) -> None:
        theirs = self.dialect.among.format(f"SELECT position FROM waiting WHERE {which}")
        self.execute(f"DELETE FROM waiting_tags WHERE position {theirs}", values)
        self.execute(f"DELETE FROM waiting WHERE {which}", values)

    def heartbeat(self) -> None:
        with self.writing():
            self.renew()

    def bury(self, worker: str) -> None:
        """Record that a connection is dead. Its runs keep its name, so the next holder knows to recover."""
        with self.writing():
            self.execute("DELETE FROM heartbeats WHERE id = ?", [worker])

    def claimable(self, where: Filter, need: Need, limit: int) -> list[Any]:
        return self.execute(*self.claimable_query(where, need, limit))

    def claimable_query(self, where: Filter, need: Need, limit: int) -> tuple[str, list[object]]:
        """As for a page, the order is that of one index alone, so that a long queue is walked and not sorted."""
        living, tests = self.living(), conditions(where, self.dialect)
        test = joined("AND", [*tests.runs, *tests.logs] or [Sql("1 = 1")])
        return (
            "SELECT l.number, l.name, l.token, l.owner FROM logs l JOIN runs r ON r.number = l.number"
            f" WHERE l.need > 0 AND l.need {self.dialect.among.format('SELECT CAST(? AS bigint)')}"
            " AND (l.owner IS NULL OR (l.owner <> ? AND l.owner NOT IN"
            f" (SELECT id FROM heartbeats WHERE {living.text}))) AND {test.text}"
            " ORDER BY l.need, l.number LIMIT ?",
            [int(need), self.id, *living.values, *test.values, limit],
        )

    def claim(self, where: Filter, need: Need, limit: int) -> Sequence[Lease]:
        # Looking first keeps an idle worker from taking the write lock.
        if not self.claimable(where, need, 1):
            return []
        with self.writing():
            rows = self.claimable(where, need, limit)
            for chunk in chunks(row[0] for row in rows):
                sql = f"UPDATE logs SET owner = ?, token = token + 1 WHERE number IN {marks(len(chunk))}"
                self.execute(sql, [self.id, *chunk])
            if rows:
                self.renew()
        return [Lease(name, token + 1, owner is not None) for _, name, token, owner in rows]

    def release(self, keep: Collection[str]) -> None:
        with self.writing():
            held = self.execute("SELECT number, name FROM logs WHERE owner = ?", [self.id])
            for chunk in chunks(number for number, name in held if name not in keep):
                self.execute(f"UPDATE logs SET owner = NULL WHERE number IN {marks(len(chunk))}", chunk)

    def due(self, limit: int) -> Due:
        life_left, now = self.next_death(), round(self.now() * 1000)
        past = self.execute(
            "SELECT name FROM logs WHERE deadline <= ? ORDER BY deadline LIMIT ?", [now, limit]
        )
        [(deadline,)] = self.execute("SELECT min(deadline) FROM logs WHERE deadline > ?", [now])
        ahead = (deadline, None if life_left is None else now + round(life_left * 1000) + 1)
        return Due([name for (name,) in past], min((at for at in ahead if at is not None), default=None))
