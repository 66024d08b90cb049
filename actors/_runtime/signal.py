"""A wake-up that never blocks, carries no data and can be sent any number of times."""

from __future__ import annotations

import trio


class Signal:
    __slots__ = ("_event",)

    def __init__(self) -> None:
        self._event: trio.Event | None = None

    def next(self) -> trio.Event:
        """The event that the next `fire` sets. Take it before looking, and no wake-up is missed."""
        if self._event is None:
            self._event = trio.Event()
        return self._event

    def fire(self) -> None:
        if self._event is not None:
            self._event.set()
            self._event = None
