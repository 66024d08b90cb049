"""Letting a refused request's body arrive.

A server that answers first must close the connection, and the client may then lose that answer or the next.
"""

from __future__ import annotations

import anyio
import attrs
from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_DRAIN_SECONDS = 2.0


@attrs.frozen
class Draining:
    app: ASGIApp

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        unread = _has_body(scope)

        async def receive_and_note() -> Message:
            nonlocal unread
            message = await receive()
            unread = message.get("more_body", False)
            return message

        async def send_once_drained(message: Message) -> None:
            if unread and message["type"] == "http.response.start":
                with anyio.move_on_after(_DRAIN_SECONDS):
                    while unread:
                        await receive_and_note()
                if unread:
                    MutableHeaders(scope=message)["connection"] = "close"
            await send(message)

        await self.app(scope, receive_and_note, send_once_drained)


def _has_body(scope: Scope) -> bool:
    if scope.get("http_version") != "1.1":  # HTTP/2 can end one request and keep the connection
        return False
    headers = Headers(scope=scope)
    return "transfer-encoding" in headers or headers.get("content-length", "0") != "0"
