"""The time that a local journal goes by."""

from __future__ import annotations

import time
import weakref
from collections.abc import Callable

import trio

_OFFSETS: weakref.WeakKeyDictionary[trio.abc.Clock, float] = weakref.WeakKeyDictionary()


def wall_clock() -> Callable[[], float]:
    """The system's time or, under a `MockClock`, a time that moves with it. Any thread may read it."""
    clock = trio.lowlevel.current_clock()
    if not hasattr(clock, "jump"):
        return time.time
    offset = _OFFSETS.setdefault(clock, int(time.time()) - clock.current_time())
    return lambda: offset + clock.current_time()
