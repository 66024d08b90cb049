"""Long work on logs, done in slices so that it holds up no other run.

`actors._pacing.Pace` times one piece of work by itself. That will not do here: a thousand runs may wake at once, each
with little to fold, and the simulation must replay whatever the clock says. So this one counts, for all tasks together.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TypeVar

import trio

from ..._core.data.values import BoundedCopy, Json

T = TypeVar("T")
R = TypeVar("R")

#: The most rows and bytes that are fetched at once, and that a reader who stalls may hold.
PAGE_ROWS, PAGE_BYTES = 256, 1024 * 1024

# A unit is about the folding of one event.
_SLICE = 128
_BYTES_IN_A_UNIT = 4096
_VALUES_IN_A_SLICE = 10_000


class SharedPace:
    """A runtime has one. Its tasks take turns, so the loop runs about one slice at a time however many there are."""

    def __init__(self) -> None:
        self._turn = trio.Lock()
        self._spent = 0

    def is_due(self, size: int = 0) -> bool:
        """Count one item of `size` bytes that is about to be worked on. True if `pause` must come first."""
        self._spent += 1 + size // _BYTES_IN_A_UNIT
        return self._spent >= _SLICE

    async def pause(self) -> None:
        async with self._turn:
            await trio.lowlevel.checkpoint()
            self._spent = 0

    async def map(
        self, function: Callable[[T], R], items: Iterable[T], size: Callable[[T], int] = lambda item: 0
    ) -> list[R]:
        results = []
        for item in items:
            if self.is_due(size(item)):
                await self.pause()
            results.append(function(item))
        return results

    async def finish(self, copy: BoundedCopy) -> Json:
        """A value of one slice is copied at once, so that no other task can change it meanwhile."""
        copy.advance(_VALUES_IN_A_SLICE)
        while not copy.is_complete:
            await self.pause()
            copy.advance(_VALUES_IN_A_SLICE)
        return copy.finish()
