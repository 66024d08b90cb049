"""Whose code holds the event loop, and for how long.

A coroutine holds the loop from the moment that it is resumed until it next gives way. So the meter times each such
step of the user's coroutines, and of the tasks that those start, and charges it to a tool, a model or a hook. A task
belongs to the work that started it, which it learns from a context variable.
"""

from __future__ import annotations

import contextlib
import contextvars
import gc
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Coroutine, Generator, Iterator
from typing import Any, Literal, NamedTuple, TypeVar

import trio

from .._tasks import intercepting_asyncio_tasks

T = TypeVar("T")


class Holder(NamedTuple):
    kind: Literal["tool", "model", "function"]
    name: str


_HOLDER: contextvars.ContextVar[Holder | None] = contextvars.ContextVar("actors.testing.holder", default=None)


class Meter(trio.abc.Instrument):
    """Charges the loop's time to its holder. The runtime's own time is charged to nobody."""

    def __init__(self) -> None:
        self.holder: Holder | None = None
        #: The Trio tasks that were started while it was watching, and have not ended.
        self.trio_tasks: set[trio.lowlevel.Task] = set()
        self._since = 0.0
        self._held = defaultdict[Holder, list[float]](list)
        self._collecting_since = 0.0
        self._is_watching = False

    def switch(self, holder: Holder | None) -> Holder | None:
        """From now on charge `holder`. Gives the one before."""
        now, before = time.perf_counter(), self.holder
        if before is not None and self._is_watching:
            self._held[before].append(now - self._since)
        self.holder, self._since = holder, now
        return before

    def take(self) -> dict[Holder, list[float]]:
        """The seconds of each step that was charged since the last time. Another thread may call this."""
        held, self._held = self._held, defaultdict(list)
        return dict(held)

    async def charged(self, holder: Holder, function: Callable[..., Awaitable[T]], *args: object) -> T:
        """Await the user's function, on the user's loop."""

        async def call() -> T:
            token = _HOLDER.set(holder)
            try:
                return await function(*args)
            finally:
                _HOLDER.reset(token)

        return await _Timed(call(), self, holder)

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        """Also time the tasks that the user's coroutines start on this loop."""
        with contextlib.ExitStack() as stack:
            gc.callbacks.append(self._collecting)
            stack.callback(gc.callbacks.remove, self._collecting)
            if trio.lowlevel.in_trio_task():
                trio.lowlevel.add_instrument(self)
                stack.callback(trio.lowlevel.remove_instrument, self)
            else:
                stack.enter_context(intercepting_asyncio_tasks(self._start_timed))
            self._is_watching = True
            try:
                yield
            finally:
                # A task that was left behind stays wrapped, and nobody would take its steps.
                self._is_watching = False

    def before_task_step(self, task: trio.lowlevel.Task) -> None:
        if (holder := task.context.get(_HOLDER)) is not None:
            self.switch(holder)

    def after_task_step(self, task: trio.lowlevel.Task) -> None:
        if self.holder is not None:
            self.switch(None)

    def task_spawned(self, task: trio.lowlevel.Task) -> None:
        self.trio_tasks.add(task)

    def task_exited(self, task: trio.lowlevel.Task) -> None:
        self.trio_tasks.discard(task)

    def _start_timed(self, coroutine: Any, start: Callable[[Any], Any]) -> Any:
        holder = _HOLDER.get()
        return start(coroutine if holder is None else _Timed(coroutine, self, holder))

    def _collecting(self, phase: str, details: object) -> None:
        """The garbage collector stops whichever code happens to be running, which is not that code's doing."""
        now = time.perf_counter()
        if phase == "start":
            self._collecting_since = now
        else:
            self._since += now - max(self._collecting_since, self._since)


class _Timed(Coroutine[Any, Any, T], Generator[Any, Any, T]):
    """A coroutine that passes for the one inside it, and has each of that one's steps charged."""

    def __init__(self, coroutine: Coroutine[Any, Any, T], meter: Meter, holder: Holder) -> None:
        self._coroutine = coroutine
        self._meter = meter
        self._holder = holder

    def __getattr__(self, name: str) -> Any:
        return getattr(self._coroutine, name)

    def __await__(self) -> Generator[Any, Any, T]:
        return self

    def send(self, value: Any) -> Any:
        return self._step(self._coroutine.send, value)

    def throw(self, *error: Any) -> Any:
        return self._step(self._coroutine.throw, *error)

    def close(self) -> None:
        self._coroutine.close()

    def _step(self, resume: Callable[..., Any], *args: Any) -> Any:
        before = self._meter.switch(self._holder)
        try:
            return resume(*args)
        finally:
            self._meter.switch(before)
