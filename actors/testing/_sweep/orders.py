"""A seeded order for the calls that run side by side.

Left alone, they run in an order that Trio shuffles, and that cannot be repeated. So a call that is ready to go on
waits for its turn. Once no other has become ready for a few passes of the event loop, the seed says which of them
takes one step. The order of calls that real time or I/O wakes far apart stays as it is.
"""

from __future__ import annotations

import random
from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

T = TypeVar("T")

_QUIET_PASSES = 3


class Order:
    def __init__(self, number: int) -> None:
        self._number = number
        self._random = random.Random(number)
        #: The calls that wait for a turn, and when each call last had one.
        self._ready: set[str] = set()
        self._last_turn: dict[str, int] = {}
        self._changes = 0
        self._next: str | None = None

    def pick(self, choices: Sequence[T]) -> T:
        """The first order is the reverse of the calls, so that even `orders=1` tries what is least expected."""
        return choices[-1] if self._number == 1 else self._random.choice(choices)

    async def turn(self, name: str, give_way: Callable[[], Awaitable[object]]) -> None:
        self._ready.add(name)
        self._changes += 1
        try:
            quiet = 0
            while self._next != name:
                changes = self._changes
                await give_way()
                quiet = quiet + 1 if changes == self._changes else 0
                if self._next is None and quiet >= _QUIET_PASSES:
                    self._next = self._choose()
        finally:
            self._ready.remove(name)
            self._last_turn[name] = self._changes = self._changes + 1
            if self._next == name:
                self._next = None

    def _choose(self) -> str:
        # By length first, so that c10 comes after c9.
        names = sorted(self._ready, key=lambda name: (len(name), name))
        if self._number == 1:
            # The turns go round, or a call that polls for another's work would never let that be done.
            names.sort(key=lambda name: -self._last_turn.get(name, 0))
        return self.pick(names)
