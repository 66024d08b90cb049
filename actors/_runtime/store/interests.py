"""Waking the readers of the feed and of the waiting records, each only for the kinds of event that it wants.

The kinds of this process's own commits are known. Those of other processes are read from the feed by one task, on
behalf of all who wait. That also tells a reader of the feed how far it may skip, so it never pays for the events that
it passed by. While there is such a reader, the task therefore follows this process's own commits too.
"""

from __future__ import annotations

import logging
import weakref
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable

import trio

from ..._define.journal import Connection
from .pace import PAGE_ROWS, SharedPace

logger = logging.getLogger("actors")


class Interest:
    """One reader's wait. Take it before looking, and no wake-up is missed."""

    def __init__(self) -> None:
        self.woken = trio.Event()
        #: Nothing that it wants has come between its making and this position.
        self.skip_to = 0


class Interests:
    spawn: Callable[..., None]

    def __init__(self, connection: Connection, pace: SharedPace) -> None:
        self._connection = connection
        self._pace = pace
        self._by_kind = defaultdict[str, weakref.WeakSet[Interest]](weakref.WeakSet)
        #: Those of the feed's readers, for as long as their cursors keep them.
        self._skipping = weakref.WeakSet[Interest]()
        #: How far the feed has been read for those who wait, if anyone has waited since.
        self._position: int | None = None
        #: How many events have come since then, roughly.
        self._behind = 0
        self._is_following = False

    def add(self, kinds: Collection[str], *, may_skip: bool) -> Interest:
        interest = Interest()
        for kind in kinds:
            self._by_kind[kind].add(interest)
        if may_skip:
            self._skipping.add(interest)
        return interest

    def committed(self, events: Collection[tuple[str, bytes]]) -> None:
        """This process has appended these."""
        self._wake([kind for kind, _ in events if kind in self._by_kind])
        self._behind += len(events)
        if self._behind >= PAGE_ROWS:
            self._catch_up(is_of_use=bool(self._skipping))

    def unknown(self) -> None:
        """Any events may have been appended."""
        self._behind += PAGE_ROWS
        self._catch_up(is_of_use=bool(self._skipping) or any(self._by_kind.values()))

    def wake_all(self) -> None:
        self._wake(list(self._by_kind))

    def _wake(self, kinds: Iterable[str]) -> None:
        for kind in kinds:
            for interest in self._by_kind.pop(kind, ()):
                if not interest.woken.is_set():
                    interest.skip_to = self._position or 0
                    interest.woken.set()

    def _catch_up(self, *, is_of_use: bool) -> None:
        if self._is_following:
            return
        if is_of_use:
            self._is_following = True
            self.spawn(self._follow, name="follower of the feed")
        else:
            self._position, self._behind = None, 0

    @trio.lowlevel.enable_ki_protection
    async def _follow(self) -> None:
        try:
            while self._behind >= PAGE_ROWS:
                self._behind = 0
                await self._read_feed()
        except Exception as error:
            logger.debug("the feed could not be followed: %r", error)
            self._position = None
            self.wake_all()
        finally:
            self._is_following = False

    async def _read_feed(self) -> None:
        if (after := self._position) is None:
            position = await self._connection.position()
            # Those who wait already have to look for themselves this once.
            self.wake_all()
            self._position = position
            return
        rows = await self._connection.feed(after, PAGE_ROWS, None, ())
        if self._position == after:
            for row in rows:
                self._wake([row.kind])
                self._position = row.position
        if len(rows) == PAGE_ROWS or self._position is None:
            self._behind += PAGE_ROWS
            await self._pace.pause()
