"""What the commands that run agents share: an event loop, a runtime on it, and signals."""

from __future__ import annotations

import asyncio
import contextlib
import signal
from argparse import Namespace
from collections.abc import Awaitable, Callable, Iterator
from typing import Any

import anyio
import trio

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

    def receive(self, number: int) -> None:
        if self.received is None:
            self.received = signal.Signals(number)
            self.first.cancel()
        else:
            self.hurry.cancel()
            note("Starting nothing more. Tools that are running get a moment to finish.")


@contextlib.contextmanager
def catching_signals() -> Iterator[Signals]:
    """It uses `signal.signal`, which every system has. anyio's receiver needs a call that asyncio lacks on Windows."""
    numbers = [signal.SIGINT, signal.SIGTERM]
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:
        numbers.append(signal.SIGHUP)
    signals = Signals()
    soon: Callable[..., object] = (
        trio.lowlevel.current_trio_token().run_sync_soon
        if trio.lowlevel.in_trio_task()
        else asyncio.get_running_loop().call_soon_threadsafe
    )
    with contextlib.ExitStack() as restoring:
        for number in numbers:
            before = signal.signal(number, lambda received, _: soon(signals.receive, received))
            restoring.callback(signal.signal, number, before)
        yield signals
