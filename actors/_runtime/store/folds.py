"""The cache of folds: each is kept while anyone has it pinned, and a few costly ones for a while longer."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ..._core.fold.history import History
from ..._define.journal import Connection
from .cached_fold import CachedFold
from .pace import PAGE_BYTES, SharedPace
from .reading import EVENT_WEIGHT, FIRST_PAGE, Reading, is_full

#: How many logs are read at once.
LOGS_AT_ONCE = 64
# The parent of many sub-agents is needed again at the end of each, so a fold of this many events is worth keeping.
_COSTLY = 64 * EVENT_WEIGHT
_MOST_KEPT = 32 * 1024 * 1024


def _weight_of(history: History | None) -> int:
    return 0 if history is None else history.size + EVENT_WEIGHT * len(history.messages)


class Folds(dict[str, CachedFold]):
    def __init__(self, connection: Connection, pace: SharedPace, on_move: Callable[[str], None]) -> None:
        self._connection = connection
        self._pace = pace
        self._on_move = on_move
        #: The weights of the folds that nobody has pinned, from the one that was used longest ago.
        self._kept: dict[str, int] = {}
        self._kept_weight = 0

    def pin(self, log: str) -> CachedFold:
        cached = self.get(log)
        if cached is None:
            cached = self[log] = CachedFold(log)
        elif not cached.pins:
            self._kept_weight -= self._kept.pop(log)
        cached.pins += 1
        return cached

    def unpin(self, *pinned: CachedFold) -> None:
        for cached in pinned:
            cached.pins -= 1
            if cached.pins:
                continue
            is_over = cached.damage or cached.fault or getattr(cached.state, "end", None)
            weight = cached.weight + _weight_of(cached.history)
            if is_over or not _COSTLY <= weight <= _MOST_KEPT:
                del self[cached.log]
                continue
            self._kept[cached.log] = weight
            self._kept_weight += weight
            while self._kept_weight > _MOST_KEPT:
                self._kept_weight -= self._kept.pop(oldest := next(iter(self._kept)))
                del self[oldest]

    async def refresh(self, pinned: Sequence[CachedFold], *, whole: bool) -> bool:
        """Fold what each log has gained. Damage is noted on its fold, and not raised.

        False if a log had gained more than a page, so that its fold may be of a later moment than the others.
        """
        unread, is_one_moment = list(pinned), True
        while unread:
            group, unread = unread[:LOGS_AT_ONCE], unread[LOGS_AT_ONCE:]
            readings = {one.log: Reading(one, self._connection, self._pace, whole=whole) for one in group}
            starts = {log: reading.start for log, reading in readings.items()}
            found = await self._connection.read(starts, FIRST_PAGE, PAGE_BYTES)
            for cached in group:
                state = cached.state
                if not await readings[cached.log].finish(found[cached.log]):
                    unread.append(cached)
                if cached.state is not state:
                    cached.notify()
                    self._on_move(cached.log)
                    is_one_moment = is_one_moment and not is_full(found[cached.log], FIRST_PAGE)
        return is_one_moment
