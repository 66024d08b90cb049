"""A connection's list of tools: fetching its pages, and fetching them again when they are out of date.

The SDK would check every tool of a page on the event loop, and refuse the page for one malformed tool. So the
tools are taken out of each page on its way to the SDK, and read in a thread.
"""

from __future__ import annotations

import contextlib
import contextvars
import functools
import logging
from collections.abc import Callable, Sequence
from typing import Any

import trio
from mcp import Client
from mcp.client.subscriptions import SubscriptionLost
from mcp.shared.exceptions import MCPError
from mcp_types.version import MODERN_PROTOCOL_VERSIONS
from pydantic import ValidationError

from .._core.data.errors import ToolError
from .._core.data.values import JsonObject
from .._define.tool import AnyTool
from . import _tools
from ._settings import Settings

logger = logging.getLogger("actors.mcp")

_MOST_PAGES = 100
#: Seconds for which runs wait for a new list, before they go on with the one that they have.
_WAIT = 5.0
#: Seconds between attempts to listen for changes.
_PAUSE = 5.0

#: Where the task that has asked for a page wants its tools put.
_TAKEN: contextvars.ContextVar[list[Any]] = contextvars.ContextVar("mcp_page")

_in_thread = functools.partial(trio.to_thread.run_sync, abandon_on_cancel=True)


class Listing:
    """`offer` is given the tools, which call `send`. `explain` words an error without its secrets."""

    def __init__(
        self,
        server: Settings,
        client: Client,
        send: _tools.Send,
        offer: Callable[[Sequence[AnyTool]], None],
        explain: Callable[[BaseException], str],
    ) -> None:
        self._server = server
        self._client = client
        self._send = send
        self._offer = offer
        self._explain = explain
        self._definitions: list[Any] | None = None
        self._wanted, self._fetched = trio.Event(), trio.Event()
        #: While a new list is on its way, the time at which runs stop waiting for it.
        self._wait_until: float | None = None

    @property
    def _legacy(self) -> bool:
        return self._client.protocol_version not in MODERN_PROTOCOL_VERSIONS

    async def start(self, nursery: trio.Nursery) -> None:
        """Offer the first list, and keep it up to date from `nursery`."""
        definitions = await self._fetch()
        _tools.check_included(self._server, definitions)
        await self._publish(definitions)
        nursery.start_soon(self._fetch_when_wanted)
        if not self._legacy and getattr(self._client.server_capabilities.tools, "list_changed", False):
            nursery.start_soon(self._listen)

    def invalidate(self) -> None:
        """Have the list fetched again."""
        self._wanted.set()
        if self._wait_until is None:
            self._wait_until = trio.current_time() + _WAIT

    async def settle(self) -> None:
        """If a new list is on its way, wait for it, but no more than a few seconds."""
        if self._wait_until is not None:
            with trio.move_on_at(self._wait_until):
                await self._fetched.wait()

    def close(self) -> None:
        """The connection is lost, so nobody should wait for a new list."""
        self._fetched.set()

    async def take_tools(self, page: JsonObject) -> JsonObject:
        """The server's answer to `tools/list` as the SDK gets to see it."""
        if not isinstance(definitions := page.get("tools"), list):
            return page
        _TAKEN.get([]).extend(definitions)
        return page | {"tools": [] if self._legacy else await _in_thread(_tools.with_headers, definitions)}

    async def _fetch(self) -> list[Any]:
        found: list[Any] = []
        cursor = None
        for _ in range(_MOST_PAGES):
            _TAKEN.set(found)
            page = await self._client.list_tools(cursor=cursor)
            if not (cursor := page.next_cursor):
                return found
        raise ToolError(f"its list of tools has over {_MOST_PAGES} pages")

    async def _publish(self, definitions: list[Any]) -> None:
        if definitions != self._definitions:
            self._offer(
                await _in_thread(_tools.tools_of, self._server, definitions, self._send, self._legacy)
            )
            self._definitions = definitions

    async def _fetch_when_wanted(self) -> None:
        while True:
            await self._wanted.wait()
            self._wanted = trio.Event()
            try:
                await self._publish(await self._fetch())
            except (MCPError, ValidationError, ToolError) as error:
                why = self._explain(error)
                logger.warning("the server %s did not list its tools again: %s", self._server.name, why)
            if not self._wanted.is_set():
                self._fetched.set()
                self._fetched, self._wait_until = trio.Event(), None

    async def _listen(self) -> None:
        """From protocol 2026-07-28 a server reports changes only to a client that listens for them."""
        while True:
            with contextlib.suppress(MCPError, SubscriptionLost):
                async with self._client.listen(tools_list_changed=True) as changes:
                    self.invalidate()
                    async for _ in changes:
                        pass  # The connection sees each notification, and calls `invalidate`.
            await trio.sleep(_PAUSE)
