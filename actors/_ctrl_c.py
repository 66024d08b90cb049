"""On Trio, sending a Ctrl-C that lands in one of our tasks to the host's main task.

Trio raises `KeyboardInterrupt` in whichever task is running, unless its code is marked as protected. Tasks do not
inherit that mark, and hypercorn, anyio, an SDK or a tool start tasks that we cannot mark. In one of those the
interrupt may be logged as a failure, be swallowed by a finalizer, or skip the line that frees a lock, and then the
program never ends.

Tasks do inherit context variables. So one says that a task is ours, and a handler around Trio's shows it such a
task as protected. Trio then raises the interrupt at the main task's next checkpoint, and our tasks are cancelled
in good order. The host's own tasks are interrupted in place, as ever. `actors.aio` does the like for asyncio.

The runtime's own tasks are marked as well, since a host's handler is not wrapped, and may itself call Trio's.
"""

from __future__ import annotations

import contextlib
import contextvars
import inspect
import signal
import threading
from collections.abc import AsyncIterator, Callable
from types import FrameType

import attrs
import trio

_IS_OURS = contextvars.ContextVar("actors_task", default=False)


@attrs.define
class _Handler:
    trios: Callable[[int, FrameType | None], object]
    #: How many blocks need it. They may be in different tasks, and so end in any order.
    users: int = 0

    @trio.lowlevel.enable_ki_protection
    def __call__(self, number: int, frame: FrameType | None) -> None:
        self.trios(number, inspect.currentframe() if _IS_OURS.get() else frame)

    def release(self) -> None:
        self.users -= 1
        trios, current = self.trios, signal.getsignal(signal.SIGINT)
        if not self.users and current is self:
            signal.signal(signal.SIGINT, trios)


@contextlib.asynccontextmanager
@trio.lowlevel.enable_ki_protection
async def protected_context() -> AsyncIterator[contextvars.Context]:
    """A copy of the current context. While the block lasts, no Ctrl-C is raised in a task that starts from it.

    A handler that the host has set is left alone.
    """
    context = contextvars.copy_context()
    context.run(_IS_OURS.set, True)
    handler = (
        signal.getsignal(signal.SIGINT) if threading.current_thread() is threading.main_thread() else None
    )
    if callable(handler) and getattr(handler, "__module__", "").startswith("trio._core."):
        signal.signal(signal.SIGINT, handler := _Handler(handler))
    if not isinstance(handler, _Handler):
        yield context
        return
    handler.users += 1
    try:
        yield context
    finally:
        handler.release()
