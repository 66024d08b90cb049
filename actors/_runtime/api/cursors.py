"""Iterators that are places in the journal. One holds no task, so leaving it or reading slowly costs nothing.

A queue for each reader would either grow without limit or make runs wait for the slowest. So nothing is pushed. A
cursor remembers a position, reads one page past it when it is asked for more, and at the end of the journal waits
to be woken (`store/interests.py`). The position is all that it needs, which is why `.cursor` can go on in another
process.
"""

from __future__ import annotations

import logging
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Awaitable, Callable, Collection, Iterable, Sequence
from typing import Generic, Self, TypeVar

import trio

from ..._core.data.errors import DamagedLog, InvalidArguments, NotFound
from ..._core.data.events import (
    ApprovalRequested,
    Event,
    InputRequested,
    RecordAmended,
    RecordEscalated,
    ResultRequested,
    RunEnded,
    VoteCast,
)
from ..._core.data.records import Record
from ..._core.fold.record_views import record_of
from ..._core.format.codec import RUN_KINDS, decode_wait
from ..._core.format.rows import EventRow, Filter, WaitRow
from ..signal import Signal
from ..store.cached_fold import CachedFold
from ..store.history import page_from
from ..store.interests import Interest
from ..store.pace import PAGE_BYTES, PAGE_ROWS
from ..store.reading import is_full
from ..store.store import Store

logger = logging.getLogger("actors")
T = TypeVar("T")
Row = TypeVar("Row")

_CHANGED_BY = (RecordAmended.kind, VoteCast.kind, RecordEscalated.kind)
_OPENED_BY: dict[str, type[Event]] = {
    "approval": ApprovalRequested,
    "input": InputRequested,
    "deferred": ResultRequested,
    "in_doubt": ResultRequested,
}
# Records that were fetched longer ago than this may have been decided since, and are fetched again.
_SHELF_LIFE = 0.25
_BY_CHANGE = Filter(by_change=True)


def position_of(cursor: str | int | None, start: int = 0) -> int:
    if cursor is None:
        return start
    text = str(cursor)
    if text != "-1" and not (text.isascii() and text.isdigit() and len(text) < 19):
        raise InvalidArguments(f"after= takes the .cursor of an earlier page or iterator, not {cursor!r:.80}")
    return max(int(text), start)


class Page(list[T]):
    """A list, with the `cursor` to pass as `after=` for the next page. It is None on the last page."""

    def __init__(self, items: Iterable[T], cursor: str | None) -> None:
        super().__init__(items)
        self.cursor = cursor


class Cursor(ABC, Generic[T]):
    """An async iterator over the journal. It ends when its runtime is closed, or by `aclose` from any task.

    Cancelling a step loses nothing. Pass `cursor` as `after=` to go on from here, in any process.
    """

    def __init__(self, store: Store, position: int, suffix: str = "") -> None:
        self._store = store
        self._suffix = suffix
        self._position = position
        self._closed = False
        self._fetching: trio.Event | None = None

    @property
    def cursor(self) -> str:
        """The place after the last item that was yielded."""
        return f"{self._position}{self._suffix}"

    def __repr__(self) -> str:
        return f"<Cursor after {self.cursor}>"

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> T:
        await trio.lowlevel.checkpoint()
        while not self._closed and not self._store.closed:
            if (item := self._next()) is not None:
                return item
            await self._fetch_once()
        raise StopAsyncIteration

    async def _next_in_memory(
        self, wake: Callable[[], None], woken: Callable[[], Awaitable[None]]
    ) -> T | None:
        """A step on either loop, or None if it takes Trio's I/O. `woken()` waits for the next `wake()`."""
        return None

    async def _fetch_once(self) -> None:
        """Tasks that share a cursor share its fetches, so that each item goes to one of them."""
        if self._fetching is not None:
            await self._fetching.wait()
            return
        self._fetching = trio.Event()
        try:
            await self._fetch()
        finally:
            self._fetching.set()
            self._fetching = None

    async def aclose(self) -> None:
        """End the iteration."""
        self._closed = True
        self._wake()
        await trio.lowlevel.checkpoint()

    @abstractmethod
    def _next(self) -> T | None:
        """An item that is at hand."""

    @abstractmethod
    async def _fetch(self) -> None:
        """Bring more to hand, or wait until there may be more."""

    @abstractmethod
    def _wake(self) -> None:
        """Make `_fetch` return."""


class _IndexCursor(Cursor[T], Generic[T, Row]):
    """It holds one page at most, and is woken only by events of the `kinds` that can bring it anything."""

    #: Whether its queries cost more for each event that has come since, whatever its kind.
    _reads_the_feed = False

    def __init__(self, store: Store, after: str | None, kinds: Collection[str]) -> None:
        super().__init__(store, position_of(after))
        self._wanted = kinds
        self._rows: deque[Row] = deque()
        self._fetched_at = 0.0
        #: Set while the last page has reached the end of the index.
        self._more: Interest | None = None

    @abstractmethod
    async def _query(self) -> tuple[Sequence[Row], bool]:
        """The next page, and whether more may follow it."""

    async def _fetch(self) -> None:
        if self._more is None:
            await self._store.pace.pause()
        else:
            await self._more.woken.wait()
            self._position = max(self._position, self._more.skip_to)
        if not self._closed and not self._store.closed:
            more = self._store.interests.add(self._wanted, may_skip=self._reads_the_feed)
            rows, has_more = await self._query()
            self._rows, self._more = deque(rows), None if has_more else more
            self._fetched_at = trio.current_time()

    def _wake(self) -> None:
        if self._more is not None:
            self._more.woken.set()


