"""Serving clients on streamable HTTP, at /mcp beside the inbox.

A caller's token is known only here, and the inbox's is not. So neither opens what the other does.
"""

from __future__ import annotations

import contextlib
from collections.abc import AsyncIterator, Collection, Iterator, Sequence
from typing import Any

import trio
from mcp.server.auth.middleware.bearer_auth import AuthenticatedUser
from mcp.server.auth.provider import AccessToken
from mcp.server.context import ServerRequestContext
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from ..http import Token
from ..http._guard import Guard
from ._server import LIMITS, Gateway

PATH = "/mcp"

_WHILE_CONNECTED = "actors.while_connected"


@contextlib.asynccontextmanager
async def with_mcp(
    inbox: ASGIApp, gateway: Gateway, callers: Sequence[Token], hosts: Collection[str]
) -> AsyncIterator[ASGIApp]:
    """An app that serves `callers` at `PATH`, and leaves every other path to `inbox`."""
    sessions = StreamableHTTPSessionManager(
        gateway.server(_admit), max_request_body_size=2 * LIMITS.argument_bytes
    )

    async def mcp(scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope)
        if (name := next(filter(None, (token(request, "start", None) for token in callers)), None)) is None:
            said = {
                "error": "invalid_token",
                "error_description": "Send a caller's token as Authorization: Bearer.",
            }
            return await JSONResponse(said, 401, {"WWW-Authenticate": "Bearer"})(scope, receive, send)
        # The SDK lets a session be used only by the user who opened it.
        user = AuthenticatedUser(AccessToken(token="", client_id=name, scopes=[]))
        while_connected = trio.CancelScope()
        try:
            await sessions.handle_request(
                {**scope, "user": user, _WHILE_CONNECTED: while_connected}, receive, send
            )
        finally:
            while_connected.cancel()

    guarded = Guard(mcp, hosts=hosts, origins=())

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        is_ours = scope["type"] == "http" and scope["path"].removesuffix("/") == PATH
        await (guarded if is_ours else inbox)(scope, receive, send)

    async with sessions.run():
        yield app


@contextlib.contextmanager
def _admit(context: ServerRequestContext[Any, Any]) -> Iterator[str]:
    """In a session the SDK goes on with a request whose connection is lost, and its result would count as sent."""
    assert context.request is not None
    with context.request.scope[_WHILE_CONNECTED]:
        yield context.request.user.access_token.client_id
