"""A plain function's run in a thread, which a cancel cannot stop but can leave behind."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from typing import Any

import trio


class ToolThread:
    def __init__(self, function: Callable[[], object]) -> None:
        self._function = function
        self._is_running = False
        self._callbacks: list[Callable[[], None]] = []
        self.was_entered = self.has_returned = False
        self.value: object = None

    async def run(self) -> object:
        """Cancelling this leaves the thread running. It can tell by `trio.from_thread.check_cancelled`."""
        limiter: Any = self
        await trio.to_thread.run_sync(self._call, abandon_on_cancel=True, limiter=limiter)
        return self.value

    def _call(self) -> None:
        self.was_entered = True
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


class AbandonedThreads:
    """The threads that run on after their calls timed out or were cancelled, counted for each agent's tool.

    They hold no tool slot, or one service that hangs would stop every tool. The gate reads the count instead, and
    clears no call of a tool that has too many, or that service would breed threads without end.
    """

    def __init__(self) -> None:
        self._counts: Counter[tuple[str, str]] = Counter()

    def of(self, agent: str, tool: str) -> int:
        return self._counts[agent, tool]

    def add(self, agent: str, tool: str, thread: ToolThread) -> None:
        def forget() -> None:
            self._counts[agent, tool] -= 1
            if not self._counts[agent, tool]:
                del self._counts[agent, tool]

        self._counts[agent, tool] += 1
        thread.when_done(forget)
