"""Sharing the event loop with the runs.

A request's work grows with its body and with its reply, and the runs are on the same loop. So each loop over
such things awaits a `Pace`, which lets the other tasks in whenever the work has gone on for a moment.
"""

from __future__ import annotations

import time

import anyio.lowlevel

_TURN_SECONDS = 0.002


class Pace:
    def __init__(self) -> None:
        self._turn_began = time.perf_counter()

    async def __call__(self) -> None:
        if time.perf_counter() - self._turn_began > _TURN_SECONDS:
            await anyio.lowlevel.checkpoint()
            self._turn_began = time.perf_counter()
