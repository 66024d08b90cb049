"""The SDK's two HTTP transports, on a client that reports how each request went."""

from __future__ import annotations

import contextlib
from collections.abc import AsyncIterator, Callable
from typing import Any

import anyio
import httpx2
import trio
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client

from ..models._body import UnwindingBody
from ..models._request_log import logging_bare_urls
from ._address import Site
from ._process import MESSAGE_BYTES


class _Client(httpx2.AsyncClient):
    """The SDK gives one error for a 401, which ran nothing, and a gateway's 504, which may have."""

    def __init__(self, site: Site, on_post: Callable[[int | None], None]) -> None:
        # A call's own timeout bounds the wait for its answer, and the runtime how many there are.
        super().__init__(
            headers=site.headers,
            timeout=httpx2.Timeout(30, read=None),
            limits=httpx2.Limits(max_connections=None, max_keepalive_connections=20, keepalive_expiry=1),
            event_hooks={"response": [_bound]},
        )
        self._on_post = on_post

    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        report = self._on_post if request.method == "POST" else lambda status: None
        try:
            with logging_bare_urls(path=False):
                response = await super().send(request, **options)
        except httpx2.RequestError:
            report(None)
            raise
        report(response.status_code)
        return response


async def _bound(response: httpx2.Response) -> None:
    """The SDK limits the events of a stream, and no other answer."""
    is_events = response.headers.get("content-type", "").lower().startswith("text/event-stream")
    if not is_events and isinstance(response.stream, httpx2.AsyncByteStream):
        response.stream = _Bounded(response.stream)


class _Bounded(UnwindingBody):
    """A body that fails, as a lost connection does, once it is over the limit."""

    _size = 0

    async def __anext__(self) -> bytes:
        chunk = await super().__anext__()
        self._size += len(chunk)
        if self._size > MESSAGE_BYTES:
            raise httpx2.ReadError(f"the answer is over {MESSAGE_BYTES:,} bytes")
        return chunk


@contextlib.asynccontextmanager
async def open_site(
    site: Site, lose: Callable[[str], None], on_status: Callable[[int], None]
) -> AsyncIterator[Any]:
    """Give the SDK's pair of streams. `on_status` is called in the context of the task that sent a POST."""

    def on_post(status: int | None) -> None:
        if status is not None:
            on_status(status)
        if site.sse and (status is None or status >= 400):  # the SDK then sends no more, and tells nobody
            lose("a request failed" if status is None else f"it answered with HTTP status {status}")

    client = await trio.to_thread.run_sync(_Client, site, on_post)  # it reads the certificates
    if site.sse:

        def ours(*args: object, **options: object) -> httpx2.AsyncClient:
            return client

        transport = sse_client(site.url, httpx_client_factory=ours, max_sse_event_size=MESSAGE_BYTES)
        async with transport as (incoming, outgoing), trio.open_nursery() as nursery:
            deliver, relayed = anyio.create_memory_object_stream[Any](0)
            nursery.start_soon(_relay, incoming, deliver, lose)
            yield relayed, outgoing
            nursery.cancel_scope.cancel()
        return
    async with (
        client,
        streamable_http_client(
            site.url, http_client=client, max_sse_event_size=MESSAGE_BYTES, keep_open_on_network_error=True
        ) as streams,
    ):
        yield streams


async def _relay(incoming: Any, deliver: Any, lose: Callable[[str], None]) -> None:
    with deliver, contextlib.suppress(anyio.BrokenResourceError):
        async for message in incoming:
            await deliver.send(message)
        lose("it closed the connection")