def waiting_record(row: WaitRow, now: int) -> Record | None:
    """None for one that has expired, or cannot be read."""
    if row.expires_at is not None and row.expires_at <= now:
        return None
    try:
        return record_of(decode_wait(row.id, row.data).wait())
    except DamagedLog as error:
        logger.error("run %s is damaged: %s", row.run_id, error)
        return None


class RecordCursor(_IndexCursor[Record, tuple[int, WaitRow]]):
    def __init__(self, store: Store, kind: str, after: str | None) -> None:
        super().__init__(store, after, (_OPENED_BY[kind].kind, *_CHANGED_BY))
        self._kinds = (kind,)

    async def _query(self) -> tuple[Sequence[tuple[int, WaitRow]], bool]:
        rows = await self._store.connection.waiting(
            _BY_CHANGE, self._kinds, self._position, PAGE_ROWS, PAGE_BYTES
        )
        return rows, is_full([row for _, row in rows], PAGE_ROWS)

    def _next(self) -> Record | None:
        if self._rows and trio.current_time() - self._fetched_at > _SHELF_LIFE:
            self._rows, self._more = deque(), None
        while self._rows:
            self._position, row = self._rows.popleft()
            record = waiting_record(row, self._store.now())
            if record is not None and not self._has_moved_on(row, record.metadata.get("identity", 0)):
                return record
        return None

    def _has_moved_on(self, row: WaitRow, identity: int) -> bool:
        """Whether this process knows that the record has been decided or amended since it was fetched."""
        state = getattr(self._store.folds.get(row.run_id), "state", None)
        if state is None or state.identity != identity or state.next_seq <= row.seq:
            return False
        wait = state.open_wait(row.id)
        return wait is None or wait.seq != row.seq


class FeedCursor(_IndexCursor[Event, EventRow]):
    _reads_the_feed = True

    def __init__(
        self, store: Store, kinds: Collection[str] | None, after: str | None, session: str | None
    ) -> None:
        super().__init__(store, after, RUN_KINDS if kinds is None else kinds)
        self._session = session
        #: With a session, the identities of those of its runs that are on the page at hand.
        self._members: dict[str, int] = {}

    async def _query(self) -> tuple[Sequence[EventRow], bool]:
        kinds = None if self._wanted is RUN_KINDS else self._wanted
        rows = await self._store.connection.feed(self._position, PAGE_ROWS, PAGE_BYTES, kinds)
        if self._session is not None and rows:
            where = Filter(run_ids={row.log for row in rows}, session_id=self._session)
            found = await self._store.connection.runs(where, 0, len(rows))
            self._members = {run.run_id: run.identity for _, run in found}
        return rows, is_full(rows, PAGE_ROWS)

    def _next(self) -> Event | None:
        while self._rows:
            row = self._rows.popleft()
            self._position = row.position
            if row.kind in self._wanted and (
                self._session is None or self._members.get(row.log) == row.identity
            ):
                try:
                    return row.event()
                except DamagedLog as error:
                    logger.error("run %s is damaged: %s", row.log, error)
        return None


class RunEvents(Cursor[Event]):
    """One run's events, through its last. The cursor is an event's `seq`, `@` and the run's identity."""

    def __init__(self, store: Store, run_id: str, identity: int, after: str | int | None) -> None:
        if isinstance(after, str) and "@" in after:
            after, _, meant = after.partition("@")
            if meant != str(identity):
                raise NotFound(f"the cursor is not one of the run {run_id!r}, but of another that had its id")
        super().__init__(store, position_of(after, -1), f"@{identity}")
        self._run_id = run_id
        self._identity = identity
        self._rows: deque[EventRow] = deque()
        self.woken = Signal()

    def _next(self) -> Event | None:
        if not self._rows:
            return None
        row = self._rows.popleft()
        event = row.event()
        self._position, self._closed = row.seq, isinstance(event, RunEnded)
        return event

    async def _fetch(self) -> None:
        """Bring new events to hand, or wait until the log moves or `woken` fires."""
        store, moved = self._store, self.woken.next()
        cached = store.pin(self._run_id)
        cached.watchers.append(self.woken.fire)
        try:
            if self.must_read(cached):
                await self._read()
            if not self._rows and not self._closed and not store.closed:
                cached.raise_fault()
                await moved.wait()
        finally:
            cached.watchers.remove(self.woken.fire)
            store.unpin(cached)

    def must_read(self, cached: CachedFold) -> bool:
        """False if the run's fold shows that it goes on, and has no event that was not yielded."""
        state = cached.state
        is_current = not cached.is_stale and state is not None and state.identity == self._identity
        return not is_current or state.end is not None or state.next_seq > self._position + 1

    async def _read(self) -> None:
        # From the last event that was yielded, to learn whether that one ended the run.
        rows = await page_from(self._store, self._run_id, self._position + 1)
        rows = [row for row in rows if row.identity == self._identity]
        self._rows = deque(row for row in rows if row.seq > self._position)
        if not self._rows:
            if rows:
                self._closed = isinstance(rows[-1].event(), RunEnded)
            else:
                self._closed = (
                    await self._store.state(self._run_id, self._identity, whole=False)
                ).end is not None

    def _wake(self) -> None:
        self.woken.fire()
