"""Checks that a connection hears of what the others do. One that hears nothing runs into the timeout."""

from __future__ import annotations

from collections.abc import Awaitable, Callable

import trio

from ..._core.format.rows import ANY_LENGTH, Append, Fence
from .bench import Bench, Client, add, expect, run_row

_QUIET = 0.25


async def _hear(client: Client, logs: set[str]) -> None:
    while logs:
        heard = await client.connection.changes()
        logs = set() if heard is None else logs - set(heard)


async def _quiet(client: Client) -> None:
    """Read the news until there is none. A journal may wake a reader for nothing, but not for ever."""
    for _ in range(20):
        with trio.move_on_after(_QUIET) as scope:
            await client.connection.changes()
        if scope.cancelled_caught:
            return
    expect("returned at once 20 times", "waited", "changes() with nothing new")


async def _wakes(bench: Bench, deed: Callable[[Client], Awaitable[object]]) -> None:
    await bench.one.store(add("r", fence=Fence.TAKE, token=1))
    await _hear(bench.other, {"r"})
    await _quiet(bench.other)
    async with trio.open_nursery() as nursery:
        nursery.start_soon(bench.other.connection.changes)
        await trio.lowlevel.checkpoint()
        await deed(bench.one)


async def changes_name_the_logs_appended_to_since_the_last_call(bench: Bench) -> None:
    one, other = bench.one, bench.other
    await one.store(add("a"), Append("~s", 0, [("kind", b"")]))
    await other.store(add("own"))
    await one.store(add("b"))
    await _hear(other, {"a", "~s", "b"})
    await _quiet(other)
    await one.store(add("a", 1))
    while (heard := await other.connection.changes()) is not None and not heard:
        pass
    expect({"a"} if heard is None else set(heard), {"a"}, "the logs that changed")


async def changes_name_a_log_that_was_amended_or_deleted_at_any_length(bench: Bench) -> None:
    await bench.one.store(add("r"))
    for append in (Append("r", ANY_LENGTH, run=run_row("r")), Append("r", ANY_LENGTH, delete=True)):
        await _hear(bench.other, {"r"})
        await _quiet(bench.other)
        await bench.one.store(append)
    await _hear(bench.other, {"r"})


async def a_commit_wakes_the_others(bench: Bench) -> None:
    await _wakes(bench, lambda holder: holder.store(add("r", 1)))


async def a_release_wakes_the_others(bench: Bench) -> None:
    await _wakes(bench, lambda holder: holder.connection.release(()))


async def a_release_with_no_events_wakes_the_others(bench: Bench) -> None:
    await _wakes(bench, lambda holder: holder.store(add("r", 1, 0, fence=Fence.RELEASE, token=1)))


async def a_death_wakes_the_others(bench: Bench) -> None:
    await _wakes(bench, lambda holder: holder.close())
