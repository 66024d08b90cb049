"""Server-sent events. Nothing is queued: a stream reads the journal only as fast as its client reads it."""

from __future__ import annotations

import contextlib
from collections.abc import Awaitable, Callable

import anyio
import attrs
from starlette.types import Receive, Scope, Send

from .. import _views
from ._json_out import Encoder, Gone, send_piece
from ._problems import Problem, problem_of

#: How often an idle stream shows that it is alive, and any stream asks `authorize` again.
BEAT_SECONDS = 15.0
# How often an idle stream makes the check that a busy one makes before all that it sends.
_SIGN_IN_SECONDS = 1.0

_HEADERS = [(b"content-type", b"text/event-stream"), (b"x-accel-buffering", b"no")]


class Writer:
    def __init__(self, send: Send, check_sign_in: Callable[[], Awaitable[None]] | None = None) -> None:
        self._send = send
        self._check_sign_in = check_sign_in
        self._turn = anyio.Lock(fast_acquire=True)
        #: Whether a part of an event has gone out, and not its end. Nothing else can be said there.
        self.is_in_mid_event = False

    async def data(self, value: object, cursor: str | None = None) -> None:
        """Send one event, in pieces if it is large."""
        place = b"" if cursor is None else b"id: %s\n" % cursor.encode()
        encoder = Encoder(self._part, place + b"data: ")
        await encoder.write(value)
        await self.raw(bytes(encoder.rest + b"\n\n"))
        self.is_in_mid_event = False

    async def _part(self, piece: bytes) -> None:
        self.is_in_mid_event = True
        await self.raw(piece)

    async def raw(self, chunk: bytes, *, last: bool = False) -> None:
        async with self._turn:
            if self._check_sign_in is not None and not last:
                await self._check_sign_in()
            await send_piece(self._send, chunk, last=last)


def _problem_event(problem: Problem) -> bytes:
    return b"event: problem\ndata: %s\n\n" % _views.encode(problem.json())


@attrs.frozen
class EventStream:
    """An ASGI response that lasts until `produce` returns, `recheck` raises or the client goes."""

    produce: Callable[[Writer], Awaitable[None]]
    recheck: Callable[[], Awaitable[object]]
    error_event: Callable[[Problem], bytes] = _problem_event
    #: For a sign-in that can be taken back, and costs next to nothing to check. Nothing is sent once it raises.
    check_sign_in: Callable[[], Awaitable[None]] | None = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await send({"type": "http.response.start", "status": 200, "headers": list(_HEADERS)})
        writer = Writer(send, self.check_sign_in)
        with contextlib.suppress(Gone):
            failure = None if scope["method"] == "HEAD" else await self._stream(writer, receive)
            await writer.raw(
                b"" if failure is None or writer.is_in_mid_event else self.error_event(failure), last=True
            )

    async def _stream(self, writer: Writer, receive: Receive) -> Problem | None:
        failures: list[Exception] = []
        async with anyio.create_task_group() as group:

            async def first_to_end(work: Callable[[], Awaitable[None]]) -> None:
                try:
                    await work()
                except Exception as error:
                    failures.append(error)
                group.cancel_scope.cancel()

            group.start_soon(first_to_end, lambda: _disconnected(receive))
            group.start_soon(first_to_end, lambda: self._beat(writer))
            if (check := self.check_sign_in) is not None:
                group.start_soon(first_to_end, lambda: _repeatedly(check))
            await first_to_end(lambda: self.produce(writer))
        if failures and ExceptionGroup("", failures).subgroup(Gone):
            raise Gone
        return problem_of(failures[0]) if failures else None

    async def _beat(self, writer: Writer) -> None:
        while True:
            await anyio.sleep(BEAT_SECONDS)
            await self.recheck()
            if not writer.is_in_mid_event:
                await writer.raw(b": alive\n\n")


async def _repeatedly(check: Callable[[], Awaitable[None]]) -> None:
    while True:
        await anyio.sleep(_SIGN_IN_SECONDS)
        await check()


async def _disconnected(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass
    raise Gone
