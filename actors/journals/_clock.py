"""The time that a local journal goes by."""

from __future__ import annotations

import time
from collections.abc import Callable

import trio

_OFFSET: trio.lowlevel.RunVar[float | None] = trio.lowlevel.RunVar("actors.clock_offset", None)


def wall_clock() -> Callable[[], float]:
    """The system's time or, under a `MockClock`, a time that moves with it. Any thread may read it."""
    clock = trio.lowlevel.current_clock()
    if not hasattr(clock, "jump"):
        return time.time
    offset = _OFFSET.get()
    if offset is None:
        offset = int(time.time()) - clock.current_time()
        _OFFSET.set(offset)
    return lambda: offset + clock.current_time()
