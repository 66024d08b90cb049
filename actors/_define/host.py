"""Where a host can stand between the runtime and its own code."""

from __future__ import annotations

import contextlib
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, TypeVar

from .._core.data.events import Event
from .._core.data.messages import ToolCall
from .._core.data.records import TraceContext
from .._core.fold.view import RunState
from .model import Model
from .remote import RemoteLoop

T = TypeVar("T")


class Host:
    """How the runtime awaits its user's coroutines: tools, policies, guardrails, hooks and models.

    By default they run in the runtime's own Trio tasks. `actors.aio` runs them on asyncio.
    """

    async def call(self, function: Callable[..., Awaitable[T]], /, *args: Any) -> T:
        """From a Trio task, await the user's coroutine. If cancelled, cancel it and wait until it unwinds."""
        return await function(*args)

    async def call_back(self, function: Callable[..., Awaitable[T]], /, *args: Any) -> T:
        """From the user's coroutine, await one of the runtime's, as `ctx.ask` does."""
        return await function(*args)


class Observer:
    """Is told of a runtime's work as it happens, for tracing. No method may block; one that raises is logged."""

    def trace(self, run_id: str) -> TraceContext | None:
        """The trace that a new run, its children and their records belong to. Called in the starting task."""
        return None

    def working(
        self, state: RunState[Any], work: ToolCall | Model | RemoteLoop
    ) -> contextlib.AbstractContextManager[object]:
        """Entered around one attempt at a call, whose `id` is the runtime's, or at asking a model."""
        return contextlib.nullcontext()

    def committed(self, state: RunState[Any], events: Sequence[Event]) -> None:
        """This runtime has committed `events`, which led to `state`."""
