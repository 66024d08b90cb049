"""Long work that must not hold the event loop: it is cut into slices, or done in a thread.

A model or an HTTP request works under Trio or asyncio, whichever its host uses. anyio would hide that, but its
own first use is an import that holds the loop for a tenth of a second.
"""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Any, TypeVar

import trio

T = TypeVar("T")

_SLICE_SECONDS = 0.002


class Pace:
    """One piece of work, which awaits `step` between its parts so that other runs get their turns."""

    def __init__(self) -> None:
        self._until = time.perf_counter() + _SLICE_SECONDS

    async def step(self) -> None:
        """A checkpoint if the slice is spent, and otherwise nothing."""
        if time.perf_counter() > self._until:
            await (trio if trio.lowlevel.in_trio_task() else _asyncio()).sleep(0)
            self._until = time.perf_counter() + _SLICE_SECONDS


async def in_thread(work: Callable[[], T]) -> T:
    """Cancelling this leaves the thread to finish."""
    if trio.lowlevel.in_trio_task():
        return await trio.to_thread.run_sync(work, abandon_on_cancel=True)
    done: T = await _asyncio().to_thread(work)
    return done


def _asyncio() -> Any:
    import asyncio

    return asyncio
