"""Reading the stream of one reply, and giving up on one that has stalled."""

from __future__ import annotations

import json
import math
from collections.abc import Callable
from typing import Any, TypeVar

import trio

from .._core.data.values import Json, JsonObject
from .._define.model import ModelError
from ._failures import ReportedError
from ._sse import EventDecoder
from ._wire import Wire

T = TypeVar("T")

#: For how many stall timeouts a stream may send nothing but pings.
PINGED_STALLS = 20
# After its last word a server has this long to report usage and end the response.
_LINGER = 5.0
# After `[DONE]` only the end of the response is waited for, without which the connection cannot be used again.
_DRAIN = 0.1


class ReplyReader:
    """Feeds the events of an SDK's stream to `wire`, and leaves what went wrong in `wire.failure`."""

    def __init__(self, stream: Any, wire: Wire, stall_timeout: float, most_bytes: int) -> None:
        import anyio

        self._stream = stream
        self._response = stream.response
        self._decoder = EventDecoder()
        self._wire = wire
        #: Whether the stream has failed or said that it is done, so that whatever else comes is ignored.
        self._is_over = False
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
        response = self._response
        try:
            # Bedrock frames its events in a binary format of its own, which only its client can read.
            if "amazon.eventstream" in response.headers.get("content-type", ""):
                async for event in self._stream:
                    self._feed(self._read_event, event)
            else:
                async for chunk in response.aiter_bytes():
                    self._feed(self._read_chunk, chunk)
            raise _ended_early(response)
        except Exception as error:
            self._fail(error)

    def _feed(self, read: Callable[[T], None], piece: T) -> None:
        try:
            if self._response.num_bytes_downloaded > self._most_bytes:
                raise ModelError(f"the reply's stream is over the limit of {self._most_bytes:,} bytes")
            if not self._is_over:
                read(piece)
        except Exception as error:
            self._fail(error)
            # Leaving by a cancel unwinds the client's nested generators; an exception here would strand them.
            self._scope.cancel()

    def _fail(self, error: Exception) -> None:
        # A whole reply is worth keeping, whatever befalls the connection next.
        if not self._is_over and self._wire.finish is None:
            self._wire.failure = _unreadable(error)
        if isinstance(error, ReportedError):
            error.request = self._response.request
        self._is_over = True

    def _read_chunk(self, chunk: bytes) -> None:
        for name, data in self._decoder.feed(chunk):
            if name == b"error":
                raise ReportedError(_error_body(data))
            if data.startswith(b"[DONE]"):
                self._fail(_ended_early(self._response))
                self._scope.deadline = self._now() + _DRAIN
                return
            if data and name != b"ping":
                self._read_event(json.loads(data.decode()))

    def _read_event(self, event: JsonObject) -> None:
        self._heard = (self._now(), self._response.num_bytes_downloaded)
        if error := event.get("error"):
            raise ReportedError(error)
        self._wire.read(event)
        if self._wire.finish:
            self._scope.deadline = self._now() + _LINGER

    async def _watch(self) -> None:
        with self._watching:
            await self._end_at_a_stall()

    async def _end_at_a_stall(self) -> None:
        """While a model thinks unseen, only pings come. Those are not events, so their bytes are counted."""
        import anyio

        while True:
            heard = since, size = self._heard
            for stalls in range(1, PINGED_STALLS + 1):
                await anyio.sleep_until(since + stalls * self._stall_timeout)
                before, size = size, self._response.num_bytes_downloaded
                if self._heard != heard or size == before:
                    break
            if self._heard == heard:
                if self._wire.finish is None:
                    self._scope.cancel()
                return


def _clock() -> Callable[[], float]:
    """The running loop's clock. `anyio.current_time` finds out anew at each call which loop that is."""
    import asyncio

    return trio.current_time if trio.lowlevel.in_trio_task() else asyncio.get_running_loop().time


def _error_body(data: bytes) -> Json:
    """An event that is named `error` may hold plain words."""
    try:
        return json.loads(data)
    except ValueError:
        return data.decode(errors="replace")


def _unreadable(error: Exception) -> Exception:
    if isinstance(error, ValueError | LookupError | TypeError | AttributeError):
        return ModelError(f"an event could not be read ({type(error).__name__}: {error})", retryable=True)
    return error


def _ended_early(response: Any) -> ModelError:
    kind = response.headers.get("content-type", "")
    if kind and "stream" not in kind:
        return ModelError(f"the answer is {kind}, not a stream of events: check base_url")
    return ModelError("the stream ended before the reply did", retryable=True)
