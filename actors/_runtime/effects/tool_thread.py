"""A plain function's run in a thread, which a cancel cannot stop but can leave behind."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import trio


class ToolThread:
    def __init__(self, function: Callable[[], object]) -> None:
        self._function = function
        self._is_running = False
        self._callbacks: list[Callable[[], None]] = []
        self.has_returned = False
        self.value: object = None

    async def run(self) -> object:
        """Cancelling this leaves the thread running. It can tell by `trio.from_thread.check_cancelled`."""
        limiter: Any = self
        await trio.to_thread.run_sync(self._call, abandon_on_cancel=True, limiter=limiter)
        return self.value

    def _call(self) -> None:
        self.value = self._function()
        self.has_returned = True

    def when_done(self, callback: Callable[[], None]) -> None:
        """Have `callback` called under Trio once the thread has ended, or now if it is not running."""
        if self._is_running:
            self._callbacks.append(callback)
        else:
            callback()

    # Trio's limiter protocol, used only to learn when the thread starts and ends: tool slots are the limit.

    async def acquire_on_behalf_of(self, borrower: object) -> None:
        self._is_running = True

    def release_on_behalf_of(self, borrower: object) -> None:
        self._is_running = False
        for callback in self._callbacks:
            callback()
