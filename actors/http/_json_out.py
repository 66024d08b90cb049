"""Encoding JSON a piece at a time, so that a reply of any size holds neither the loop nor its own bytes.

A value may have an iterator or an async generator wherever JSON has an array. Its items are then made only
as fast as the client takes them.
"""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterable, Iterator, Mapping
from typing import Any

import anyio
import attrs
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from .._pacing import Pace
from .._views import encode

#: About how many bytes are encoded, and then sent, in one go.
PIECE = 64 * 1024
#: How long a client may leave its buffers full before it is dropped.
STALL_SECONDS = 60.0

# What one value counts for beside its text, which holds a piece to about two thousand values.
_VALUE_WEIGHT = 32
_GROUP = 256


class Gone(Exception):
    """The client went away or stalled, so nothing more can be said to it."""


async def send_piece(send: Send, piece: bytes, *, last: bool = False) -> None:
    try:
        with anyio.fail_after(STALL_SECONDS):
            await send({"type": "http.response.body", "body": piece, "more_body": not last})
    except OSError:
        raise Gone from None


class Encoder:
    """Gives each full piece to `emit`. What is left at the end is in `rest`."""

    def __init__(self, emit: Callable[[bytes], Awaitable[None]], start: bytes = b"") -> None:
        self._emit = emit
        self._pace = Pace()
        self.rest = bytearray(start)

    async def _put(self, data: bytes) -> None:
        self.rest += data
        if len(self.rest) >= PIECE:
            piece, self.rest = bytes(self.rest), bytearray()
            await self._emit(piece)
        await self._pace.step()

    async def write(self, value: Any) -> None:
        if isinstance(value, int) or _fits_a_piece(value):
            await self._put(encode(value))
        elif isinstance(value, str):
            self.rest += b'"'
            for start in range(0, len(value), PIECE):
                await self._put(encode(value[start : start + PIECE])[1:-1])
            self.rest += b'"'
        elif isinstance(value, dict):
            await self._enclosed(b"{}", map(dict, _groups(value.items())))
        elif isinstance(value, AsyncGenerator):
            await self._awaited(value)
        else:
            await self._enclosed(b"[]", _groups(value, 1 if isinstance(value, Iterator) else _GROUP))

    async def _enclosed(self, brackets: bytes, groups: Iterable[list[Any] | dict[str, Any]]) -> None:
        """An array or an object, from groups of its items. A group that is small is encoded in one go."""
        self.rest += brackets[:1]
        comma = b""
        for group in groups:
            if _fits_a_piece(group):
                await self._put(comma + encode(group)[1:-1])
                comma = b","
                continue
            for item in group:
                self.rest += comma
                comma = b","
                await self.write(item)
                if isinstance(group, dict):
                    self.rest += b":"
                    await self.write(group[item])
        self.rest += brackets[1:]

    async def _awaited(self, items: AsyncGenerator[Any, None]) -> None:
        self.rest += b"["
        comma = b""
        async with contextlib.aclosing(items):
            async for item in items:
                self.rest += comma
                comma = b","
                await self.write(item)
        self.rest += b"]"


def _groups(items: Iterable[Any], size: int = _GROUP) -> Iterator[list[Any]]:
    rest = iter(items)
    while group := list(itertools.islice(rest, size)):
        yield group


def _fits_a_piece(value: object) -> bool:
    """It stops as soon as the answer is no, so it costs little however large the value is."""
    room, unseen = PIECE, [value]
    while unseen and room >= 0:
        one = unseen.pop()
        if isinstance(one, str):
            room -= len(one)
        elif isinstance(one, dict | list | tuple):
            room -= len(one) * _VALUE_WEIGHT
            if room >= 0:
                unseen += [*one, *one.values()] if isinstance(one, dict) else one
        elif isinstance(one, int):
            room -= one.bit_length() // 64 * _VALUE_WEIGHT
        elif isinstance(one, Iterator | AsyncGenerator):
            return False
    return room >= 0


@attrs.frozen
class JsonReply:
    """An ASGI response. One that is a single piece has a Content-Length, and a longer one goes out in chunks."""

    value: object
    status: int = 200
    headers: Mapping[str, str] = attrs.field(factory=dict)
    media_type: str = "application/json"

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started = False

        async def emit(piece: bytes) -> None:
            nonlocal started
            if not started:
                named = {**self.headers, "content-type": self.media_type}
                headers = [(name.lower().encode(), text.encode()) for name, text in named.items()]
                await send({"type": "http.response.start", "status": self.status, "headers": headers})
                started = True
            await send_piece(send, piece)

        encoder = Encoder(emit)
        with contextlib.suppress(Gone):
            await encoder.write(self.value)
            if started:
                await send_piece(send, bytes(encoder.rest), last=True)
            else:
                await Response(bytes(encoder.rest), self.status, self.headers, self.media_type)(
                    scope, receive, send
                )
