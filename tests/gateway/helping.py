"""Gateways in this process, and the official Python client in front of them."""

import contextlib
import socket

import attrs
import httpx2
import trio
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

import actors
from actors.gateway._http import with_mcp
from actors.gateway._options import Options
from actors.gateway._server import LIMITS, open_gateway
from actors.http._guard import LOOPBACK
from actors.http._serve import serve_app

ALLOW = actors.Policy()
#: The Python client's `mode` for the protocols before, and from, 2026-07-28.
MODES = ["legacy", "auto"]
CALLERS = [actors.http.Token(f"token-of-{name}", name=name) for name in ("ann", "bob")]
INBOX = actors.http.Token("Token-of-the-inbox")


@attrs.define
class Site:
    runtime: actors.Runtime
    gateway: object
    url: str = ""

    def client(self, caller="ann", mode="legacy", **options):
        """A client that reaches the gateway in memory."""
        server = self.gateway.server(lambda context: contextlib.nullcontext(caller))
        return Client(server, mode=mode, cache=None, **options)

    async def waiting(self):
        """The one record that waits, once there is one."""
        with trio.fail_after(60):
            while not (records := await self.runtime.pending()):
                await trio.sleep(0.01)
        [record] = records
        return record


@contextlib.asynccontextmanager
async def gateway_of(*servers, journal=None, hold=0, **options):
    async with (
        actors.open_runtime(journal, limits=LIMITS) as runtime,
        open_gateway(runtime, servers, Options(hold=hold, **options), hidden=[INBOX.secret]) as gateway,
    ):
        yield Site(runtime, gateway)


@contextlib.asynccontextmanager
async def serving(app):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(serve_app, app, listener)
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
            nursery.cancel_scope.cancel()


@contextlib.asynccontextmanager
async def serving_sdk(server):
    app = server.streamable_http_app()
    async with server.session_manager.run(), serving(app) as url:
        yield url


@contextlib.asynccontextmanager
async def gateway_site(*servers, signed_in_as=None, **options):
    """A gateway on HTTP, beside its inbox."""

    async def front(scope, receive, send):
        token = [(b"authorization", f"Bearer token-of-{signed_in_as}".encode())] if signed_in_as else []
        await app(scope | {"headers": [*scope["headers"], *token]}, receive, send)

    async with gateway_of(*servers, **options) as site:
        inbox = actors.http.app(site.runtime, authorize=INBOX)
        async with with_mcp(inbox, site.gateway, CALLERS, LOOPBACK) as app, serving(front) as site.url:
            yield site


@contextlib.asynccontextmanager
async def http_client(url, token, mode="legacy", **options):
    async with (
        httpx2.AsyncClient(headers={"Authorization": f"Bearer {token}"}, timeout=60) as http,
        Client(streamable_http_client(url, http_client=http), mode=mode, cache=None, **options) as client,
    ):
        yield client


def said(result):
    return "\n".join(part.text for part in result.content)
