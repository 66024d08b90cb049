"""A thread that runs blocking operations in order on one session with a database.

The drivers block, and a session must not be used by two threads. So each session has a thread of its own, which takes
jobs from a queue, and the event loop only waits for a job's event. Unlike a thread of Trio's pool, it keeps the order
of its jobs when their callers are cancelled, and can poll the database between them.
"""

from __future__ import annotations

import contextlib
import queue
import threading
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable
from typing import Any, Generic, TypeVar, cast

import attrs
import trio

from .._core.data.errors import JournalError

T = TypeVar("T")


class Blocking(ABC):
    """A session with a database. Only its `SessionThread` calls it."""

    @abstractmethod
    def open(self) -> None:
        """Make the session ready for its first operation."""

    @abstractmethod
    def close(self) -> None:
        """Disconnect, even after a failed `open`."""

    @abstractmethod
    def attempt(self, operation: Callable[[], T]) -> T:
        """Run one operation, again where that is safe and may help. Raise only `JournalError`."""


@attrs.define(eq=False)
class Job(Generic[T]):
    operation: Callable[[], T]
    #: Set once the operation has ended, or has been passed over because nobody waits for it any more.
    done: trio.Event = attrs.field(factory=trio.Event)
    succeeded: bool = False
    value: T | None = None
    error: BaseException | None = None
    abandoned: bool = False

    async def result(self) -> T:
        """If this is cancelled before the operation has begun, it never begins."""
        try:
            await self.done.wait()
        finally:
            self.abandoned = True
        if self.error is not None:
            raise self.error
        return cast("T", self.value)


class SessionThread:
    """The thread calls `between_jobs` after each job, and again after as many seconds as that returned."""

    def __init__(
        self, name: str, session: Blocking, between_jobs: Callable[[], float | None] = lambda: None
    ) -> None:
        self._name, self._session, self._between_jobs = name, session, between_jobs
        self._token = trio.lowlevel.current_trio_token()
        # Each job has a task that waits for it, so the queue is as bounded as they are.
        self._jobs: queue.SimpleQueue[Job[Any] | None] = queue.SimpleQueue()
        self._is_closed = False
        self._stopped = trio.Event()

    @contextlib.asynccontextmanager
    async def serving(self) -> AsyncIterator[None]:
        opening = self.submit(self._session.open)
        threading.Thread(target=self._serve, name=self._name, daemon=True).start()
        try:
            await opening.result()
            yield
        finally:
            self._is_closed = True
            self._jobs.put(None)
            # This cannot be cancelled, and needs no deadline: every operation of a session has its own.
            with trio.CancelScope(shield=True):
                await self._stopped.wait()

    def submit(self, operation: Callable[[], T]) -> Job[T]:
        """Any thread may call this."""
        if self._is_closed:
            raise JournalError("the journal is closed")
        job = Job(operation)
        self._jobs.put(job)
        return job

    def _serve(self) -> None:
        pause, opened = None, False
        try:
            while True:
                with contextlib.suppress(queue.Empty):
                    job = self._jobs.get(timeout=pause)
                    if job is None:
                        return
                    self._perform(job)
                    opened = opened or job.succeeded
                if opened:
                    pause = self._between_jobs()
        finally:
            try:
                self._session.close()
            finally:
                self._token.run_sync_soon(self._stopped.set)

    def _perform(self, job: Job[Any]) -> None:
        if not job.abandoned:
            try:
                job.value, job.succeeded = self._session.attempt(job.operation), True
            except BaseException as error:
                job.error = error
        # A caller may keep the job for long, and what the operation refers to may be large.
        del job.operation
        self._token.run_sync_soon(job.done.set)
