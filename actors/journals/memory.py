"""A journal in memory."""

from __future__ import annotations

import contextlib
import itertools
import math
import operator
from collections import Counter
from collections.abc import AsyncIterator, Collection, Iterable, Mapping, Reversible, Sequence
from typing import TypeAlias

import attrs
import trio
from sortedcontainers import SortedList

from .._core.data.log_names import RESERVED
from .._core.data.values import canonical
from .._core.fold.need import Need
from .._core.format.audit_rows import AuditFilter, AuditPlace, AuditRow
from .._core.format.rows import (
    COMMITTED,
    HOLD,
    RELEASE,
    RUNNABLE,
    TAKE,
    Append,
    Commit,
    Due,
    EventRow,
    Figures,
    Filter,
    Lease,
    Outcome,
    RunRow,
    WaitRow,
)
from .._define.journal import Connection, Journal
from ._arbiter import advance, judge
from ._clock import steady_clock, wall_clock
from ._memory_audit import MemoryAudit
from ._memory_waiting import MemoryWaiting, fits
from ._news import News
from ._portion import portion

# An `EventRow` as a plain tuple, which the cycle collector need not keep visiting.
_Stored: TypeAlias = tuple[str, int, str, bytes, int, int, int]
_DATA = operator.attrgetter("data")


@attrs.define(eq=False)
class _Log:
    number: int
    identity: int
    events: list[_Stored]
    run: RunRow | None = None
    snapshot: bytes | None = None
    deadline: int | None = None
    next_seq: int = 0
    owner: str | None = None
    token: int = 0

    def position_of(self, seq: int) -> int:
        return self.events[seq][5]


class MemoryJournal(Journal):
    """A journal that lasts as long as this object, and holds every run until its session is deleted.

    Runtimes in one thread may share it, at once or one after another, as processes share a file.
    """

    def __init__(self) -> None:
        self._logs: dict[str, _Log] = {}
        # The event at position p is `_feed[p - 1]`. A deleted one leaves None.
        self._feed: list[_Stored | None] = []
        self._needy: dict[str, _Log] = {}
        self._waiting = MemoryWaiting()
        self._audit = MemoryAudit()
        self._statuses, self._totals = Counter[str](), Counter[str]()
        self._deadlines: SortedList[tuple[int, str]] = SortedList()
        self._retired = Counter[str]()
        self._connections: dict[str, _MemoryConnection] = {}
        self._numbers = itertools.count(1)

    @contextlib.asynccontextmanager
    async def connect(self, *, lease: float) -> AsyncIterator[Connection]:
        connection = _MemoryConnection(self, f"w{next(self._numbers)}", lease)
        self._connections[connection.id] = connection
        try:
            yield connection
        finally:
            del self._connections[connection.id]
            connection.announce(())

    def _store(self, append: Append, commit_id: int, me: str) -> None:
        name, feed = append.log, self._feed
        log = self._logs.get(name)
        if log is None:
            if not append.events:
                return
            log = self._logs[name] = _Log(len(feed) + 1, append.identity, [])
        if append.delete:
            self._delete(name, log)
            if append.retire > self._retired[name]:
                self._retired[name] = append.retire
            return
        for kind, data in append.events:
            row = (name, len(log.events), kind, data, commit_id, len(feed) + 1, log.identity)
            feed.append(row)
            log.events.append(row)
        advance(log, append, me)
        if (run := append.run) is not None:
            self._index_run(name, log, run)
        elif append.due_at is not None:
            self._move_deadline(name, log, append.due_at)
        if append.snapshot is not None:
            log.snapshot = append.snapshot
        if append.closed or append.opened or append.decided or append.results or append.counted:
            self._index_records(log, append)

    def _index_run(self, name: str, log: _Log, run: RunRow) -> None:
        if log.run is None:
            self._statuses[run.status] += 1
        elif log.run.status != run.status:
            self._statuses[log.run.status] -= 1
            self._statuses[run.status] += 1
        log.run = run
        if run.need:
            self._needy[name] = log
        else:
            self._needy.pop(name, None)
        if run.deadline != log.deadline:
            self._move_deadline(name, log, run.deadline)

    def _index_records(self, log: _Log, append: Append) -> None:
        for record_id in append.closed:
            self._waiting.discard(record_id)
        for wait in append.opened:
            self._waiting.put(log.position_of(wait.seq), wait)
        for row in append.decided:
            self._audit.add(log.position_of(row.seq), row)
        for seq, result in append.results:
            self._audit.set_result(log.position_of(seq), result)
        for name, amount in append.counted.items():
            self._totals[name] += amount

    def _move_deadline(self, name: str, log: _Log, deadline: int | None) -> None:
        if log.deadline is not None:
            self._deadlines.remove((log.deadline, name))
        if deadline is not None:
            self._deadlines.add((deadline, name))
        log.deadline = deadline

    def _delete(self, name: str, log: _Log) -> None:
        self._move_deadline(name, log, None)
        self._needy.pop(name, None)
        del self._logs[name]
        for *_, position, _ in log.events:
            self._feed[position - 1] = None
            self._waiting.discard_at(position)
            self._audit.discard(position)
        if log.run is not None:
            self._statuses[log.run.status] -= 1


