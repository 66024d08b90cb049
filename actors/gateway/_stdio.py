"""Serving the one client that started this process, on stdin and stdout.

The SDK's transport reads and writes in threads. That costs time on each message, and a thread that waits for a line
cannot be stopped by a signal. So it is given streams that Trio waits on, except on Windows, which has none such.
"""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import AsyncIterator, Iterator
from typing import Any

import trio
from mcp.server.context import ServerRequestContext
from mcp.server.stdio import stdio_server

import actors

from ..mcp._process import MESSAGE_BYTES, Lines
from ._server import Gateway

_LONGEST_NAME = 100


async def serve_stdio(gateway: Gateway, caller: str | None) -> None:
    """Serve until the client closes either pipe. With no `caller`, it goes by the name that it gives itself."""

    def admit(context: ServerRequestContext[Any, Any]) -> contextlib.nullcontext[str]:
        about = context.session.client_params
        declared = "" if about is None else about.client_info.name
        name = "".join(filter(str.isprintable, declared))[:_LONGEST_NAME].strip()
        # No name of --caller has a colon, so a client cannot pass itself off as one of those.
        return contextlib.nullcontext(caller or f"stdio:{name}")

    server = gateway.server(admit)
    try:
        with _pipes() as pipes:
            async with stdio_server(*pipes) as (incoming, outgoing):
                await server.run(incoming, outgoing, server.create_initialization_options())
    except* trio.BrokenResourceError:
        pass


class _Input:
    def __init__(self, stream: trio.abc.ReceiveStream) -> None:
        self._batches = Lines(stream)
        self._lines: Iterator[bytes] = iter(())

    def __aiter__(self) -> AsyncIterator[str]:
        return self

    async def __anext__(self) -> str:
        try:
            while (line := next(self._lines, None)) is None:
                self._lines = iter(await anext(self._batches))
        except OverflowError:
            raise actors.LimitExceeded(f"the client sent a message of over {MESSAGE_BYTES:,} bytes") from None
        return line.decode(errors="replace")


class _Output:
    def __init__(self, stream: trio.abc.SendStream) -> None:
        self._stream = stream

    async def write(self, text: str) -> None:
        await self._stream.send_all(text.encode())

    async def flush(self) -> None:
        pass


@contextlib.contextmanager
def _pipes() -> Iterator[tuple[Any, Any]]:
    """Meanwhile whatever else is printed goes to stderr, as a stray line would break the protocol."""
    if sys.platform == "win32":
        yield None, None
        return
    with contextlib.ExitStack() as stack:
        reading, writing = (trio.lowlevel.FdStream(os.dup(number)) for number in (0, 1))
        stack.callback(reading.close)
        stack.callback(writing.close)
        stack.callback(os.dup2, writing.fileno(), 1)
        os.dup2(2, 1)
        yield _Input(reading), _Output(writing)
