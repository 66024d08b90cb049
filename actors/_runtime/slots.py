"""A limit on how many things run at once, which can be queued for without a task."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable

import trio


class Slots:
    def __init__(self, total: int, on_free: Callable[[], None] | None = None) -> None:
        self._total = total
        self._on_free = on_free
        self._queue: OrderedDict[Callable[[], None], None] = OrderedDict()
        self._paused = False
        self.in_use = 0

    @property
    def free(self) -> int:
        return 0 if self._paused else max(0, self._total - self.in_use)

    def take(self) -> bool:
        if self._paused or self.in_use >= self._total:
            return False
        self.in_use += 1
        return True

    def overdraw(self) -> None:
        """Count something that is running whether or not there is room for it."""
        self.in_use += 1

    def give(self) -> None:
        self.in_use -= 1
        if self._queue:
            self._hand_out()
        elif self._on_free is not None:
            self._on_free()

    def pause(self, paused: bool) -> None:
        self._paused = paused
        self._hand_out()

    def _hand_out(self) -> None:
        while self._queue and self.take():
            self._queue.popitem(last=False)[0]()
        if self._on_free is not None:
            self._on_free()

    def queue(self, granted: Callable[[], None]) -> None:
        """Have `granted` called once a slot has been taken for it."""
        self._queue[granted] = None

    def leave_queue(self, granted: Callable[[], None]) -> None:
        self._queue.pop(granted, None)

    async def wait(self) -> None:
        """Take a slot once there is one. If cancelled, none is held."""
        granted = trio.Event()
        self.queue(granted.set)
        try:
            await granted.wait()
        except BaseException:
            self.leave_queue(granted.set)
            if granted.is_set():
                self.give()
            raise


class Hand:
    """The slots that one actor holds and has not yet put to use."""

    __slots__ = ("_queued", "_slots", "_wake", "held")

    def __init__(self, slots: Slots, wake: Callable[[], None], held: int = 0) -> None:
        self._slots = slots
        self._wake = wake
        self._queued = False
        self.held = held

    def reach(self, count: int) -> bool:
        """Try to hold `count` slots. Failing that, be woken when one more is held."""
        while self.held < count:
            if not self._slots.take():
                self._queued = True
                self._slots.queue(self._granted)
                return False
            self.held += 1
        return True

    def _granted(self) -> None:
        self._queued = False
        self.held += 1
        self._wake()

    def give_back(self) -> None:
        while self.held:
            self.held -= 1
            self._slots.give()

    def let_go(self) -> None:
        """Hold nothing, and want nothing."""
        if self._queued:
            self._queued = False
            self._slots.leave_queue(self._granted)
        if self.held:
            self.give_back()

    def close(self) -> None:
        self.let_go()
        # Its actor refers to it, so this lets both be freed without the cycle collector.
        del self._wake
