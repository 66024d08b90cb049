"""Watching a body, and cancelling it, under Trio."""

from __future__ import annotations

from collections.abc import Coroutine
from typing import Any, TypeVar

import trio

from ..._runtime.effects.user_code import leaves
from .._stacks import stack_in, stack_of
from .._tasks import has_ended
from .checkpoints import BODY, Body, Finished, TaskPoints, stepped

T = TypeVar("T")


async def run(body: Body, coroutine: Coroutine[Any, Any, T]) -> Finished[T] | None:
    """None if the cancel at the target came out of it."""
    scope, children, token = trio.CancelScope(), _Children(body), BODY.set(body)
    body.cancel = scope.cancel
    trio.lowlevel.add_instrument(children)
    try:
        with scope:
            if body.is_struck:
                scope.cancel()
            try:
                return Finished(await stepped(coroutine, _OwnTask(body, coroutine)))
            except BaseException as error:
                cancels = (one for one in leaves(error) if isinstance(one, trio.Cancelled))
                body.course.cancelled_at += [stack_in(one.__traceback__) for one in cancels]
                raise
    finally:
        body.is_over = True
        trio.lowlevel.remove_instrument(children)
        BODY.reset(token)
    return None


def _is_waiting(coroutine: object) -> bool:
    """Whether it waits to be woken, and did not only give way."""
    return any(line.function == "wait_task_rescheduled" for line in stack_of(coroutine)[-2:])


class _OwnTask:
    def __init__(self, body: Body, coroutine: object) -> None:
        self._body = body
        self._coroutine = coroutine
        self._points = TaskPoints(body, body.name, coroutine)

    async def before_step(self) -> None:
        if (order := self._body.course.order) is not None:
            await order.turn(self._body.name, trio.lowlevel.cancel_shielded_checkpoint)
        if _is_waiting(self._coroutine):
            self._points.wakes()

    async def after_step(self, yielded: object) -> None:
        self._points.gives_way()


class _Children(trio.abc.Instrument):
    """Sees the steps of the tasks that a body starts."""

    def __init__(self, body: Body) -> None:
        self._body = body
        self._points: dict[trio.lowlevel.Task, TaskPoints] = {}

    def task_spawned(self, task: trio.lowlevel.Task) -> None:
        if task.context.get(BODY) is self._body:
            self._points[task] = self._body.adopt(task.coro)

    def before_task_step(self, task: trio.lowlevel.Task) -> None:
        if task in self._points and _is_waiting(task.coro):
            self._points[task].wakes()

    def after_task_step(self, task: trio.lowlevel.Task) -> None:
        if task in self._points and not has_ended(task):
            self._points[task].gives_way()
