"""The tasks of the user's loop, be that Trio or asyncio: getting from it to Trio, and seeing them start and stay."""

from __future__ import annotations

import contextlib
import itertools
import sys
import traceback
from collections.abc import Awaitable, Callable, Collection, Iterator
from typing import Any, TypeVar

import trio

from .._define.host import Host
from ._stacks import Line, line_of
from ._waiting import Patience

T = TypeVar("T")

# What these functions of asyncio start is not their caller's to end. The last two are the event loop itself.
_OWN_STARTERS = ("shield", "_run", "run")


async def under_trio(function: Callable[[Host], Awaitable[T]]) -> T:
    """Await a Trio function. It is given the host that leads back to this loop."""
    if trio.lowlevel.in_trio_task():
        return await function(Host())
    from ..aio import run_trio

    return await run_trio(function)


@contextlib.contextmanager
def intercepting_asyncio_tasks(intercept: Callable[[Any, Callable[[Any], Any]], Any]) -> Iterator[None]:
    """Inside the block, a new task is `intercept(coroutine, start)`, where `start` makes one in the usual way."""
    import asyncio

    loop = asyncio.get_running_loop()
    earlier: Any = loop.get_task_factory()

    def factory(loop: asyncio.AbstractEventLoop, coroutine: Any, /, **options: Any) -> Any:
        def start(chosen: Any) -> Any:
            # anyio's tasks must not start eagerly. It sees to that itself only if it can see the eager factory.
            if earlier is None or (_is_eager(earlier) and starter().package == "anyio"):
                return asyncio.Task(chosen, loop=loop, **options)
            return earlier(loop, chosen, **options)

        return intercept(coroutine, start) if asyncio.iscoroutine(coroutine) else start(coroutine)

    loop.set_task_factory(factory)
    try:
        yield
    finally:
        loop.set_task_factory(earlier)


def _is_eager(factory: object) -> bool:
    return getattr(factory, "__qualname__", "").startswith("create_eager_task_factory.")


def starter() -> Line:
    """The line that is starting an asyncio task, looking through helpers such as `gather`."""
    lines = (line_of(*found) for found in traceback.walk_stack(sys._getframe()))
    callers = itertools.dropwhile(lambda line: line.package == "actors", lines)
    return next(line for line in callers if line.package != "asyncio" or line.function in _OWN_STARTERS)


def has_ended(task: trio.lowlevel.Task) -> bool:
    return getattr(task.coro, "cr_frame", None) is None


def asyncio_tasks() -> set[Any]:
    if trio.lowlevel.in_trio_task():
        return set()
    import asyncio

    return asyncio.all_tasks()


async def tasks_left(trio_tasks: Collection[trio.lowlevel.Task], earlier: set[Any]) -> list[str]:
    """The names of those Trio tasks that still run, and of the asyncio tasks that are not among the `earlier` ones.

    Tasks that are on their way out get a moment.
    """
    patience = Patience()
    while True:
        left = [task.name for task in trio_tasks if not has_ended(task)]
        left += [task.get_coro().__qualname__ for task in asyncio_tasks() - earlier]
        if not left or not await patience.wait():
            return sorted(left)
