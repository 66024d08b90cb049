"""Reading the stream of one reply, and giving up on one that has stalled."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import trio

from .._define.model import ModelError
from ._wire import Wire

#: For how many stall timeouts a stream may send nothing but pings.
PINGED_STALLS = 20
# After its last word a server has this long to report usage and end the response.
_LINGER = 5.0


class Reader:
    """Feeds an SDK's stream to `wire`, and leaves what went wrong in `wire.failure`."""

    def __init__(self, stream: Any, wire: Wire, stall_timeout: float, most_bytes: int) -> None:
        import anyio

        self._stream = stream
        self._wire = wire
        self._stall_timeout = stall_timeout
        self._most_bytes = most_bytes
        self._scope = anyio.CancelScope()
        # On asyncio a task that dies of its group's cancel leaves a cycle, which would keep the whole request alive.
        self._watching = anyio.CancelScope()
        self._now = _clock()
        #: When the latest event came, and how many bytes had come by then.
        self._heard = (self._now(), 0)

    async def read(self) -> None:
        """Return when the stream has ended, failed or stalled. It is closed in any case."""
        import anyio

        try:
            async with anyio.create_task_group() as group:
                if self._stall_timeout < math.inf:
                    group.start_soon(self._watch)
                with self._scope:
                    await self._read_events()
                self._watching.cancel()
        finally:
            with anyio.move_on_after(_LINGER, shield=True):
                await self._stream.close()

    async def _read_events(self) -> None:
        wire, response = self._wire, self._stream.response
        try:
            async for event in self._stream:
                self._heard = (self._now(), response.num_bytes_downloaded)
                wire.failure = wire.failure or self._feed(event)
                if wire.failure:
                    # Leaving by a cancel unwinds the SDK's nested generators; `break` would strand them.
                    self._scope.cancel()
                elif wire.finish:
                    self._scope.deadline = self._now() + _LINGER
            if wire.finish is None:
                raise _ended_early(response)
        except Exception as error:
            if wire.finish is None:  # A whole reply is worth keeping, whatever befalls the connection next.
                wire.failure = wire.failure or _unreadable(error)

    async def _watch(self) -> None:
        with self._watching:
            await self._end_at_a_stall()

    async def _end_at_a_stall(self) -> None:
        """While a model thinks unseen, only pings come. The SDKs swallow those, so their bytes are counted."""
        import anyio

        while True:
            heard = since, size = self._heard
            for stalls in range(1, PINGED_STALLS + 1):
                await anyio.sleep_until(since + stalls * self._stall_timeout)
                before, size = size, self._stream.response.num_bytes_downloaded
                if self._heard != heard or size == before:
                    break
            if self._heard == heard:
                if self._wire.finish is None:
                    self._scope.cancel()
                return

    def _feed(self, event: Any) -> Exception | None:
        if self._stream.response.num_bytes_downloaded > self._most_bytes:
            return ModelError(f"the reply's stream is over the limit of {self._most_bytes:,} bytes")
        try:
            self._wire.read(event)
        except Exception as error:
            return _unreadable(error)
        return None


def _clock() -> Callable[[], float]:
    """The running loop's clock. `anyio.current_time` finds out anew at each call which loop that is."""
    import asyncio

    return trio.current_time if trio.lowlevel.in_trio_task() else asyncio.get_running_loop().time


def _unreadable(error: Exception) -> Exception:
    if isinstance(error, ValueError | LookupError | TypeError | AttributeError):
        return ModelError(f"an event could not be read ({type(error).__name__}: {error})", retryable=True)
    return error


def _ended_early(response: Any) -> ModelError:
    kind = response.headers.get("content-type", "")
    if kind and "stream" not in kind:
        return ModelError(f"the answer is {kind}, not a stream of events: check base_url")
    return ModelError("the stream ended before the reply did", retryable=True)
