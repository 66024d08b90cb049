"""From Trio to asyncio: the user's coroutines, each in a task of its own on the host's loop."""

from __future__ import annotations

import asyncio
import functools
from collections.abc import Awaitable, Callable
from typing import Any, Generic, NoReturn, TypeVar

import trio

from .. import OutcomeUnknown
from ..abc import Host
from ._guest import Job, running_loop, stay_awake, woken_if_abandoned

T = TypeVar("T")

_SHUTDOWN_NOTICE = 0.5


class AsyncioHost(Host):
    def __init__(self) -> None:
        self._loop = running_loop()

    async def call(self, function: Callable[..., Awaitable[T]], /, *args: Any) -> T:
        if self._loop.is_closed():
            await _stopped_from_outside(self._loop)
        return await _Call(function, args, self._loop).result()

    def check_loop(self) -> None:
        if running_loop() is not self._loop:
            raise RuntimeError("a runtime can be used only on the asyncio loop that opened it")

    async def call_back(self, function: Callable[..., Awaitable[T]], /, *args: Any) -> T:
        self.check_loop()
        if trio.lowlevel.in_trio_task():
            return await function(*args)
        return await Job(functools.partial(function, *args)).result()


class _Call(Generic[T]):
    def __init__(
        self, function: Callable[..., Awaitable[T]], args: tuple[Any, ...], loop: asyncio.AbstractEventLoop
    ) -> None:
        self._raise_cancel: Callable[[], object] | None = None
        self._value: T
        self._error: BaseException | None = None
        self._over = False
        # Not `create_task`: an eager task factory would run the user's code here, inside a Trio task.
        self._task = asyncio.Task(self._run(function, args), loop=loop)

    async def _run(self, function: Callable[..., Awaitable[T]], args: tuple[Any, ...]) -> None:
        try:
            self._value = await function(*args)
        except (KeyboardInterrupt, GeneratorExit):
            raise
        except BaseException as error:  # SystemExit too, which would stop the host's loop
            self._error = error
        self._over = True

    def _abort(self, raise_cancel: Callable[[], object]) -> trio.lowlevel.Abort:
        self._raise_cancel = raise_cancel
        if not self._task.get_loop().is_closed():
            self._task.cancel()
        return trio.lowlevel.Abort.FAILED

    async def result(self) -> T:
        await stay_awake()
        if not self._task.done() and not self._task.get_loop().is_closed():
            wake = functools.partial(trio.lowlevel.reschedule, trio.lowlevel.current_task())
            self._task.add_done_callback(lambda _: wake())
            with woken_if_abandoned(wake):
                await trio.lowlevel.wait_task_rescheduled(self._abort)
        if self._task.done() and not self._task.cancelled():
            self._task.exception()  # a KeyboardInterrupt, which the host has had: asyncio need not log it
        error, self._error = self._error, None
        if self._over and error is None:
            return self._value
        if error is not None and not isinstance(error, asyncio.CancelledError):
            raise error
        if self._raise_cancel is not None:
            self._raise_cancel()
        if self._over and not self._task.cancelling():
            raise RuntimeError("it raised CancelledError, though it was not cancelled") from error
        return await _stopped_from_outside(self._task.get_loop(), error)


async def _stopped_from_outside(
    loop: asyncio.AbstractEventLoop, cause: BaseException | None = None
) -> NoReturn:
    # `asyncio.run` ends by cancelling every task, the runtime's holder too. If that is what happened, or the loop
    # was closed, the runtime's own cancel is about to come, and leaves the run resumable instead of failed.
    if loop.is_closed():
        await trio.sleep(_SHUTDOWN_NOTICE)
    else:
        await _Call(asyncio.sleep, (_SHUTDOWN_NOTICE,), loop).result()
    raise OutcomeUnknown("its asyncio task was stopped by something other than the runtime") from cause
