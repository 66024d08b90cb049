"""The two clocks that a local journal goes by. Any thread may read them.

Events and deadlines are dated by the wall clock, which may be stepped either way at any moment. So a lease is
measured by the steady clock, which only runs on. Under a `MockClock`, both move with that.
"""

from __future__ import annotations

import time
import weakref
from collections.abc import Callable
from typing import TypeAlias

import trio

_Offsets: TypeAlias = weakref.WeakKeyDictionary[trio.abc.Clock, float]
_WALL_OFFSETS: _Offsets = weakref.WeakKeyDictionary()
_STEADY_OFFSETS: _Offsets = weakref.WeakKeyDictionary()


def wall_clock() -> Callable[[], float]:
    """Unix seconds."""
    return _unless_mocked(time.time, _WALL_OFFSETS)


def steady_clock() -> Callable[[], float]:
    """Seconds since a moment that all processes of this machine share, until it is started again."""
    return _unless_mocked(time.monotonic, _STEADY_OFFSETS)


def _unless_mocked(real: Callable[[], float], offsets: _Offsets) -> Callable[[], float]:
    clock = trio.lowlevel.current_clock()
    if not hasattr(clock, "jump"):
        return real
    offset = offsets.setdefault(clock, int(real()) - clock.current_time())
    return lambda: offset + clock.current_time()
