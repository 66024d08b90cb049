"""One server of the file: connecting to it, again when the connection is lost, and on the client's protocol.

A server may behave otherwise before and from protocol 2026-07-28. The Python SDK's, for one, can ask a question in
the middle of a call only on the older. So a server that has both is spoken to on the one that the client uses, over
a connection for each. A server that has only one gets one connection.
"""

from __future__ import annotations

import collections
import contextlib
import functools
import logging
import math
import os
from collections.abc import Callable
from typing import Any

import attrs
import trio
from mcp.shared.exceptions import MCPError
from mcp.shared.subscriptions import ServerEvent, ToolsListChanged

import actors

from ..mcp._address import Program
from ..mcp._connection import NotDelivered, keep_connected
from ..mcp._settings import Settings
from ..mcp._tools import ServerTool
from ..models._secrets import SECRET_NAME
from ._exchange import Exchange
from ._link import PAUSE, Link
from ._request import JsonObject

logger = logging.getLogger("actors.gateway")

_CONNECT_TIMEOUT = actors.Limits().connect_timeout
#: Seconds that a server gets for a list, a completion or a subscription.
_FETCH_TIMEOUT = 60.0
#: Seconds that a request waits for a server which failed to start before, so that it holds up no list for long.
_RETRY_WAIT = 3.0


@attrs.define(eq=False)
class _Attempt:
    """One try at a connection, and then the connection."""

    tried: trio.Event = attrs.field(factory=trio.Event)
    closed: trio.Event = attrs.field(factory=trio.Event)
    link: Link | None = None
    failed_at: float = math.inf
    is_used: bool = False

    @property
    def is_over(self) -> bool:
        if self.link is not None:
            return self.link.retired.is_set()
        return trio.current_time() >= self.failed_at + PAUSE


