"""Waiting in real time, whatever clock a test has given Trio."""

from __future__ import annotations

import time

import trio

_LOOKS = 50
_BETWEEN_LOOKS = 0.01


async def idle(cushion: float = 0) -> None:
    """Wait until Trio has had nothing to do for `cushion` real seconds. Unlike a sleep, it ends under any clock."""
    import trio.testing  # which imports pytest, where that is installed

    await trio.testing.wait_all_tasks_blocked(cushion)


async def pause(seconds: float) -> None:
    """Let other tasks, threads and processes work for about so many real seconds, on Trio or asyncio."""
    if trio.lowlevel.in_trio_task():
        # Trio is never idle for long enough if a task polls.
        with trio.move_on_after(seconds):
            await idle(seconds)
    else:
        import asyncio

        await asyncio.sleep(seconds)


class Patience:
    """The half second that is given to what is on its way out. On a busy machine it is longer."""

    def __init__(self) -> None:
        self._deadline = time.monotonic() + _LOOKS * _BETWEEN_LOOKS
        self._looks = 0

    async def wait(self) -> bool:
        """Wait until it is time for another look. False if there have been enough."""
        self._looks += 1
        if self._looks > _LOOKS and time.monotonic() > self._deadline:
            return False
        await pause(_BETWEEN_LOOKS)
        return True
