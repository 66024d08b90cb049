"""A SQL journal's blocking sessions as one `Connection`.

There are three, each in a thread of its own, so that a slow call holds up only calls of its own sort:

    writes   appends, heartbeats, claims and what else keeps runs going
    logs     events, snapshots and the index entries of named runs and trees, which a cancel needs
    lists    pages of runs, of waiting records and of the audit, and counts

No write waits for a read. A read first waits for the appends that were asked for before it, because a caller who
lost the reply to one reads its logs to learn whether it was stored.
"""

from __future__ import annotations

import contextlib
import functools
import logging
import time
from collections.abc import AsyncIterator, Callable, Collection, Mapping, Sequence
from typing import Any, Self, TypeVar

import trio

from .._core.data.errors import JournalError
from .._core.fold.need import Need
from .._core.format.audit_rows import AuditFilter, AuditPlace, AuditRow
from .._core.format.rows import Commit, Due, EventRow, Figures, Filter, Lease, Outcome, RunRow, WaitRow
from .._define.journal import Connection
from ._news import News
from ._session_thread import Job, SessionThread
from ._sql_counts import figures
from ._sql_reader import SqlReader
from ._sql_store import SqlStore

logger = logging.getLogger("actors")
T = TypeVar("T")

#: For how many seconds a scrub that is held up tries again.
_SCRUB_PATIENCE = 5.0


class ThreadedConnection(Connection):
    def __init__(self, store: SqlStore, logs: SqlReader, lists: SqlReader) -> None:
        self._store, self._logs, self._lists = store, logs, lists
        self._write_thread = SessionThread("actors-journal", store, self._watch)
        self._log_thread = SessionThread("actors-journal-logs", logs)
        self._list_thread = SessionThread("actors-journal-lists", lists)
        self._token = trio.lowlevel.current_trio_token()
        self._news = News()
        self._next_poll = 0.0
        #: Once this has succeeded, every append that was asked for has taken effect or never will.
        self._last_append: Job[Any] | None = None

    @contextlib.asynccontextmanager
    async def serving(self) -> AsyncIterator[Self]:
        async with self._write_thread.serving(), self._log_thread.serving(), self._list_thread.serving():
            yield self

    def poke(self) -> None:
        """Have the store polled now. Any thread may call this."""
        with contextlib.suppress(JournalError):
            self._write_thread.submit(self._store.poll)

    def _watch(self) -> float:
        """Poll the store if it is time, and pass on its news. This runs in the store's thread."""
        store = self._store
        if time.monotonic() >= self._next_poll:
            self._next_poll = time.monotonic() + store.poll_interval
            with contextlib.suppress(JournalError):
                store.attempt(store.poll)
        if store.has_news:
            self._token.run_sync_soon(self._news.add, store.take_news())
        return max(0.0, self._next_poll - time.monotonic())

    async def _after_earlier_appends(self) -> None:
        if (job := self._last_append) is not None and not job.succeeded:
            await job.done.wait()
            if not job.succeeded:
                self._last_append = self._write_thread.submit(self._store.settle)
                await self._last_append.result()

    async def _read_in(self, thread: SessionThread, operation: Callable[[], T]) -> T:
        await self._after_earlier_appends()
        return await thread.submit(operation).result()

    async def _write(self, operation: Callable[[], T]) -> T:
        return await self._write_thread.submit(operation).result()

    def now(self) -> float:
        return self._store.now()

    async def append(self, commits: Sequence[Commit]) -> Sequence[Outcome]:
        job = self._write_thread.submit(lambda: self._store.append(commits))
        self._last_append = job
        return await job.result()

    async def read(
        self, logs: Mapping[str, int], limit: int | None = None, size: int | None = None
    ) -> Mapping[str, Sequence[EventRow]]:
        return await self._read_in(self._log_thread, lambda: self._logs.read(logs, limit, size))

    async def snapshot(self, log: str) -> bytes | None:
        return await self._read_in(self._log_thread, lambda: self._logs.snapshot(log))

    async def feed(
        self, after: int, limit: int, size: int | None = None, kinds: Collection[str] | None = None
    ) -> Sequence[EventRow]:
        return await self._read_in(self._log_thread, lambda: self._logs.feed(after, limit, size, kinds))

    async def position(self) -> int:
        return await self._read_in(self._log_thread, self._logs.position)

    async def reuses(self, run_id: str) -> int:
        return await self._read_in(self._log_thread, lambda: self._logs.reuses(run_id))

    async def runs(self, where: Filter, after: int, limit: int) -> Sequence[tuple[int, RunRow]]:
        if where.run_ids is None and where.tree is None:
            return await self._read_in(self._list_thread, lambda: self._lists.runs(where, after, limit))
        return await self._read_in(self._log_thread, lambda: self._logs.runs(where, after, limit))

    async def waiting(
        self, where: Filter, kinds: Collection[str] | None, after: int, limit: int, size: int | None = None
    ) -> Sequence[tuple[int, WaitRow]]:
        return await self._read_in(
            self._list_thread, lambda: self._lists.waiting(where, kinds, after, limit, size)
        )

    async def count_waiting(self, where: Filter, kinds: Collection[str] | None) -> int:
        return await self._read_in(self._list_thread, lambda: self._lists.count_waiting(where, kinds))

    async def audit(
        self, where: AuditFilter, after: AuditPlace | None, limit: int, size: int | None = None
    ) -> Sequence[tuple[int, AuditRow]]:
        return await self._read_in(self._list_thread, lambda: self._lists.audit(where, after, limit, size))

    async def figures(self) -> Figures:
        return await self._read_in(
            self._list_thread, lambda: figures(self._lists.execute, self._store.heard_from())
        )

    async def scrub(self) -> None:
        """Each part is a job of its own, so commits go on in between."""
        start, moved_at = 0, time.monotonic()
        try:
            while (reached := await self._write(functools.partial(self._store.scrub, start))) is not None:
                if reached != start:
                    start, moved_at = reached, time.monotonic()
                elif time.monotonic() > moved_at + _SCRUB_PATIENCE:
                    raise JournalError("a long read, such as a backup, is in the way")
        except JournalError as error:
            logger.warning(
                "what was deleted may stay in the journal's files until the next deletion: %s", error
            )

    async def claim(self, where: Filter, need: Need, limit: int) -> Sequence[Lease]:
        return await self._write(lambda: self._store.claim(where, need, limit))

    async def release(self, keep: Collection[str]) -> None:
        await self._write(lambda: self._store.release(keep))

    async def heartbeat(self) -> None:
        await self._write(self._store.heartbeat)

    async def due(self, limit: int) -> Due:
        return await self._write(lambda: self._store.due(limit))

    async def changes(self) -> Collection[str] | None:
        return await self._news.take()
