"""What the commands that run agents share: an event loop, a runtime on it, and signals."""

from __future__ import annotations

import contextlib
import signal
from argparse import Namespace
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

import anyio

import actors
from actors.abc import Journal

from ._journal import opened
from ._terminal import note


def on_loop(args: Namespace, function: Callable[[], Awaitable[int]]) -> int:
    return anyio.run(function, backend="asyncio" if args.asyncio else "trio")


def working(
    args: Namespace, journal: Journal, **options: Any
) -> contextlib.AbstractAsyncContextManager[actors.Runtime]:
    """A runtime for the loop that `on_loop` chose. Both have the same methods."""
    module: Any = actors.aio if args.asyncio else actors
    return opened(module.open_runtime(journal, **options))


class Signals:
    """The first signal cancels the scope `first`. A later one cancels `hurry`, which goes around the runtime."""

    def __init__(self) -> None:
        self.first = anyio.CancelScope()
        self.hurry = anyio.CancelScope()
        self.received: signal.Signals | None = None

    async def _listen(self, signals: AsyncIterator[signal.Signals]) -> None:
        async for number in signals:
            if self.received is None:
                self.received = number
                self.first.cancel()
            else:
                self.hurry.cancel()
                note("Starting nothing more. Tools that are running get a moment to finish.")


@contextlib.asynccontextmanager
async def catching_signals() -> AsyncIterator[Signals]:
    numbers = [signal.SIGINT, signal.SIGTERM]
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:
        numbers.append(signal.SIGHUP)
    signals = Signals()
    with anyio.open_signal_receiver(*numbers) as receiver:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(signals._listen, receiver)
            yield signals
            tasks.cancel_scope.cancel()
