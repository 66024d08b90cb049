"""Keeping Ctrl-C out of the guest.

Python's default handler raises `KeyboardInterrupt` in whatever code is running, and so does the handler of
`asyncio.run` from the second press on. Inside Trio's scheduler, or between asyncio taking one of its turns from
the queue and running it, that would break the guest for good. Trio's own handler is no cure, as it gives the
interrupt to the guest and not to the host.

So where one of those two handlers is in place, this one goes around it. The host's own coroutines are interrupted
as ever. Anywhere else the interrupt is raised by the loop's next callback, as if it had come while the loop slept.
"""

from __future__ import annotations

import asyncio
import functools
import signal
import threading
import time
import traceback
from collections.abc import Callable
from types import FrameType
from typing import Any

# A loop that has not reached its next callback in this time is stuck, and a further Ctrl-C is raised in place.
_STUCK_SECONDS = 1.0


class CtrlC:
    def __init__(self) -> None:
        self._handler: Any = signal.getsignal(signal.SIGINT)
        self._put_off_at: float | None = None

    def install(self) -> None:
        if self._handler is signal.default_int_handler or _main_task_of(self._handler) is not None:
            _replace(self._handler, self)

    def remove(self) -> None:
        # When `asyncio.run` ends, it takes its handler away only if it finds it in place. That falls to us here.
        main_task = _main_task_of(self._handler)
        _replace(self, self._handler if main_task and not main_task.done() else signal.default_int_handler)

    def __call__(self, number: int, frame: FrameType | None) -> None:
        try:
            self._handler(number, frame)
        except KeyboardInterrupt:
            self._handler = signal.default_int_handler  # this ends `asyncio.run`, if it was its handler
        else:
            return
        try:
            loop = asyncio.get_running_loop()
        except RuntimeError:
            raise KeyboardInterrupt from None
        if asyncio.current_task(loop) is not None and not _is_ours(frame):
            raise KeyboardInterrupt
        if self._put_off_at is None:
            self._put_off_at = time.monotonic()
            loop.call_soon_threadsafe(self._raise)
        elif time.monotonic() - self._put_off_at > _STUCK_SECONDS:
            self._raise()

    def _raise(self) -> None:
        if self._put_off_at is not None:
            self._put_off_at = None
            raise KeyboardInterrupt


def _main_task_of(handler: object) -> asyncio.Task[Any] | None:
    """The task that the first Ctrl-C cancels, if this is the handler of `asyncio.run`."""
    return handler.keywords.get("main_task") if isinstance(handler, functools.partial) else None


def _is_ours(frame: FrameType | None) -> bool:
    modules = (each.f_globals.get("__name__", "") for each, _ in traceback.walk_stack(frame))
    return any(module.partition(".")[0] in ("actors", "trio") for module in modules)


def _replace(old: object, new: Callable[[int, FrameType | None], object]) -> None:
    if threading.current_thread() is threading.main_thread() and signal.getsignal(signal.SIGINT) is old:
        signal.signal(signal.SIGINT, new)
