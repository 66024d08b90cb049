"""What every request passes first: the Host and Origin checks. What every response gets: strict headers."""

from __future__ import annotations

import re
from collections.abc import Collection

from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from . import _inbox
from ._problems import Problem

LOOPBACK = ("localhost", "127.0.0.1", "[::1]")

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class Guard:
    def __init__(self, app: ASGIApp, *, hosts: Collection[str], origins: Collection[str]) -> None:
        self._app = app
        self._hosts = {host.lower() for host in hosts}
        self._origins = origins

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_strictly(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        refusal = self._refusal(Headers(scope=scope)) if scope["type"] == "http" else None
        await (self._app if refusal is None else _inbox.refusal(refusal, scope))(
            scope, receive, send_strictly
        )

    def _refusal(self, headers: Headers) -> Problem | None:
        host, origin = headers.get("host", "").lower(), headers.get("origin")
        if "*" not in self._hosts and re.sub(r":\d+$", "", host) not in self._hosts:
            return Problem(421, "unknown_host", f"the host {host!r:.100} is not in this app's hosts=")
        # Either scheme, because a proxy that ends TLS hides the browser's.
        if origin is not None and origin not in (f"http://{host}", f"https://{host}", *self._origins):
            return Problem(403, "foreign_origin", f"the origin {origin!r:.100} is not in this app's origins=")
        return None
