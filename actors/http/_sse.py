"""Server-sent events. Nothing is queued: a stream reads the journal only as fast as its client reads it."""

from __future__ import annotations

import contextlib
from collections.abc import Awaitable, Callable

import anyio
import attrs
from starlette.types import Message, Receive, Scope, Send

from .. import _views
from ._problems import Problem, problem_of

#: How often an idle stream shows that it is alive, and any stream asks `authorize` again.
BEAT_SECONDS = 15.0
#: How long a client may leave its buffers full before it is dropped.
STALL_SECONDS = 60.0

_HEADERS = [(b"content-type", b"text/event-stream"), (b"x-accel-buffering", b"no")]


class _Gone(Exception):
    """The client went away or stalled, so nothing more can be said to it."""


class Writer:
    def __init__(self, send: Send) -> None:
        self._send = send
        self._turn = anyio.Lock(fast_acquire=True)

    async def data(self, value: object, cursor: str | None = None) -> None:
        place = b"" if cursor is None else b"id: %s\n" % cursor.encode()
        await self.raw(b"%sdata: %s\n\n" % (place, _views.encode(value)))

    async def raw(self, chunk: bytes, *, last: bool = False) -> None:
        message: Message = {"type": "http.response.body", "body": chunk, "more_body": not last}
        try:
            with anyio.fail_after(STALL_SECONDS):
                async with self._turn:
                    await self._send(message)
        except OSError:
            raise _Gone from None


def _problem_event(problem: Problem) -> bytes:
    return b"event: problem\ndata: %s\n\n" % _views.encode(problem.json())


@attrs.frozen
class EventStream:
    """An ASGI response that lasts until `produce` returns, `recheck` raises or the client goes."""

    produce: Callable[[Writer], Awaitable[None]]
    recheck: Callable[[], Awaitable[object]]
    farewell: Callable[[Problem], bytes] = _problem_event

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await send({"type": "http.response.start", "status": 200, "headers": list(_HEADERS)})
        writer, failures = Writer(send), list[Exception]()
        async with anyio.create_task_group() as group:

            async def first_to_end(work: Callable[[], Awaitable[None]]) -> None:
                try:
                    await work()
                except Exception as error:
                    failures.append(error)
                group.cancel_scope.cancel()

            group.start_soon(first_to_end, lambda: _disconnected(receive))
            group.start_soon(first_to_end, lambda: self._beat(writer))
            await first_to_end(lambda: self.produce(writer))
        if not failures or not ExceptionGroup("", failures).subgroup(_Gone):
            with contextlib.suppress(_Gone):
                await writer.raw(self.farewell(problem_of(failures[0])) if failures else b"", last=True)

    async def _beat(self, writer: Writer) -> None:
        while True:
            await anyio.sleep(BEAT_SECONDS)
            await self.recheck()
            await writer.raw(b": alive\n\n")


async def _disconnected(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass
    raise _Gone
