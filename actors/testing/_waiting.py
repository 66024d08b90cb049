"""Waiting in real time, whatever clock a test has given Trio."""

from __future__ import annotations

import trio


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
