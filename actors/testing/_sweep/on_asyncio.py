"""Watching a body, and cancelling it, on asyncio.

asyncio has no cancel scopes, so the body gets a task of its own, which can be cancelled at once. Nor can a task's
steps be seen from outside, so a task factory wraps the coroutines that the body starts.
"""

from __future__ import annotations

import asyncio
import contextlib
import functools
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

from .._stacks import is_users, stack_in
from .._tasks import intercepting_asyncio_tasks, starter
from .checkpoints import BODY, Body, Finished, TaskPoints, stepped

T = TypeVar("T")

# A cancel takes a pass or two of the loop to get through each task group or `wait_for` on its way to a child.
_PASSES_FOR_A_CANCEL = 20


async def run(body: Body, coroutine: Coroutine[Any, Any, T]) -> Finished[T] | None:
    """None if the cancel at the target came out of it."""
    task = asyncio.Task(_main(body, coroutine), loop=asyncio.get_running_loop())
    body.cancel = task.cancel
    from_outside: asyncio.CancelledError | None = None
    while not task.done():
        try:
            # A clean-up that hangs is cancelled too, once the trial's time is up, so that it can be reported.
            await asyncio.wait([task], timeout=body.course.timeout)
            task.cancel()
        except asyncio.CancelledError as error:
            # The runtime's cancel follows the one at the target. Passed on, it would cut the clean-up short.
            if from_outside is not None or not (body.is_struck and body.course.has_runtime):
                task.cancel()
            from_outside = error
    coroutine.close()
    # A runtime keeps what a cancelled tool returns or raises. With none, it is the sweep itself that was cancelled.
    if not task.cancelled() and (from_outside is None or body.course.has_runtime):
        return Finished(task.result())
    if from_outside is not None:
        raise from_outside
    if not body.is_struck and not task.cancelling():
        raise RuntimeError("it raised CancelledError, though it was not cancelled")
    return None


async def _main(body: Body, coroutine: Coroutine[Any, Any, T]) -> T:
    BODY.set(body)
    try:
        return await stepped(coroutine, _Hooks(TaskPoints(body, body.name, coroutine), body))
    except asyncio.CancelledError as error:
        body.course.cancelled_at.append(stack_in(error.__traceback__))
        raise
    except SystemExit as error:  # which would stop the loop
        raise RuntimeError("it raised SystemExit") from error
    finally:
        body.is_over = True


class _Hooks:
    """`own` is the body whose own task this is, and None for a task that the body started."""

    def __init__(self, points: TaskPoints, own: Body | None = None) -> None:
        self._points = points
        self._own = own
        self._waited = False

    async def before_step(self) -> None:
        if self._own is not None and (order := self._own.course.order) is not None:
            await order.turn(self._own.name, functools.partial(asyncio.sleep, 0))
        if self._waited and self._points.wakes():
            await _stay_for_the_cancel()

    async def after_step(self, yielded: Any) -> None:
        self._waited = asyncio.isfuture(yielded)
        # The body's own task has its cancel by now, and asyncio lets that fall on what it yields.
        if not self._points.gives_way() or self._own is not None:
            return
        try:
            await _stay_for_the_cancel()
        except asyncio.CancelledError as error:
            # As `Task.cancel` does, cancel what the task waits for, and raise in it only if that is too late.
            if not self._waited or not yielded.cancel(*error.args[:1]):
                raise
        if self._waited:
            # The task wants this flag of a future that it is given, and another that awaits it clears the flag.
            yielded._asyncio_future_blocking = True


async def _stay_for_the_cancel() -> None:
    """Keep a task at its point until the cancel reaches it. It may never, if nobody passes it on."""
    for _ in range(_PASSES_FOR_A_CANCEL):
        await asyncio.sleep(0)


def watching_tasks() -> contextlib.AbstractContextManager[None]:
    """Inside the block, the tasks that a body starts have points."""
    return intercepting_asyncio_tasks(_start_watched)


def _start_watched(coroutine: Any, start: Callable[[Any], Any]) -> Any:
    if (body := BODY.get()) is None or body.is_over:
        return start(coroutine)
    watched: Any = _child(coroutine, body.adopt(coroutine))
    watched.__qualname__ = getattr(coroutine, "__qualname__", watched.__qualname__)
    task = start(watched)
    # If it is cancelled before it starts, Python would warn that the inner coroutine was never awaited.
    task.add_done_callback(lambda _: coroutine.close())
    if (line := starter()).package != "actors" and is_users(line.file):
        body.course.own_tasks.append(task)
    return task


async def _child(coroutine: Any, points: TaskPoints) -> Any:
    return await stepped(coroutine, _Hooks(points))
