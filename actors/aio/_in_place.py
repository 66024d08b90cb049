"""`runtime.guard` from asyncio: the guard works in a Trio task, and the body in the asyncio task that called it."""

from __future__ import annotations

import asyncio
import functools
import inspect
from collections.abc import Awaitable, Callable
from typing import Any, Generic, TypeVar

import trio

from ._guest import Job, stay_awake, woken_if_abandoned

T = TypeVar("T")
Body = Callable[[Any], Awaitable[object]]


class InPlace(Generic[T]):
    """Runs `guard`, which is given a stand-in for `body`. The stand-in has the task that awaits `result` run it."""

    def __init__(self, guard: Callable[[Body], Awaitable[T]], body: Body) -> None:
        self._body = body
        self._attempt: _Attempt | None = None
        self._job = Job(functools.partial(guard, self._stand_in))

    async def result(self) -> T:
        while True:
            await self._job.wait()
            if (attempt := self._attempt) is None:
                return await self._job.result()
            self._attempt = None
            try:
                await attempt.run(self._body)
            except BaseException:
                await self._job.stop()
                raise

    async def _stand_in(self, arguments: Any) -> object:
        attempt = self._attempt = _Attempt(arguments)
        self._job.wake()
        try:
            return await attempt.outcome()
        finally:
            attempt.is_wanted = False


class _Attempt:
    def __init__(self, arguments: Any) -> None:
        self._arguments = arguments
        self.is_wanted = True
        #: While the body runs, what cancels it and nothing else of its task.
        self._scope: asyncio.Timeout | None = None
        self._left, self._settled = trio.Event(), trio.Event()
        self._value: list[object] = []
        self._error: Exception | None = None

    async def run(self, body: Body) -> None:
        """On asyncio. If the task itself is cancelled, this settles nothing: the guard is cancelled next."""
        if not self.is_wanted:
            return
        task = asyncio.current_task()
        assert task is not None
        cancels = task.cancelling()
        try:
            async with asyncio.timeout(None) as self._scope:
                value = body(self._arguments)
                self._value = [await value if inspect.isawaitable(value) else value]
        except Exception as error:
            if task.cancelling() > cancels:
                raise asyncio.CancelledError from error
            self._error = error
        finally:
            self._scope = None
            self._left.set()
        self._settled.set()

    async def outcome(self) -> object:
        """On Trio. If cancelled, cancel the body and wait until it has unwound."""
        await stay_awake()
        try:
            await self._settled.wait()
        except trio.Cancelled:
            if self._scope is not None:
                self._scope.reschedule(0)
                with trio.CancelScope(shield=True), woken_if_abandoned(self._left.set):
                    await self._left.wait()
            if not self._value:
                raise
        if self._error is not None:
            raise self._error
        return self._value[0]