def _matches(run: RunRow | None, where: Filter) -> bool:
    return (
        run is not None
        and (where.agents is None or run.agent in where.agents)
        and (where.root_agents is None or run.root_agent in where.root_agents)
        and (where.statuses is None or run.status in where.statuses)
        and (where.session_id is None or run.session_id == where.session_id)
        and (where.run_ids is None or run.run_id in where.run_ids)
        and (where.tree is None or run.run_id == where.tree or run.run_id.startswith(where.tree + RESERVED))
        and (where.origin is None or where.origin in run.origins)
        and (where.metadata is None or _has(run.metadata, where.metadata))
    )


def _touched(commit: Commit) -> list[str]:
    return [one.log for one in commit.appends if one.events or one.run or one.delete or one.fence is RELEASE]


def _has(metadata: Mapping[str, object], wanted: Mapping[str, object]) -> bool:
    return all(
        key in metadata and metadata[key] == value and canonical(metadata[key]) == canonical(value)
        for key, value in wanted.items()
    )


class _MemoryConnection(Connection):
    def __init__(self, journal: MemoryJournal, name: str, lease: float) -> None:
        self.id = name
        self._journal = journal
        self._lease = lease
        self._clock = wall_clock()
        self._steady_clock = steady_clock()
        self._expires = -math.inf
        self._news = News()

    def now(self) -> float:
        return self._clock()

    def announce(self, logs: Collection[str]) -> None:
        for other in self._journal._connections.values():
            if other is not self:
                other._news.add(logs)

    def _alive(self, name: str) -> bool:
        holder = self._journal._connections.get(name)
        return holder is not None and holder._life_left() > 0

    def _life_left(self) -> float:
        return self._expires - self._steady_clock()

    def _living_others(self) -> list[_MemoryConnection]:
        return [
            one for one in self._journal._connections.values() if one is not self and one._life_left() > 0
        ]

    async def append(self, commits: Sequence[Commit]) -> Sequence[Outcome]:
        return [self._append(commit) for commit in commits]

    def _append(self, commit: Commit) -> Outcome:
        journal = self._journal
        outcome = judge(commit, journal._logs, journal._retired, self.id, self._alive)
        if outcome is COMMITTED:
            for append in commit.appends:
                journal._store(append, commit.id, self.id)
                if append.fence is HOLD or append.fence is TAKE:
                    self._renew()
            if len(journal._connections) > 1 and (touched := _touched(commit)):
                self.announce(touched)
        return outcome

    async def read(
        self, logs: Mapping[str, int], limit: int | None = None, size: int | None = None
    ) -> Mapping[str, Sequence[EventRow]]:
        stored, found = self._journal._logs, {}
        for name, seq in logs.items():
            rows = stored[name].events[seq : None if limit is None else seq + limit] if name in stored else ()
            found[name] = portion(map(EventRow._make, rows), size, _DATA) if rows else []
        return found

    async def snapshot(self, log: str) -> bytes | None:
        stored = self._journal._logs.get(log)
        return None if stored is None else stored.snapshot

    async def feed(
        self, after: int, limit: int, size: int | None = None, kinds: Collection[str] | None = None
    ) -> Sequence[EventRow]:
        feed = self._journal._feed
        stored = (feed[index] for index in range(after, len(feed)))
        rows = map(EventRow._make, itertools.islice(filter(None, stored), limit))
        shown = (row if kinds is None or row.kind in kinds else row._replace(data=b"") for row in rows)
        return portion(shown, size, _DATA)

    async def position(self) -> int:
        return len(self._journal._feed)

    async def reuses(self, run_id: str) -> int:
        return self._journal._retired[run_id]

    async def runs(self, where: Filter, after: int, limit: int) -> Sequence[tuple[int, RunRow]]:
        stored = self._journal._logs
        logs: Reversible[_Log] = stored.values()
        if where.run_ids is not None:
            logs = sorted({stored[one] for one in where.run_ids if one in stored}, key=lambda log: log.number)
        if where.newest_first:
            past = (log for log in reversed(logs) if not after or log.number < after)
        else:
            past = (log for log in logs if log.number > after)
        found = ((log.number, log.run) for log in past if log.run and _matches(log.run, where))
        if where.words:
            found = (one for one in found if all(map(one[1].text().__contains__, where.words)))
        return list(itertools.islice(found, limit))

    async def waiting(
        self, where: Filter, kinds: Collection[str] | None, after: int, limit: int, size: int | None = None
    ) -> Sequence[tuple[int, WaitRow]]:
        found = itertools.islice(self._records(where, kinds, after), limit)
        return portion(((at, WaitRow(*row[:6])) for at, row in found), size, lambda one: one[1].data)

    def _records(
        self, where: Filter, kinds: Collection[str] | None, after: int
    ) -> Iterable[tuple[int, WaitRow]]:
        logs, rows = self._journal._logs, self._journal._waiting.past(after, by_change=where.by_change)
        return (
            one for one in rows if fits(one[1], where, kinds) and _matches(logs[one[1].run_id].run, where)
        )

    async def count_waiting(self, where: Filter, kinds: Collection[str] | None) -> int:
        return sum(1 for _ in self._records(where, kinds, 0))

    async def audit(
        self, where: AuditFilter, after: AuditPlace | None, limit: int, size: int | None = None
    ) -> Sequence[tuple[int, AuditRow]]:
        found = itertools.islice(self._journal._audit.matching(where, after), limit)
        return portion(found, size, lambda one: one[1].data)

    async def figures(self) -> Figures:
        journal = self._journal
        idle_since = [
            log.run.updated_at
            for log in journal._needy.values()
            if log.run and log.run.need in RUNNABLE and (log.owner is None or not self._alive(log.owner))
        ]
        unattended = len(idle_since), min(idle_since, default=None)
        return Figures(
            dict(+journal._statuses), journal._waiting.by_kind(), unattended, dict(journal._totals)
        )

    async def claim(self, where: Filter, need: Need, limit: int) -> Sequence[Lease]:
        needy = self._journal._needy
        logs = (
            needy.values() if where.run_ids is None else (needy[one] for one in where.run_ids if one in needy)
        )
        free = [
            log
            for log in logs
            if (log.owner is None or (log.owner != self.id and not self._alive(log.owner)))
            and log.run is not None
            and log.run.need is need
            and _matches(log.run, where)
        ]
        leases = []
        for log in sorted(free, key=lambda log: log.number)[:limit]:
            leases.append(Lease(log.events[0][0], log.token + 1, log.owner is not None))
            log.owner, log.token = self.id, log.token + 1
        if leases:
            self._renew()
        return leases

    async def release(self, keep: Collection[str]) -> None:
        for name, log in self._journal._logs.items():
            if log.owner == self.id and name not in keep:
                log.owner = None
        self.announce(())

    async def heartbeat(self) -> None:
        self._renew()

    def _renew(self) -> None:
        now = self._steady_clock()
        if self._expires <= now:
            # The others must learn that there is a lease to watch.
            self.announce(())
        self._expires = now + self._lease

    async def due(self, limit: int) -> Due:
        now, deadlines = round(self._clock() * 1000), self._journal._deadlines
        split = deadlines.bisect_left((now + 1, ""))
        ahead = [now + round(other._life_left() * 1000) + 1 for other in self._living_others()]
        ahead += [at for at, _ in deadlines[split : split + 1]]
        return Due([name for _, name in deadlines[: min(split, limit)]], min(ahead, default=None))

    async def changes(self) -> Collection[str] | None:
        # A death is news too, since a caller who waits for `next_at` is late if the wall clock steps back.
        while True:
            living = self._living_others()
            left = min((other._life_left() for other in living), default=math.inf)
            with trio.move_on_after(max(left, 0) + 0.002):
                return await self._news.take()
            if any(other._life_left() <= 0 for other in living):
                return ()
