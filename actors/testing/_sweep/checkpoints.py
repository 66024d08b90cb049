"""The points inside a tool: wherever its body gives way to the event loop."""

from __future__ import annotations

import contextvars
import types
from collections.abc import Awaitable, Generator
from typing import Any, TypeVar

import trio

from .life import LIFE, Life

T = TypeVar("T")

#: A tool that polls has no end of checkpoints, so only this many of each task's are points.
MAX_CHECKPOINTS = 100

_BODY: contextvars.ContextVar[_Body | None] = contextvars.ContextVar("actors.testing.body", default=None)


async def through_checkpoints(life: Life, name: str, body: Awaitable[T]) -> T:
    """Await a tool's body. At the target it is cancelled, just as the runtime would cancel it there."""
    if not trio.lowlevel.in_trio_task():
        return await _on_asyncio(life, name, body)
    watched = _Body(life, name)
    token = _BODY.set(watched)
    try:
        with watched.scope:
            return await body
    finally:
        _BODY.reset(token)
        watched.tasks.clear()
        if watched.scope.cancel_called:
            await life.take_blow()
    # The runtime must see its own cancel come out, not ours.
    await trio.sleep_forever()
    raise AssertionError("unreachable")


class _Body:
    def __init__(self, life: Life, name: str) -> None:
        self.life = life
        self.scope = trio.CancelScope()
        #: The tool's task and those that it started, each with its name and its count of checkpoints.
        self.tasks = {trio.lowlevel.current_task(): (name, 0)}
        self._name = name

    def adopt(self, task: trio.lowlevel.Task) -> None:
        if self.tasks:
            self.tasks[task] = f"task {len(self.tasks)} of {self._name}", 0

    def stepped(self, task: trio.lowlevel.Task) -> None:
        if task in self.tasks and not has_ended(task):
            name, count = self.tasks[task]
            self.tasks[task] = name, count + 1
            if _is_target(self.life, name, count + 1):
                self.scope.cancel()
                self.life.strike()


def _is_target(life: Life, name: str, count: int) -> bool:
    return count <= MAX_CHECKPOINTS and life.passes(f"at checkpoint {count} of {name}")


def has_ended(task: trio.lowlevel.Task) -> bool:
    return getattr(task.coro, "cr_frame", None) is None


class TaskWatcher(trio.abc.Instrument):
    """Sees one life's Trio tasks start and pass checkpoints."""

    def __init__(self, life: Life) -> None:
        self._life = life

    def task_spawned(self, task: trio.lowlevel.Task) -> None:
        if task.context.get(LIFE) is self._life:
            self._life.witness.tasks.add(task)
            if (body := task.context.get(_BODY)) is not None:
                body.adopt(task)

    def after_task_step(self, task: trio.lowlevel.Task) -> None:
        if (body := task.context.get(_BODY)) is not None and body.life is self._life:
            body.stepped(task)


@types.coroutine
def _on_asyncio(life: Life, name: str, body: Awaitable[T]) -> Generator[Any, None, T]:
    steps, count = body.__await__(), 0
    error: BaseException | None = None
    while True:
        try:
            awaited = steps.send(None) if error is None else steps.throw(error)
        except StopIteration as stop:
            value: T = stop.value
            return value
        count, error = count + 1, None
        if _is_target(life, name, count):
            yield from _until_cancelled(life).__await__()
        try:
            yield awaited
        except BaseException as thrown:
            error = thrown


async def _until_cancelled(life: Life) -> None:
    """Take the runtime's cancel, and make it pending again so that it falls on what the tool awaits."""
    import asyncio

    async def wait() -> None:
        life.strike()
        await trio.sleep_forever()

    try:
        await life.host.call_back(wait)
    except asyncio.CancelledError:
        task = asyncio.current_task()
        assert task is not None
        task.uncancel()
        task.cancel()
