"""A connection to a server on which requests and answers stay the JSON that they are.

The SDK would rebuild each result from the fields that it knows, and a gateway must lose none. So this sends raw
requests over the `Connection` of `actors.mcp`, and hands the server's questions, progress and log to the `Exchange`
of the call that they belong to. The server's secrets are taken out of all that it passes on.
"""

from __future__ import annotations

import collections
import contextlib
from collections.abc import Awaitable, Callable
from typing import Any

import mcp_types as types
import trio
from mcp.shared.dispatcher import ProgressFnT
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError
from mcp.shared.subscriptions import ServerEvent, event_from_wire

import actors

from ..mcp._calls import CURRENT
from ..mcp._connection import Connection, Refused
from ..mcp._settings import Settings
from ..mcp._tools import ServerTool
from ._exchange import Exchange, Unanswered
from ._request import JsonObject, RawRequest, RawResult

#: Times that a server may answer one request with questions.
MOST_ROUNDS = 100
#: Seconds before a server that failed, or a stream of its changes that broke, is tried again.
PAUSE = 5.0


class Link(Connection):
    """`on_ready` is called once it can be used, and `announce` with each change that the server reports."""

    def __init__(
        self,
        server: Settings,
        on_ready: Callable[[Link], None],
        announce: Callable[[ServerEvent], None],
        mode: str,
    ) -> None:
        super().__init__(server, mode, sampling_callback=self._ask, logging_callback=self._on_log)
        self.tools: dict[str, ServerTool] = {}
        self.capabilities: JsonObject = {}
        self.instructions: str | None = None
        #: How many clients follow each resource.
        self.followers: collections.Counter[str] = collections.Counter()
        self._tell_ready = on_ready
        self._announce = announce

    async def _on_tools(self, server_tools: list[ServerTool]) -> None:
        self.tools = {server_tool.name: server_tool for server_tool in server_tools}

    def _on_ready(self, nursery: trio.Nursery) -> None:
        declared = self.client.server_capabilities
        self.capabilities = declared.model_dump(mode="json", by_alias=True, exclude_none=True)
        self.instructions = self.secrets.out_of(self.client.instructions)
        wanted = {
            f"{kind}_list_changed": True
            for kind in ("prompts", "resources")
            if self.capabilities.get(kind, {}).get("listChanged")
        }
        if wanted and not self.legacy:
            nursery.start_soon(self.listen, wanted)
        self._tell_ready(self)

    async def listen(self, wanted: JsonObject, task_status: Any = trio.TASK_STATUS_IGNORED) -> None:
        """From protocol 2026-07-28 a server reports changes only to a client that listens for them."""
        while not self.retired.is_set():
            # The server goes on serving, whatever became of this stream.
            with contextlib.suppress(Exception):
                async with self.client.listen(**wanted) as changes:
                    task_status.started()
                    task_status = trio.TASK_STATUS_IGNORED
                    async for _ in changes:
                        pass  # `_on_notification` sees each of them.
            task_status.started()
            task_status = trio.TASK_STATUS_IGNORED
            await trio.sleep(PAUSE)

    def _on_notification(self, message: Any) -> Any:
        if (event := event_from_wire(message.method, message.params)) is not None:
            self._announce(event)
        return super()._on_notification(message)

    async def _on_log(self, params: types.LoggingMessageNotificationParams) -> None:
        """An entry that names no call is passed on only if all the calls at work are one caller's."""
        calls = [call] if (call := CURRENT.get()) is not None else self._calls.in_flight
        if len({call.caller.name for call in calls}) == 1 and isinstance(calls[0].caller, Exchange):
            calls[0].caller.log(params.model_copy(update={"data": self.secrets.out_of(params.data)}))

    async def _ask(self, context: object, params: Any) -> Any:
        is_sampling = isinstance(params, types.CreateMessageRequestParams)
        question = {
            "method": "sampling/createMessage" if is_sampling else "elicitation/create",
            "params": self.secrets.out_of(params.model_dump(mode="json", by_alias=True, exclude_unset=True)),
        }
        answer = await super()._ask(context, question)
        if not isinstance(answer, RawResult):
            return answer
        kind = types.CreateMessageResultWithTools if is_sampling else types.ElicitResult
        return kind.model_validate(answer.root)

    async def _on_request(self, message: Any, call_next: Callable[[Any], Awaitable[Any]]) -> Any:
        """From protocol 2026-07-28 each request says what its client can do, so the real client's word is given."""
        if not self.legacy and (call := CURRENT.get()) is not None and isinstance(call.caller, Exchange):
            request = call.caller.request
            said = {types.CLIENT_CAPABILITIES_META_KEY: request.capabilities}
            message = message.with_meta(said | {types.LOG_LEVEL_META_KEY: request.log_level})
        return await super()._on_request(message, call_next)

    async def request(
        self, method: str, params: JsonObject, progress: ProgressFnT | None = None
    ) -> JsonObject:
        request = RawRequest(method=method, params=params)
        return (await self.client.session.send_request(request, RawResult, progress_callback=progress)).root

    def without_secrets(self, error: MCPError) -> MCPError:
        return MCPError(error.code, self.secrets.out_of_error(error.message), self.secrets.out_of(error.data))

    def has_ended_with(self, error: Exception) -> bool:
        """Whether a request that was no call failed because the connection or its session is gone."""
        is_refused = self.legacy and self._status in (400, 404)
        if is_refused or isinstance(error, ConnectionClosedError | SessionNotFoundError):
            self.retire()
        return self.retired.is_set()

    async def converse(self, exchange: Exchange, name: str, params: JsonObject) -> JsonObject:
        """The result of the exchange's request, after any questions.

        Raises the server's own `MCPError`, and otherwise `NotDelivered`, `OutcomeUnknown` or `ToolError`.
        """
        method = exchange.request.method

        async def send(progress: ProgressFnT) -> JsonObject | str:
            """The result, or why the server has been left without its answer."""
            early = None if self.legacy else exchange.request.params.get("inputResponses")
            extra: JsonObject = {"inputResponses": early} if early else {}
            for _ in range(MOST_ROUNDS):
                result = await self.request(method, params | extra, progress)
                if self.legacy or result.get("resultType") != "input_required":
                    return result
                extra = {key: result[key] for key in ("requestState",) if key in result}
                if not (questions := result.get("inputRequests")):
                    await trio.sleep(0.25)  # The server is not ready, and has nothing to ask.
                    continue
                try:
                    extra["inputResponses"] = await exchange.ask(self.secrets.out_of(questions))
                except Unanswered as why:
                    return str(why)
            return f"it asked more than {MOST_ROUNDS} times"

        try:
            outcome = await self.call(name, exchange, send)
        except Refused as refusal:
            if isinstance(refusal.error, MCPError):
                raise self.without_secrets(refusal.error) from None
            raise
        if isinstance(outcome, str):
            raise actors.ToolError(f"The MCP server {self.server.name} could not finish: {outcome}.")
        result: JsonObject = self.secrets.out_of(outcome)
        return result
