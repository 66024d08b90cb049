"""The actors' deadlines, kept by one task. Nearly all are cleared, and that costs a tenth of a cancel scope."""

from __future__ import annotations

import heapq
import itertools
import math
from collections.abc import Callable

import trio

# Cleared alarms stay in the heap until they outnumber the others by this many.
_SLACK = 1024


class Alarms:
    def __init__(self) -> None:
        self._heap: list[tuple[float, int]] = []
        self._rings: dict[int, Callable[[], None]] = {}
        self._numbers = itertools.count()
        self._sleep = trio.CancelScope()
        self._wake_at = math.inf

    def set(self, deadline: float, ring: Callable[[], None]) -> int:
        """Have `ring` called at a time of Trio's clock. Gives the number by which to clear the alarm."""
        if len(self._heap) > 2 * len(self._rings) + _SLACK:
            self._heap = sorted(alarm for alarm in self._heap if alarm[1] in self._rings)
        number = next(self._numbers)
        self._rings[number] = ring
        heapq.heappush(self._heap, (deadline, number))
        if deadline < self._wake_at:
            self._sleep.deadline = self._wake_at = deadline
        return number

    def clear(self, number: int) -> bool:
        """False if it has rung already."""
        return self._rings.pop(number, None) is not None

    @trio.lowlevel.enable_ki_protection
    async def run(self) -> None:
        while True:
            with self._sleep:
                await trio.sleep_forever()
            now = trio.current_time()
            while self._heap and (self._heap[0][0] <= now or self._heap[0][1] not in self._rings):
                if (ring := self._rings.pop(heapq.heappop(self._heap)[1], None)) is not None:
                    ring()
            self._wake_at = self._heap[0][0] if self._heap else math.inf
            self._sleep = trio.CancelScope(deadline=self._wake_at)
