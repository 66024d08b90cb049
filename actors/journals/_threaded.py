"""A blocking `SqlStore` as a `Connection`: one thread serves it, so the event loop never waits on it."""

from __future__ import annotations

import contextlib
import queue
import threading
import time
from abc import abstractmethod
from collections.abc import AsyncIterator, Callable, Collection, Mapping, Sequence
from typing import Any, TypeVar

import attrs
import trio

from .._core.data.errors import JournalError
from .._core.fold.need import Need
from .._core.format.rows import Commit, Due, EventRow, Filter, Lease, Outcome, RunRow, WaitRow
from .._define.journal import Connection
from ._news import News
from ._sql import SqlStore

T = TypeVar("T")


class BlockingStore(SqlStore):
    """What the thread needs besides the tables."""

    #: Seconds between calls of `poll`.
    poll_interval: float

    @abstractmethod
    def open(self) -> None:
        """Connect, and make the tables or check their format."""

    @abstractmethod
    def close(self) -> None:
        """Give up this connection's life and disconnect, even after a failed `open`."""

    @abstractmethod
    def poll(self) -> None:
        """Look for what other connections have done, and set `has_news` if there is any."""

    @abstractmethod
    def attempt(self, operation: Callable[[], T]) -> T:
        """Run one operation, again where that is safe and may help. Raise only `JournalError`."""


@attrs.define(eq=False)
class _Job:
    operation: Callable[[], Any]
    done: trio.Event = attrs.field(factory=trio.Event)
    value: Any = None
    error: BaseException | None = None
    abandoned: bool = False


class ThreadedConnection(Connection):
    def __init__(self, store: BlockingStore) -> None:
        self._store = store
        self._token = trio.lowlevel.current_trio_token()
        # Each job has a task that waits for it, so the queue is as bounded as they are.
        self._jobs: queue.SimpleQueue[_Job | None] = queue.SimpleQueue()
        self._news = News()
        self._stopped = trio.Event()

    @classmethod
    @contextlib.asynccontextmanager
    async def serving(cls, store: BlockingStore) -> AsyncIterator[Connection]:
        self = cls(store)
        thread = threading.Thread(target=self._serve, name="actors-journal", daemon=True)
        opening = _Job(store.open)
        self._jobs.put(opening)
        thread.start()
        try:
            await self._wait(opening)
            yield self
        finally:
            self._jobs.put(None)
            # This cannot be cancelled, and needs no deadline: every operation of a store has its own.
            with trio.CancelScope(shield=True):
                await self._stopped.wait()

    def poke(self) -> None:
        """Have the thread call `poll` now. Any thread may call this."""
        self._jobs.put(_Job(self._store.poll))

    def _serve(self) -> None:
        store, next_poll, opened = self._store, 0.0, False
        try:
            while True:
                with contextlib.suppress(queue.Empty):
                    job = self._jobs.get(timeout=max(0.0, next_poll - time.monotonic()))
                    if job is None:
                        return
                    self._perform(job)
                    opened = opened or job.error is None
                if time.monotonic() >= next_poll:
                    next_poll = time.monotonic() + store.poll_interval
                    if opened:
                        with contextlib.suppress(JournalError):
                            store.attempt(store.poll)
                if store.has_news:
                    self._token.run_sync_soon(self._news.add, store.take_news())
        finally:
            try:
                store.close()
            finally:
                self._token.run_sync_soon(self._stopped.set)

    def _perform(self, job: _Job) -> None:
        if not job.abandoned:
            try:
                job.value = self._store.attempt(job.operation)
            except BaseException as error:
                job.error = error
            self._token.run_sync_soon(job.done.set)

    async def _wait(self, job: _Job) -> Any:
        try:
            await job.done.wait()
        finally:
            job.abandoned = True
        if job.error is not None:
            raise job.error
        return job.value

    async def _call(self, operation: Callable[[], T]) -> T:
        if self._stopped.is_set():
            raise JournalError("the journal is closed")
        job = _Job(operation)
        self._jobs.put(job)
        value: T = await self._wait(job)
        return value

    def now(self) -> float:
        return self._store.now()

    async def append(self, commits: Sequence[Commit]) -> Sequence[Outcome]:
        return await self._call(lambda: self._store.append(commits))

    async def read(
        self, logs: Mapping[str, int], limit: int | None = None, size: int | None = None
    ) -> Mapping[str, Sequence[EventRow]]:
        return await self._call(lambda: self._store.read(logs, limit, size))

    async def snapshot(self, log: str) -> bytes | None:
        return await self._call(lambda: self._store.snapshot(log))

    async def feed(
        self, after: int, limit: int, size: int | None = None, kinds: Collection[str] | None = None
    ) -> Sequence[EventRow]:
        return await self._call(lambda: self._store.feed(after, limit, size, kinds))

    async def position(self) -> int:
        return await self._call(self._store.position)

    async def reuses(self, run_id: str) -> int:
        return await self._call(lambda: self._store.reuses(run_id))

    async def runs(self, where: Filter, after: int, limit: int) -> Sequence[tuple[int, RunRow]]:
        return await self._call(lambda: self._store.runs(where, after, limit))

    async def waiting(
        self, where: Filter, kinds: Collection[str] | None, after: int, limit: int, size: int | None = None
    ) -> Sequence[tuple[int, WaitRow]]:
        return await self._call(lambda: self._store.waiting(where, kinds, after, limit, size))

    async def claim(self, where: Filter, need: Need, limit: int) -> Sequence[Lease]:
        return await self._call(lambda: self._store.claim(where, need, limit))

    async def release(self, keep: Collection[str]) -> None:
        await self._call(lambda: self._store.release(keep))

    async def heartbeat(self) -> None:
        await self._call(self._store.heartbeat)

    async def due(self, limit: int) -> Due:
        return await self._call(lambda: self._store.due(limit))

    async def changes(self) -> Collection[str] | None:
        return await self._news.take()
