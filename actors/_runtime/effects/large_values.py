"""Work that grows with the parts of a value, such as parsing a call's arguments.

Such work is recursive and may call a user's validators, so it cannot be cut into slices. For a large value it is done
in a thread. A small one never goes there: that would be slower, and a mock clock jumps while a thread works.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence, Set
from typing import TypeVar

import trio

from ..._core.data.messages import Message, lone_text

T = TypeVar("T")

# Parsing and dumping this many parts takes about 20 ms.
_MOST_PARTS = 5_000
_CHARACTERS_IN_A_PART = 1_000
# Each busy thread slows the event loop, as they share the interpreter. With two, one long parse blocks no other.
_THREADS = 2
_SINGLE = frozenset({int, float, bool, type(None)})
_MANY = (dict, list, tuple, Sequence, Set)


class LargeValues:
    """A runtime has one, which bounds the threads of all its runs."""

    def __init__(self) -> None:
        self._threads = trio.CapacityLimiter(_THREADS)

    async def work_on(self, value: object, work: Callable[[], T]) -> T:
        """Call `work`, with this task's context variables. Unless `value` is large, this is no checkpoint.

        Cancelling this leaves the thread to finish.
        """
        if not _is_large(value):
            return work()
        return await trio.to_thread.run_sync(work, abandon_on_cancel=True, limiter=self._threads)


def _is_large(value: object) -> bool:
    """It stops as soon as the answer is yes, so it costs little however large the value is, or if it holds itself."""
    room, unseen = _MOST_PARTS, [value]
    while unseen and room >= 0:
        one = unseen.pop()
        if type(one) is Message and type(text := lone_text(one)) is str:
            room -= len(text) // _CHARACTERS_IN_A_PART
        elif isinstance(one, str):
            room -= len(one) // _CHARACTERS_IN_A_PART
            # A text may be JSON, which has a comma or a bracket before each part.
            room -= sum(map(one.count, ",[{")) if room >= 0 else 0
        elif type(one) in _SINGLE:
            pass
        elif isinstance(one, _MANY):
            room -= len(one)
            if room >= 0:
                unseen += one.values() if isinstance(one, dict) else one
        elif hasattr(one, "__dict__"):
            unseen.append(vars(one))
    return room < 0
