"""What the commands that run agents share: an event loop, a runtime on it, and signals."""

from __future__ import annotations

import contextlib
import signal
from argparse import Namespace
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

import anyio

import actors

from ._journal import journal_of, opened


def on_loop(args: Namespace, function: Callable[[], Awaitable[int]]) -> int:
    return anyio.run(function, backend="asyncio" if args.asyncio else "trio")


def working(
    args: Namespace, *, create: bool, **options: Any
) -> contextlib.AbstractAsyncContextManager[actors.Runtime]:
    """A runtime for the loop that `on_loop` chose. Both have the same methods."""
    module: Any = actors.aio if args.asyncio else actors
    return opened(module.open_runtime(journal_of(args, create=create), **options))


class Signals:
    """The first signal cancels the scope `first`. A later one cancels `hurry`, which is around the runtime."""

    def __init__(self) -> None:
        self.first = anyio.CancelScope()
        self.hurry = anyio.CancelScope()
        self.received: signal.Signals | None = None

    async def _listen(self, signals: AsyncIterator[signal.Signals]) -> None:
        async for number in signals:
            (self.first if self.received is None else self.hurry).cancel()
            self.received = self.received or number


@contextlib.asynccontextmanager
async def catching_signals() -> AsyncIterator[Signals]:
    numbers = [signal.SIGINT, signal.SIGTERM]
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:
        numbers.append(signal.SIGHUP)
    signals = Signals()
    with anyio.open_signal_receiver(*numbers) as receiver:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(signals._listen, receiver)
            with signals.hurry:
                yield signals
            tasks.cancel_scope.cancel()
