"""A connection's list of tools: fetching its pages, and fetching them again when they are out of date.

The SDK would check every tool of a page on the event loop, and refuse the page for one malformed tool. So the
tools are taken out of each page on its way to the SDK, and read in a thread.

A list is out of date when the server says that it has changed or, from protocol 2026-07-28, when its `ttlMs` has
passed. Nothing polls: an expired list is fetched again when a step next needs it, once for all who wait.
"""

from __future__ import annotations

import contextlib
import contextvars
import functools
import logging
import math
from collections.abc import Awaitable, Callable
from typing import Any

import mcp_types as types
import trio
from mcp import Client
from mcp.client.subscriptions import SubscriptionLost
from mcp.shared.exceptions import ConnectionClosedError, MCPError
from mcp_types.version import MODERN_PROTOCOL_VERSIONS
from pydantic import ValidationError

from .._core.data.errors import ToolError
from .._core.data.values import JsonObject
from . import _tools
from ._settings import Settings

logger = logging.getLogger("actors.mcp")

MOST_PAGES = 1000
_MOST_TOOLS = 50_000
_LONGEST_TTL_MS = 24 * 3600 * 1000
#: Seconds for which runs wait for a new list, before they go on with the one that they have.
_WAIT = 5.0
#: Seconds after which an attempt to fetch the list again is given up.
_TIMEOUT = 60.0
#: Seconds between a failure to fetch the list, or to listen for its changes, and the next attempt.
_PAUSE = 5.0

#: Where the task that has asked for a page wants its tools put.
_TAKEN: contextvars.ContextVar[list[Any]] = contextvars.ContextVar("mcp_page")

_in_thread = functools.partial(trio.to_thread.run_sync, abandon_on_cancel=True)


class Listing:
    """`offer` is given the tools. `explain` words an error without its secrets."""

    def __init__(
        self,
        server: Settings,
        client: Client,
        offer: Callable[[list[_tools.ServerTool]], Awaitable[None]],
        explain: Callable[[BaseException], str],
    ) -> None:
        self._server = server
        self._client = client
        self._offer = offer
        self._explain = explain
        self._definitions: list[Any] | None = None
        self._wanted, self._fetched = trio.Event(), trio.Event()
        #: While a new list is on its way, the time at which runs stop waiting for it.
        self._wait_until: float | None = None
        self._fresh_until = math.inf
        self._is_listening = False

    @property
    def _legacy(self) -> bool:
        return self._client.protocol_version not in MODERN_PROTOCOL_VERSIONS

    async def start(self, nursery: trio.Nursery) -> None:
        """Offer the first list, and keep it up to date from `nursery`."""
        if not (definitions := await self._first()):
            logger.warning("the server %s has no tools", self._server.name)
        await _in_thread(_tools.check_included, self._server, definitions)
        await self._publish(definitions)
        nursery.start_soon(self._fetch_when_wanted)
        if not self._legacy and getattr(self._client.server_capabilities.tools, "list_changed", False):
            nursery.start_soon(self._listen)

    def invalidate(self) -> None:
        """Have the list fetched again."""
        self._wanted.set()
        if self._wait_until is None:
            self._wait_until = trio.current_time() + _WAIT

    @trio.lowlevel.enable_ki_protection
    async def refresh(self) -> None:
        """Bring the list up to date for a step that is about to read it."""
        if self._wait_until is None and trio.current_time() >= self._fresh_until:
            self.invalidate()
        await self.settle()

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
        if self._legacy:
            return page | {"tools": []}
        # The SDK would refuse the page for a missing or malformed hint. No list is shared, whatever its scope.
        lifetime = page.get("ttlMs")
        lifetime = min(lifetime, _LONGEST_TTL_MS) if isinstance(lifetime, int | float) and lifetime > 0 else 0
        hints = {"ttlMs": int(lifetime), "cacheScope": "private"}
        return page | hints | {"tools": await _in_thread(_tools.with_headers, definitions)}

    async def _first(self) -> list[Any]:
        """Some servers have tools and declare nothing. So only one that declares something else is not asked."""
        declared = self._client.server_capabilities
        if declared.tools is None and (declared.resources is not None or declared.prompts is not None):
            return []
        try:
            return await self._pages()
        except MCPError as error:
            if error.code != types.METHOD_NOT_FOUND:
                raise
        return []

    async def _pages(self) -> list[Any]:
        found: list[Any] = []
        seen: dict[str, set[str]] = {}
        cursor, fresh_until = None, math.inf
        for _ in range(MOST_PAGES):
            page, definitions = await self._page(cursor)
            found += definitions
            if len(found) > _MOST_TOOLS:
                raise ToolError(f"it has over {_MOST_TOOLS:,} tools")
            if page is not None:
                fresh_until = min(fresh_until, self._expiry(page))
            names = set(await _in_thread(_tools.names_in, definitions))
            # An empty cursor is a cursor. A server that means "no more" by it answers by starting over.
            if page is None or page.next_cursor is None or seen.get(page.next_cursor) == names:
                self._fresh_until = fresh_until
                return found
            cursor = page.next_cursor
            seen[cursor] = names
        raise ToolError(f"its list of tools has over {MOST_PAGES:,} pages")

    async def _page(self, cursor: str | None) -> tuple[types.ListToolsResult | None, list[Any]]:
        """A page and its tools, or None if the server refuses an empty cursor, by which it meant "no more"."""
        definitions: list[Any] = []
        _TAKEN.set(definitions)
        try:
            return await self._client.list_tools(cursor=cursor), definitions
        except MCPError as error:
            if cursor != "" or isinstance(error, ConnectionClosedError):
                raise
        return None, []

    def _expiry(self, page: types.ListToolsResult) -> float:
        """A server that reports its changes and gives no lifetime is not asked again before every step."""
        if self._legacy or (self._is_listening and not page.ttl_ms):
            return math.inf
        return trio.current_time() + page.ttl_ms / 1000

    async def _publish(self, definitions: list[Any]) -> None:
        if definitions != self._definitions:
            await self._offer(
                await _in_thread(_tools.server_tools_of, self._server, definitions, self._legacy)
            )
            self._definitions = definitions

    async def _fetch_when_wanted(self) -> None:
        while True:
            await self._wanted.wait()
            self._wanted = trio.Event()
            try:
                with trio.fail_after(_TIMEOUT):
                    await self._publish(await self._pages())
            except (MCPError, ValidationError, ToolError, trio.TooSlowError) as error:
                self._fresh_until = trio.current_time() + _PAUSE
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
                    self._is_listening = True
                    self.invalidate()
                    async for _ in changes:
                        pass  # The connection sees each notification, and calls `invalidate`.
            if self._is_listening:
                self._is_listening, self._fresh_until = False, trio.current_time()
            await trio.sleep(_PAUSE)
