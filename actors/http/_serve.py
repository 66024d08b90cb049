"""Serving the app by itself, on hypercorn.

Hypercorn speaks HTTP on each connection, but the connections are accepted here. Its own loop cannot be
stopped while a client leaves a stream unread, and on Trio one connection's failure would end it.
"""

from __future__ import annotations

import asyncio
import contextlib
import inspect
import ipaddress
import logging
import os
import secrets
import socket
import urllib.parse
from collections.abc import Callable, Collection, Iterator
from typing import Any, NamedTuple

import trio
from hypercorn.app_wrappers import ASGIWrapper
from hypercorn.config import Config
from starlette.types import ASGIApp

import actors

from .._ctrl_c import protected_context
from ._app import app
from ._guard import LOOPBACK
from ._json_out import STALL_SECONDS
from ._token import Token
from ._users import Users

logger = logging.getLogger("actors")

_BACKLOG = 1024


async def serve(
    runtime: actors.Runtime,
    *,
    host: str = "127.0.0.1",
    port: int = 8000,
    token: str | None = None,
    users: str | os.PathLike[str] | None = None,
    on_ready: Callable[[str], object] | None = None,
    hosts: Collection[str] = (),
) -> None:
    """Serve the routes and the inbox, on Trio or asyncio, until cancelled. That drops connections, not runs.

    Raises `OSError` if the address cannot be listened on.

    Args:
        port: 0 picks a free one.
        token: What a caller must have. By default one is generated.
        users: In place of one token, a file that `actors users` keeps. See `Users`.
        on_ready: Is called, once the server listens, with a link that opens the inbox and holds any token.
            Without it, a link with a generated token is printed.
        hosts: Further names by which a server on loopback is reached, as through a proxy. On any other
            address every name is accepted.
    """
    if token is not None and users is not None:
        raise ValueError("serve takes token= or users=, not both")
    access = Token(secrets.token_urlsafe(24) if token is None else token) if users is None else Users(users)
    with open_site(runtime, access, host, port, hosts) as site:
        if on_ready is None and token is None and users is None:
            print(site.link, flush=True)
        elif on_ready is not None and inspect.isawaitable(told := on_ready(site.link)):
            await told
        await serve_app(site.app, site.listener)


class Site(NamedTuple):
    """The app, and a socket that listens for it. `link` is `url` with any token."""

    app: ASGIApp
    listener: socket.socket
    hosts: list[str]
    url: str
    link: str


@contextlib.contextmanager
def open_site(
    runtime: actors.Runtime, access: Token | Users, host: str, port: int, hosts: Collection[str]
) -> Iterator[Site]:
    with _listening(host, port) as listener:
        address, port = ipaddress.ip_address(listener.getsockname()[0]), listener.getsockname()[1]
        name = "localhost" if address.is_unspecified else f"[{host}]" if ":" in host else host
        names = [*LOOPBACK, name, *hosts] if address.is_loopback else ["*"]
        link = url = f"http://{name}:{port}/"
        if isinstance(access, Token):
            link += f"?token={urllib.parse.quote(access.secret, safe='')}"
        yield Site(app(runtime, authorize=access, hosts=names), listener, names, url, link)


@contextlib.contextmanager
def _listening(host: str, port: int) -> Iterator[socket.socket]:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    with socket.create_server((host, port), family=family, backlog=_BACKLOG) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with contextlib.suppress(AttributeError, OSError):  # Linux can drop a client that has stopped reading
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, int(STALL_SECONDS * 1000))
        yield listener


async def serve_app(served: Any, listener: socket.socket) -> None:
    config = Config()
    config.errorlog, config.include_server_header = logger, False
    accept = _on_trio if trio.lowlevel.in_trio_task() else _on_asyncio
    await accept(ASGIWrapper(served), config, listener)


@contextlib.contextmanager
def _contained() -> Iterator[None]:
    try:
        yield
    except* Exception:
        logger.debug("a connection failed", exc_info=True)


async def _on_trio(served: ASGIWrapper, config: Config, listener: socket.socket) -> None:
    from hypercorn.trio.tcp_server import TCPServer
    from hypercorn.trio.worker_context import WorkerContext

    context = WorkerContext(None)

    async def close_at_the_end(stream: trio.SocketStream) -> None:
        async with stream:
            await trio.sleep_forever()

    async def connected(stream: trio.SocketStream) -> None:
        with _contained():
            async with trio.open_nursery() as nursery:
                nursery.start_soon(close_at_the_end, stream)
                await TCPServer(served, config, context, {}, stream).run()  # type: ignore[arg-type]
                nursery.cancel_scope.cancel()

    listeners = [trio.SocketListener(trio.socket.from_stdlib_socket(listener))]
    try:
        async with protected_context() as protected, trio.open_nursery() as nursery:
            protected.run(lambda: nursery.start_soon(trio.serve_listeners, connected, listeners))
    except* KeyboardInterrupt:
        raise KeyboardInterrupt from None  # The host expects it bare, and not in the nursery's group.


async def _on_asyncio(served: ASGIWrapper, config: Config, listener: socket.socket) -> None:
    from hypercorn.asyncio.tcp_server import TCPServer
    from hypercorn.asyncio.worker_context import WorkerContext

    loop, context = asyncio.get_running_loop(), WorkerContext(None)
    writers: set[asyncio.StreamWriter] = set()

    async def connected(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            with _contained():
                await TCPServer(served, loop, config, context, {}, reader, writer).run()
        finally:
            writers.discard(writer)

    def accepted(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        writers.add(writer)
        group.create_task(connected(reader, writer))

    async with asyncio.TaskGroup() as group:
        server = await asyncio.start_server(accepted, sock=listener, backlog=_BACKLOG)
        try:
            await loop.create_future()
        finally:
            server.close()
            for writer in writers:
                writer.transport.abort()
