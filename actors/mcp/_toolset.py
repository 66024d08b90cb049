"""A connection whose tools are an agent's: it offers them to the runtime, and makes their calls."""

from __future__ import annotations

import functools
from typing import Any

import mcp_types as types
import trio
from mcp.shared.dispatcher import ProgressFnT

from .._core.data.errors import ToolError
from .._core.data.values import JsonObject
from .._define.context import ToolContext
from . import _questions, _resending
from ._connection import Connection, NotDelivered, Refused, keep_connected
from ._results import value_of
from ._settings import Offer, RuntimeOffer, Settings
from ._tools import ServerTool, tools_of


async def serve(server: Settings, offer: Offer) -> None:
    """Offer the tools until cancelled. Raises `ToolError` if the server fails."""
    await keep_connected(server, functools.partial(_ToolsetConnection, server, offer))


class _ToolsetConnection(Connection):
    def __init__(self, server: Settings, offer: Offer, mode: str) -> None:
        super().__init__(server, mode)
        self._offer = offer
        self._offered = False

    async def _on_tools(self, server_tools: list[ServerTool]) -> None:
        tools = await trio.to_thread.run_sync(
            tools_of, self.server, server_tools, self._call_tool, abandon_on_cancel=True
        )
        if not self.retired.is_set():
            self._offer(tools)
            self._offered = True

    def _on_ready(self, nursery: trio.Nursery) -> None:
        if isinstance(self._offer, RuntimeOffer):
            self._offer.refresh = self.listing.refresh

    def retire(self) -> None:
        super().retire()
        if self._offered:  # otherwise runs wait for `keep` to raise, which tells them why
            self._offer(None)

    async def _call_tool(
        self, server_tool: ServerTool, context: ToolContext[Any], arguments: JsonObject
    ) -> object:
        async def send(progress: ProgressFnT) -> types.CallToolResult:
            return await self.client.call_tool(
                server_tool.servers_name, arguments, progress_callback=progress
            )

        if _questions.visit_declined(context):
            raise ToolError("The call did not run: the server needs a visit to a page, which was declined.")
        try:
            result = await self.call(
                server_tool.servers_name, _questions.RunCaller(context, self.secrets), send
            )
        except Refused as refusal:
            if (visit := _questions.visit_required(refusal.error, self.secrets)) is None:
                raise
            return visit
        except NotDelivered as failure:
            if not (failure.may_resend and isinstance(self._offer, RuntimeOffer) and _resending.may_resend()):
                raise
            return await _resending.resend(self._offer, server_tool, context, arguments)
        # The call may have announced new tools, which the next step should see.
        await self.listing.settle()
        return value_of(result, self.secrets)
