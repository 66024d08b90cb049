"""A response body that leaves no async generator behind.

httpx2 reads a body through nested generators, and closing the outer one strands the inner one, which Trio
reports with a warning. The OpenAI SDK does that after every `[DONE]`, and both SDKs after an error event.
"""

from __future__ import annotations

import contextlib
from collections.abc import AsyncIterator, Awaitable

import anyio
import httpx2


async def unwind_on_close(response: httpx2.Response) -> None:
    """A response hook for a client."""
    if isinstance(response.stream, httpx2.AsyncByteStream):
        response.stream = UnwindingBody(response.stream)


class UnwindingBody(httpx2.AsyncByteStream):
    def __init__(self, stream: httpx2.AsyncByteStream) -> None:
        self._stream = stream
        self._chunks = aiter(stream)

    def __aiter__(self) -> AsyncIterator[bytes]:
        return self

    def __anext__(self) -> Awaitable[bytes]:
        return anext(self._chunks)

    async def aclose(self) -> None:
        # Only an exception from the innermost generator passes through them all, and a cancel is one.
        with anyio.CancelScope(shield=True) as scope, contextlib.suppress(Exception):
            scope.cancel()
            async for _ in self._chunks:
                pass
        await self._stream.aclose()
