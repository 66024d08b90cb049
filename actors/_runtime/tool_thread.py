"""A plain function's run in a thread, which a cancel cannot stop but can wait for."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NoReturn

import trio


def _raise(error: BaseException) -> NoReturn:
    raise error


class ToolThread:
    def __init__(self, function: Callable[[], object]) -> None:
        self._function = function
        self._outcome: Callable[[], object] | None = None
        self._finished: trio.Event | None = None
        self._then: Callable[[], None] | None = None
        self._lingering = trio.CancelScope(shield=True)

    async def run(self) -> object:
        """Cancelling this leaves the thread running. It can tell by `trio.from_thread.check_cancelled`."""
        limiter: Any = self
        await trio.to_thread.run_sync(self._call, abandon_on_cancel=True, limiter=limiter)
        assert self._outcome is not None
        return self._outcome()

    def _call(self) -> None:
        try:
            value = self._function()
            self._outcome = lambda: value
        except trio.Cancelled:
            raise
        except BaseException as error:
            self._outcome = functools.partial(_raise, error)

    async def linger(self) -> Callable[[], object] | None:
        """After a cancel, wait for the thread until `abandon`. Gives what returns or raises its outcome."""
        if self._finished is not None:
            with self._lingering:
                await self._finished.wait()
                return self._outcome
        return None

    def when_done(self, callback: Callable[[], None]) -> None:
        if self._finished is None or self._finished.is_set():
            callback()
        else:
            self._then = callback

    def abandon(self) -> None:
        self._lingering.cancel()

    # Trio's limiter protocol, used only to learn when the thread starts and ends: tool slots are the limit.

    async def acquire_on_behalf_of(self, borrower: object) -> None:
        self._finished = trio.Event()

    def release_on_behalf_of(self, borrower: object) -> None:
        assert self._finished is not None
        self._finished.set()
        if self._then is not None:
            self._then()
