"""The logs that one transaction has looked at, and its wait until it may decide on them."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import Any

import trio

from ..._core.decide.change import Busy, NotAtHand
from .cached_fold import CachedFold
from .folds import Folds


class LogsAtHand:
    """A log is at hand if its fold is current, as far as is known, and no commit to it is on its way.

    Hundreds of sub-agents may end at once, and each must append to their parent. If all woke after each commit, that
    would take quadratic time. So a transaction that finds a log busy queues for its turn. It takes one turn at
    most, so two cannot wait for each other.
    """

    __slots__ = (
        "_folds",
        "_in_the_way",
        "_read",
        "_read_together",
        "_refresh",
        "_turn",
        "_whole",
        "pinned",
        "reuses",
    )

    def __init__(self, folds: Folds, refresh: Callable[..., Awaitable[bool]], *, whole: bool) -> None:
        self._folds = folds
        self._refresh = refresh
        self._whole = whole
        self.pinned: dict[str, CachedFold] = {}
        #: `Change.reuses`, which is kept from one try to the next.
        self.reuses: dict[str, int] = {}
        #: The logs that were read since the transaction began. Later news cannot keep it from trying its commit.
        self._read: dict[str, int] = {}
        self._read_together = 0
        self._in_the_way: dict[str, CachedFold] = {}
        self._turn: trio.Lock | None = None

    def read(self, log: str) -> Any:
        cached = self.pinned[log] = self.pinned.get(log) or self._folds.pin(log)
        if cached.committed is not None or self._is_queued_for(cached):
            self._in_the_way[log] = cached
            raise Busy
        return self.peek(log)

    def peek(self, log: str) -> Any:
        cached = self.pinned[log] = self.pinned.get(log) or self._folds.pin(log)
        if self._is_unread(cached):
            raise NotAtHand
        return cached.state if cached.damage is None else cached.sound_state()

    def _is_queued_for(self, cached: CachedFold) -> bool:
        return cached.turn is not None and self._turn is None and cached.turn.locked()

    def _is_unread(self, cached: CachedFold) -> bool:
        if cached.is_stale and self._read.get(cached.log) != cached.epoch:
            return True
        return self._whole and cached.is_brief and cached.damage is None

    @property
    def are_fresh(self) -> bool:
        """Whether one read has covered them all. Logs that were read at different times may not fit together."""
        return self._read_together == len(self.pinned)

    async def bring_to_hand(self, *, is_busy: bool) -> None:
        """Unless `is_busy`, the decision has done without the logs that had a commit on its way."""
        in_the_way, self._in_the_way = self._in_the_way, {}
        for cached in in_the_way.values() if is_busy else ():
            if self._turn is None and (cached.committed is not None or self._is_queued_for(cached)):
                turn = cached.turn = cached.turn or trio.Lock()
                await turn.acquire()
                self._turn = turn
            if cached.committed is not None:
                await cached.committed.next().wait()
        await self._read_these([cached for cached in self.pinned.values() if self._is_unread(cached)])

    async def read_again(self) -> bool:
        """Gives whether any log was found to have moved."""
        pinned = list(self.pinned.values())
        before = [cached.state for cached in pinned]
        await self._read_these(pinned)
        return any(cached.state is not state for cached, state in zip(pinned, before, strict=True))

    async def _read_these(self, pinned: list[CachedFold]) -> None:
        self._read_together = len(pinned) if await self._refresh(pinned, whole=self._whole) else 0
        self._read |= {cached.log: cached.epoch for cached in pinned}

    def let_go(self) -> None:
        if self._turn is not None:
            self._turn.release()
        self._folds.unpin(*self.pinned.values())
