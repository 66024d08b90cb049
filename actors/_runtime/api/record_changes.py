"""The changes to records that a named reader has yet to hear of. `actors.notify` is built on this.

The changes are not stored as such. They are read from the feed, past a position that the journal keeps under the
reader's name (`worker/stored_cursor.py`). That position moves only once the reader has asked for the next change,
so a crash repeats a change and never loses one.
"""

from __future__ import annotations

import contextlib
import itertools
import logging
import math
from collections import deque
from collections.abc import Awaitable, Callable, Iterator, Sequence, Set

import trio

from ..._core.data import events as ev
from ..._core.data.errors import DamagedLog, NotFound
from ..._core.data.record_change import CHANGES, RecordChange
from ..._core.fold.call import Wait
from ..._core.fold.record_views import moment, record_of
from ..._core.format.rows import EventRow
from ..store.cached_fold import CachedFold
from ..store.pace import PAGE_BYTES, PAGE_ROWS
from ..store.store import Store
from ..worker.stored_cursor import StoredCursor
from ..worker.supervisor import RETRY_AFTER
from .cursors import Cursor

logger = logging.getLogger("actors")

# A change is yielded only within so many seconds of a save, which shows that the lease still holds.
_SAVE_LASTS = 0.1
_PASSED = (ev.ApprovalRequested.kind, ev.ApprovalDecided.kind)


def _worth_a_look(rows: Sequence[EventRow]) -> Iterator[EventRow]:
    """A grant may pass thousands of calls a second. Each is a request and its end, side by side in one commit."""
    passed = set[int]()
    for row, following in itertools.pairwise(rows):
        if (row.kind, following.kind) == _PASSED and row.commit_id == following.commit_id:
            with contextlib.suppress(DamagedLog):
                if vars(row.event())["record_id"] == vars(following.event())["record_id"]:
                    passed |= {row.position, following.position}
    return (row for row in rows if row.kind in CHANGES and row.position not in passed)


class RecordChanges(Cursor[RecordChange]):
    """It ends at the position `end`. It takes the stored cursor's lease only if there is anything before that."""

    def __init__(
        self, store: Store, stored: StoredCursor, end: int, find: Callable[[str], Awaitable[Wait]]
    ) -> None:
        super().__init__(store, 0)
        self._stored = stored
        self._end = end
        self._find = find
        self._rows: deque[EventRow] = deque()
        #: The store forgets the fold of a run that has ended, so it is kept here for that run's next change.
        self._pinned: dict[str, CachedFold] = {}
        self._ready: tuple[int, RecordChange] | None = None
        #: The place through which the reader has finished. It is None until the place has been read under the lease.
        self._done: int | None = None
        self._saved_at = -math.inf

    def _next(self) -> RecordChange | None:
        if self._ready is None:
            return None
        (self._position, change), self._ready = self._ready, None
        return change

    def _wake(self) -> None:
        """A fetch never waits for long."""

    async def aclose(self) -> None:
        self._closed = True
        # The writer's own timeout is this shield's deadline.
        with trio.CancelScope(shield=True):
            if self._fetching is not None:
                await self._fetching.wait()
            await self._release()
        await trio.lowlevel.checkpoint()

    def _unpin_all_but(self, logs: Set[str]) -> None:
        self._store.unpin(*[self._pinned.pop(log) for log in self._pinned.keys() - logs])

    async def _release(self) -> None:
        self._unpin_all_but(set())
        if self._stored.is_held and not self._store.closed:
            await self._stored.release(self._done)

    async def _fetch(self) -> None:
        if not self._stored.is_held or self._done is None:
            await self._take()
            return
        # The reader asks for more, so it has finished with all that it was given.
        self._done = self._position
        if self._position >= self._end:
            self._closed = True
            await self._release()
        elif not self._rows:
            await self._store.pace.pause()
            rows = await self._store.connection.feed(self._position, PAGE_ROWS, PAGE_BYTES, CHANGES)
            self._rows = deque(_worth_a_look(rows))
            if not self._rows:
                self._position = rows[-1].position if rows else self._end
        elif (change := await self._change_of(self._rows[0])) is None:
            self._position = self._rows.popleft().position
        elif trio.current_time() < self._saved_at + _SAVE_LASTS or await self._save():
            self._ready = (self._rows.popleft().position, change)

    async def _take(self) -> None:
        self._done, self._rows = None, deque()
        self._position = await self._stored.place()
        if self._position >= self._end:
            self._closed = True
            await self._release()
        elif self._stored.is_held or await self._stored.take():
            self._saved_at = trio.current_time()
            self._done = self._position = await self._stored.place()
        else:
            await trio.sleep(RETRY_AFTER)

    async def _save(self) -> bool:
        self._saved_at = trio.current_time()
        return await self._stored.save(self._position)

    async def _change_of(self, row: EventRow) -> RecordChange | None:
        """None if the record is gone, cannot be read, or never waited."""
        self._unpin_all_but({one.log for one in self._rows})
        if row.log not in self._pinned:
            self._pinned[row.log] = self._store.pin(row.log)
        try:
            with contextlib.suppress(NotFound):
                event = row.event()
                assert isinstance(event, ev.WaitOpened | ev.WaitChanged | ev.WaitClosed)
                wait = await self._find(event.record_id)
                if wait.identity == row.identity and await self._has_waited(wait):
                    name = f"{row.identity}.{row.seq}.{wait.id}"
                    return RecordChange(name, CHANGES[row.kind], moment(event.at), record_of(wait))
        except DamagedLog as error:
            logger.error("run %s is damaged: %s", row.log, error)
        return None

    async def _has_waited(self, wait: Wait) -> bool:
        """A record may open and end in one commit: a grant passes it, or a fork or an import copies it."""
        if wait.closed is None:
            return True
        commits = set[int]()
        for seq in (wait.opened_seq, wait.closed.seq):
            found = await self._store.connection.read({wait.run_id: seq}, 1)
            commits.update(row.commit_id for row in found[wait.run_id])
        return len(commits) == 2
