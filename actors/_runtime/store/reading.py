"""Bringing a cached fold up to date with its log, a page and a slice at a time.

Other tasks run meanwhile, and may read or append to the same log. So the fold is built aside, goes on from the
cached one whenever that is further along, and takes its place only once it has reached the log's end.
"""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from typing import Any

import trio

from ..._core.data.errors import DamagedLog
from ..._core.data.lifecycle import Status
from ..._core.data.log_names import is_run_log, is_stop_log
from ..._core.fold.logs import fold_for
from ..._core.fold.stop_log import StopLog, StopOrdered
from ..._core.format.codec import decode_snapshot
from ..._core.format.rows import EventRow, WaitRow
from ..._core.format.snapshot import SNAPSHOT_FROM
from ..._define.journal import Connection
from .cached_fold import CachedFold
from .pace import PAGE_BYTES, PAGE_ROWS, SharedPace

#: Most logs, and most news of one, fit in the first page. That is read for many logs together.
FIRST_PAGE = SNAPSHOT_FROM
#: The memory that an event takes in a fold, besides its data.
EVENT_WEIGHT = 400


class _Deleted(Exception):
    """The log went between two pages."""


def is_full(rows: Sequence[EventRow | WaitRow], limit: int) -> bool:
    """Whether more may follow a page."""
    return len(rows) >= limit or sum([len(row.data) for row in rows]) >= PAGE_BYTES


def folded(state: Any, row: EventRow) -> Any:
    try:
        return fold_for(row.log)(state, row.event())
    except Exception as error:
        if is_stop_log(row.log):
            # Someone wanted the run stopped, though it is no longer known why.
            order = StopOrdered(status=Status.CANCELLED, at=0)
            return StopLog(next_seq=row.seq + 1, identity=row.identity, order=order)
        if isinstance(error, DamagedLog):
            raise
        raise DamagedLog(f"run {row.log}: event {row.seq} cannot be folded: {error!r:.200}") from error


class Reading:
    """One task's reading of one log. Unless it is `whole`, a long run may be folded from its snapshot."""

    def __init__(self, cached: CachedFold, connection: Connection, pace: SharedPace, *, whole: bool) -> None:
        self._cached = cached
        self._connection = connection
        self._pace = pace
        self._whole = whole
        self._epoch, self._news = cached.epoch, cached.news
        #: What was known before this reading began. Whatever it finds is newer.
        self._known_before = cached.state
        self._state: Any = None
        self._commit_id = self._weight = 0
        self._identity: int | None = None
        self._catch_up_with_cache()

    @property
    def start(self) -> int:
        """Where its first page starts. One event early shows a log that was deleted, and perhaps made again."""
        return 0 if self._state is None else int(self._state.next_seq - 1)

    async def finish(self, rows: Sequence[EventRow]) -> bool:
        """Go on from the first page. False if the log has become another, so that it must be read again."""
        cached = self._cached
        if self._state is not None and not (rows and rows[0].commit_id == self._commit_id):
            if cached.epoch == self._epoch:
                self._forget_the_log()
            return False
        self._identity = rows[0].identity if rows else None
        try:
            if is_full(rows, FIRST_PAGE):
                await self._read_on(rows)
            elif rows:
                await self._fold(rows)
        except _Deleted:
            return False
        except DamagedLog as error:
            error.identity = self._identity
            if cached.epoch == self._epoch:
                cached.damage, cached.is_stale = error, cached.news != self._news
                cached.notify()
            return cached.epoch == self._epoch
        return self._replace_cached()

    def _forget_the_log(self) -> None:
        self._cached.start_over()
        self._cached.is_stale = True

    def _catch_up_with_cache(self) -> None:
        cached, known = self._cached, self._cached.state
        if known is None or (self._whole and cached.is_brief) or self._identity not in (None, known.identity):
            return
        if self._state is None or known.next_seq > self._state.next_seq:
            self._state, self._commit_id, self._weight = known, cached.commit_id, cached.weight

    async def _fold(self, rows: Sequence[EventRow]) -> None:
        self._catch_up_with_cache()
        for row in rows:
            if self._state is None or row.seq >= self._state.next_seq:
                if self._pace.is_due(len(row.data)):
                    await self._pace.pause()
                self._state, self._commit_id = folded(self._state, row), row.commit_id
                self._weight += EVENT_WEIGHT + len(row.data)

    async def _read_on(self, rows: Sequence[EventRow]) -> None:
        async with self._cached.reading.setdefault(self._whole, trio.Lock()):
            self._catch_up_with_cache()
            may_be_brief = self._state is None and not self._whole and is_run_log(self._cached.log)
            if not (may_be_brief and await self._read_from_snapshot(rows)):
                await self._fold(rows)
                await self._read_to_the_end()

    async def _read_from_snapshot(self, rows: Sequence[EventRow]) -> bool:
        snapshot = decode_snapshot(await self._connection.snapshot(self._cached.log) or b"")
        if snapshot is None or snapshot.identity != self._identity or snapshot.next_seq < rows[-1].seq:
            return False
        self._state = snapshot.brief(folded(None, rows[0]))
        self._weight = EVENT_WEIGHT + len(rows[0].data)
        with contextlib.suppress(DamagedLog):
            await self._read_to_the_end()
            # A snapshot is followed by a reply. If it is not, or that does not fit it, the events must tell.
            if self._state.steps > snapshot.steps:
                return True
        self._state, self._weight = None, 0
        return False

    async def _read_to_the_end(self) -> None:
        while True:
            rows = await self._page(self._state.next_seq, PAGE_ROWS)
            # An empty page does not tell a log that ends here from one that is gone.
            shown = rows or await self._page(self._state.next_seq - 1, 1)
            if not shown or shown[0].identity != self._identity:
                raise _Deleted
            await self._fold(rows)
            if not is_full(rows, PAGE_ROWS):
                return

    async def _page(self, start: int, limit: int) -> Sequence[EventRow]:
        log = self._cached.log
        return (await self._connection.read({log: start}, limit, PAGE_BYTES))[log]

    def _replace_cached(self) -> bool:
        cached, own, known = self._cached, self._state, self._cached.state
        if cached.epoch != self._epoch:
            return False
        if known is not None and (own is None or own.identity != known.identity):
            if known is self._known_before:
                self._forget_the_log()
            return False
        if own is not known:
            is_brief = getattr(own, "is_brief", False)
            if known is None or (own.next_seq, not is_brief) > (known.next_seq, not cached.is_brief):
                if is_brief and known is not None and not cached.is_brief:
                    return False
                cached.state, cached.commit_id, cached.weight = own, self._commit_id, self._weight
                cached.damage = None
            elif self._whole and cached.is_brief:
                # A commit on the brief fold has overtaken this one, which must now catch up in its place.
                cached.state, cached.commit_id, cached.weight = own, self._commit_id, self._weight
                cached.mark_stale()
                return False
        cached.is_stale = cached.is_stale and cached.news != self._news
        return True