class Upstream:
    """Its connections' tasks are in `nursery`. `announce` is given the changes that it reports."""

    def __init__(
        self, server: Settings, nursery: trio.Nursery, announce: Callable[[ServerEvent], None]
    ) -> None:
        self.server = server
        self.identity = _identity(server)
        self._nursery = nursery
        self._announce = announce
        #: The connection that is made with the older handshake, under True, and the one that negotiates.
        self._attempts: dict[bool, _Attempt] = {}
        self._latest: dict[bool, Link] = {}
        self._has_both = True
        #: Why it did not start, until it has.
        self._problem: str | None = None

    def latest(self, legacy: bool) -> Link | None:
        """The connection that such a client would have used last, lost or not."""
        return self._latest.get(legacy and self._has_both)

    async def start(self) -> None:
        """Connect before any client has come, to learn the tools."""
        await self._attempt(False).tried.wait()

    async def link(self, legacy: bool) -> Link:
        """A connection for a client of that protocol. Raises `NotDelivered` if the server is not available."""
        attempt = None
        if legacy and self._has_both:
            await self._close_unused()
            attempt = await self._tried(True)
        if attempt is None or (attempt.link is None and attempt.tried.is_set()):
            attempt = await self._tried(False)
            if legacy and attempt.link is not None:
                self._has_both = False
        if attempt.link is None:
            said = f"The MCP server {self.server.name} is not available, so nothing was sent: {self._problem}"
            raise NotDelivered(said, may_resend=False)
        return attempt.link

    async def _close_unused(self) -> None:
        """A program may not bear a second copy of itself, and the one from `start` is then not needed."""
        first = self._attempts.get(False)
        if first is not None and first.link is not None and not first.is_used:
            first.link.retire()
            await first.closed.wait()

    async def _tried(self, legacy: bool) -> _Attempt:
        attempt = self._attempt(legacy)
        attempt.is_used = True
        if not attempt.tried.is_set():
            with trio.move_on_after(math.inf if self._problem is None else _RETRY_WAIT):
                await attempt.tried.wait()
        return attempt

    def _attempt(self, legacy: bool) -> _Attempt:
        if legacy not in self._attempts or self._attempts[legacy].is_over:
            self._attempts[legacy] = _Attempt()
            self._nursery.start_soon(self._keep, legacy, self._attempts[legacy])
        return self._attempts[legacy]

    async def _keep(self, legacy: bool, attempt: _Attempt) -> None:
        def on_ready(link: Link) -> None:
            starting.deadline = math.inf
            before, attempt.link, self._latest[legacy] = self._latest.get(legacy), link, link
            if link.legacy and not legacy and True not in self._latest:
                self._has_both = False
            if self._problem or (before is not None and _definitions(before) != _definitions(link)):
                self._announce(ToolsListChanged())
            self._problem = None
            attempt.tried.set()

        link = functools.partial(Link, self.server, on_ready, self._announce)
        try:
            with trio.move_on_after(_CONNECT_TIMEOUT) as starting:
                await (link("legacy").keep() if legacy else keep_connected(self.server, link))
            if starting.cancelled_caught:
                raise actors.ToolError(f"it did not start in {_CONNECT_TIMEOUT:g} s")
        except actors.ToolError as error:
            if attempt.link is None and not legacy:
                self._problem = str(error)
            # A failure of the older handshake is followed by an attempt that negotiates, which has the last word.
            if attempt.link is not None or not legacy:
                logger.warning("the server %s failed: %s", self.server.name, error)
        finally:
            attempt.failed_at = trio.current_time()
            attempt.tried.set()
            attempt.closed.set()

    async def converse(
        self, exchange: Exchange, params: JsonObject, tool: ServerTool | None = None
    ) -> JsonObject:
        """The result of the exchange's request. If the session had ended before it, it is sent on a new one."""

        async def send() -> JsonObject:
            link = await self.link(exchange.request.legacy)
            # The gate ruled on the tool as it was. A read that has become a write may need an approval.
            if tool is not None and getattr(link.tools.get(tool.name), "effect", None) != tool.effect:
                raise actors.ToolError("The call did not run: the server has removed or changed the tool.")
            with exchange.timed(self.server.timeout):
                result = await link.converse(exchange, params.get("name", exchange.request.method), params)
            await link.listing.settle()
            return result

        try:
            return await send()
        except NotDelivered as failure:
            if not failure.may_resend:
                raise
        return await send()

    async def fetch(self, legacy: bool, method: str, params: JsonObject) -> JsonObject:
        """The result of a request that changes nothing. Raises the server's `MCPError`, or `ToolError`."""
        for is_last in (False, True):
            link = await self.link(legacy)
            try:
                with trio.fail_after(_FETCH_TIMEOUT):
                    result: JsonObject = link.secrets.out_of(await link.request(method, params))
                    return result
            except Exception as error:
                has_ended, why = link.has_ended_with(error), link.reason(error)
                if isinstance(error, MCPError) and not has_ended:
                    raise link.without_secrets(error) from None
                if is_last or not has_ended:
                    break
        raise actors.ToolError(f"The MCP server {self.server.name} did not answer {method}: {why}")

    async def follow(self, legacy: bool, uri: str, task_status: Any = trio.TASK_STATUS_IGNORED) -> None:
        """Have the server report updates of a resource until cancelled, on later connections too."""
        await self._follow_once(legacy, uri, task_status)
        while True:
            await trio.sleep(PAUSE)
            with contextlib.suppress(MCPError, actors.ToolError):
                await self._follow_once(legacy, uri, trio.TASK_STATUS_IGNORED)

    async def _follow_once(self, legacy: bool, uri: str, task_status: Any) -> None:
        link = await self.link(legacy)
        if not link.legacy:
            async with trio.open_nursery() as nursery:
                await nursery.start(link.listen, {"resource_subscriptions": [uri]})
                task_status.started()
                await link.retired.wait()
                nursery.cancel_scope.cancel()
            return
        link.followers[uri] += 1
        try:
            await self.fetch(legacy, "resources/subscribe", {"uri": uri})
            task_status.started()
            await link.retired.wait()
        finally:
            link.followers -= collections.Counter([uri])
            if uri not in link.followers and not link.retired.is_set():
                with trio.move_on_after(1, shield=True), contextlib.suppress(Exception):
                    await link.request("resources/unsubscribe", {"uri": uri})


def _definitions(link: Link) -> list[JsonObject]:
    return [server_tool.definition for server_tool in link.tools.values()]


def _identity(server: Settings) -> list[object]:
    """What tells this server from one of the same name in another file. A key that is renewed changes nothing."""
    address = server.address
    if isinstance(address, Program):
        place, settings = [address.command, address.args, os.path.abspath(address.cwd or ".")], address.env
    else:
        place, settings = [address.url], address.headers
    return [server.name, place, [pair for pair in settings if not SECRET_NAME.search(pair[0])]]
