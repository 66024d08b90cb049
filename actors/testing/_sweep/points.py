"""The points that a trial passes, the one that it aims at, and which of them a sweep tries."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Sequence
from typing import Any

import attrs

from .._stacks import Stack
from .orders import Order


@attrs.frozen
class Point:
    name: str
    #: For a point at an `await`, where that is, and what it has in common with its repeats in a loop.
    stack: Stack = ()
    site: Hashable = None
    #: Its other name, by the count of its task's checkpoints.
    counted: str = ""


class Course:
    """The way that some code takes through its points, until it comes to the target."""

    #: Whether a runtime follows the cancel at the target with one of its own.
    has_runtime = False

    def __init__(self, target: str | None, timeout: float, order: Order | None = None) -> None:
        self.target = target
        self.timeout = timeout
        self.order = order
        self.points: list[Point] = []
        self.hit = False
        #: Where a cancel was raised, for each body that one came out of.
        self.cancelled_at: list[Stack] = []
        #: The tasks that the user's code started on asyncio, and so has to await or cancel.
        self.own_tasks: list[Any] = []
        self._counts = Counter[str]()

    def numbered(self, name: str) -> str:
        """Points are named for what happens there, not counted, so that a name holds in any schedule."""
        self._counts[name] += 1
        return name if self._counts[name] == 1 else f"{name} #{self._counts[name]}"

    def passes(self, point: Point | str, aliases: Collection[str] = ()) -> bool:
        """Note a point, from any thread or loop. True if it is the target, and the caller is to `strike`."""
        if self.hit:
            return False
        point = Point(point) if isinstance(point, str) else point
        self.points.append(point)
        self.hit = self.target in (point.name, point.counted or point.name, *aliases)
        return self.hit

    def worth_trying(self, *, is_first: bool) -> list[Point]:
        """The points at which a further trial can deal a fault. `is_first` if this one was dealt none."""
        return self.points

    def strike(self) -> None:
        """The target has been reached. Where there is a runtime, this has it deal the fault."""


def thinned(points: Sequence[Point], repeats: int) -> list[Point]:
    """All but some of a loop's repeats: of those, the first `repeats`, then each power of two, and the last."""
    totals, counts, kept = Counter(point.site for point in points), defaultdict[Hashable, int](int), []
    for point in points:
        count = counts[point.site] = counts[point.site] + 1
        if point.site is None or count <= repeats or count.bit_count() == 1 or count == totals[point.site]:
            kept.append(point)
    return kept
