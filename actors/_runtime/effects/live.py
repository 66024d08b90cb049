"""What a run is saying right now, before any of it is stored."""

from __future__ import annotations

import itertools
from collections import deque
from typing import NamedTuple, TypeAlias

from ..._core.data.messages import Progress, ReasoningDelta, TextDelta
from ..signal import Signal

LiveItem: TypeAlias = TextDelta | ReasoningDelta | Progress


class Said(NamedTuple):
    #: How many events the run had, and how much of its kind this model call had written before.
    seq: int
    offset: int
    item: LiveItem


class Live:
    """The latest items of one run. Readers keep their own place, so a slow one holds nothing back."""

    def __init__(self, size: int) -> None:
        self._items: deque[Said] = deque(maxlen=size)
        self.count = 0
        self.changed = Signal()

    def add(self, said: Said) -> None:
        self._items.append(said)
        self.count += 1
        self.changed.fire()

    def since(self, count: int) -> list[Said]:
        return list(itertools.islice(reversed(self._items), self.count - count))[::-1]
