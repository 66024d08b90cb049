"""Running a body on whichever loop this is, and telling a crash from the other ways in which it can end."""

from __future__ import annotations

import contextlib
from collections.abc import Awaitable
from typing import TypeAlias, TypeVar

import trio

from ..._core.data.errors import OutcomeUnknown, ToolError
from ..._runtime.effects.user_code import awaited, leaves
from . import on_trio
from .checkpoints import Body, Finished

T = TypeVar("T")

Raises: TypeAlias = type[BaseException] | tuple[type[BaseException], ...]


async def run_body(body: Body, awaitable: Awaitable[T]) -> Finished[T] | None:
    """None if the cancel at the target came out of it."""
    coroutine = awaitable if hasattr(awaitable, "cr_frame") else awaited(awaitable)
    if trio.lowlevel.in_trio_task():
        return await on_trio.run(body, coroutine)  # type: ignore[arg-type]
    from . import on_asyncio

    return await on_asyncio.run(body, coroutine)  # type: ignore[arg-type]


def watching_tasks() -> contextlib.AbstractContextManager[None]:
    if trio.lowlevel.in_trio_task():
        return contextlib.nullcontext()
    from . import on_asyncio

    return on_asyncio.watching_tasks()


def crash_in(error: BaseException, expected: Raises) -> BaseException | None:
    """The exception, perhaps from inside a group, that is neither a cancel, nor raised on purpose, nor expected."""
    for one in () if isinstance(error, expected) else leaves(error):
        if isinstance(one, Exception | SystemExit) and not isinstance(
            one, (ToolError, OutcomeUnknown, expected)
        ):
            return one
    return None
