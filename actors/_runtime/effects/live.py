"""What a run is saying right now, before any of it is stored."""

from __future__ import annotations

import itertools
from collections import deque
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

from ..._core.data.limits import MAX_LIVE_BYTES
from ..._core.data.messages import Progress, ReasoningDelta, TextDelta

LiveItem: TypeAlias = TextDelta | ReasoningDelta | Progress


class Said(NamedTuple):
    #: How many events the run had, and how much of its kind this model call had written before.
    seq: int
    offset: int
    item: LiveItem


class Live:
    """The latest items of one run, bounded in number and in bytes.

    Readers keep their own place, so a slow one holds nothing back.
    """

    def __init__(self, size: int) -> None:
        self._items: deque[Said] = deque()
        self._size = size
        self._bytes = 0
        self.count = 0
        #: The latest progress that has left the buffer, and how many items had come with it.
        self._dropped: tuple[int, Said] | None = None
        #: Called for each new item. A reader is here only while it waits.
        self.watchers: list[Callable[[], None]] = []

    def add(self, said: Said) -> None:
        self._items.append(said)
        self._bytes += _bytes_of(said.item)
        self.count += 1
        while len(self._items) > self._size or self._bytes > MAX_LIVE_BYTES:
            oldest = self._items.popleft()
            self._bytes -= _bytes_of(oldest.item)
            if isinstance(oldest.item, Progress):
                mark = oldest._replace(item=Progress(oldest.item.call_id, dropped=True))
                self._dropped = self.count - len(self._items), mark
        self.notify()

    def notify(self) -> None:
        for watcher in self.watchers:
            watcher()

    def since(self, count: int) -> list[Said]:
        """What is left of the items after the first `count`, behind a mark if progress was among the others."""
        marks = [self._dropped[1]] if self._dropped is not None and self._dropped[0] > count else []
        return marks + list(itertools.islice(reversed(self._items), self.count - count))[::-1]


def _bytes_of(item: LiveItem) -> int:
    text = item.message if isinstance(item, Progress) else item.text
    return len(text) if text.isascii() else len(text.encode(errors="replace"))
