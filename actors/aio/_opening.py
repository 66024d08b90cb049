"""The two ways in."""

from __future__ import annotations

import contextlib
import functools
import logging
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from typing import TYPE_CHECKING, Any, Literal, TypeVar

import trio

from .. import Agent, Limits, Runtime
from .. import open_runtime as open_under_trio
from ..abc import Host, Journal, Observer
from ._guest import Job
from ._host import AsyncioHost
from ._proxies import RuntimeProxy

if TYPE_CHECKING:
    from trio.testing import MockClock

logger = logging.getLogger("actors")
T = TypeVar("T")

_DEFAULT_LIMITS = Limits()


async def run_trio(function: Callable[[Host], Awaitable[T]], /, *, _clock: MockClock | None = None) -> T:
    """Await a Trio function from asyncio, on this thread, and give what it returns or raise what it raises.

    `function` is given a host. With `actors.open_runtime(host=host)`, tools, policies and models run on the
    asyncio loop, and `await host.call(f, *args)` runs any other asyncio function there.

    Cancelling this cancels `function`, and waits until it has unwound.
    """
    return await _start(function, _clock).result()


def _start(function: Callable[[Host], Awaitable[T]], clock: MockClock | None) -> Job[T]:
    return Job(functools.partial(function, AsyncioHost()), clock)


@contextlib.asynccontextmanager
async def open_runtime(
    journal: Journal | str | os.PathLike[str] | None = None,
    *,
    agents: Iterable[Agent[Any]] = (),
    deps: object = None,
    claim: Literal["all", "own", "none"] = "all",
    limits: Limits = _DEFAULT_LIMITS,
    observer: Observer | None = None,
    _clock: MockClock | None = None,
) -> AsyncIterator[Runtime]:
    """`actors.open_runtime` for an asyncio host: the runtime, its runs and its cursors are awaited on this loop.

    Async tools, policies, guardrails, hooks and models run on this loop too, each call in a task of its own
    that has the context variables of this block's start. Toolsets and journals run under Trio.

    Cancelling a method does what its docstring says, and `CancelledError` comes out once that is done.
    """
    opened: list[Runtime] = []
    left = trio.Event()

    async def hold(host: Host) -> None:
        async with open_under_trio(
            journal, agents=agents, deps=deps, claim=claim, limits=limits, observer=observer, host=host
        ) as runtime:
            opened.append(RuntimeProxy(runtime, host))
            job.wake()
            await left.wait()

    job = _start(hold, _clock)
    await job.wait()
    if not opened:
        await job.result()
    try:
        yield opened[0]
    except BaseException:
        await job.stop()
        if job.error is not None:
            logger.error("the runtime failed", exc_info=job.error)
        raise
    left.set()
    await job.result()
