"""One connection to a server, from its start to its loss."""

from __future__ import annotations

import contextlib
import logging
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

import httpx2
import mcp_types as types
import trio
from mcp import Client
from mcp.client import NotificationFilter
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError
from mcp_types.version import MODERN_PROTOCOL_VERSIONS
from pydantic import ValidationError

from .._core.data.errors import OutcomeUnknown, ToolError
from .._core.data.excerpts import shortened
from .._core.data.values import JsonObject
from .._define.context import ToolContext
from .._define.tool import AnyTool
from ..models._secrets import Secrets
from . import _questions, _resending
from ._address import Program, Site
from ._calls import CURRENT, Call, Calls
from ._listing import Listing
from ._process import open_program
from ._questions import Answer
from ._results import value_of
from ._settings import Link, Offer, Settings
from ._tools import Target
from ._web import open_site

logger = logging.getLogger("actors.mcp")

_UNPLACED = "The client cannot tell which of its calls this question is for. Make the call again."
_NEVER_SENT = httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.PoolTimeout


class _DiedAtOnce(ToolError):
    """The connection was lost before a protocol version was agreed."""


async def serve(server: Settings, offer: Offer) -> None:
    """Offer the tools until cancelled. Raises `ToolError` if the server fails."""
    if isinstance(server.address, Program):
        # Some older servers exit when they are asked for the new protocol.
        with contextlib.suppress(_DiedAtOnce):
            return await _Connection(server, offer, "auto").keep()
    elif not server.address.sse:
        return await _Connection(server, offer, "auto").keep()
    return await _Connection(server, offer, "legacy").keep()


class _Connection:
    def __init__(self, server: Settings, offer: Offer, mode: str) -> None:
        self._server = server
        self._offer = offer
        self._secrets = Secrets(server.address.settings())
        self._calls = Calls(self._retire)
        self._legacy = True
        self._offered = False
        self._retired = trio.Event()
        self._lost: str | None = None
        self._status: int | None = None
        self._client = Client(
            self._transport(),
            client_info=types.Implementation(name="actors", version="1"),
            elicitation_callback=self._elicit,
            middleware=[self._on_request, NotificationFilter(self._on_notification)],
            validate_tool_results=False,
            cache=None,
            mode=mode,
        )
        self._listing = Listing(server, self._client, self._call, self._on_tools, self._reason)

    async def keep(self) -> None:
        agreed = died = False
        try:
            async with self._client, trio.open_nursery() as nursery:
                agreed = True
                try:
                    await self._work(nursery)
                finally:
                    problem = self._lost
                    self._lose("the connection was closed")
                nursery.cancel_scope.cancel()
        except* Exception as error:  # a cancel during the cleanup may come in the same group
            problem = self._reason(error)
            died = not agreed and error.subgroup(ConnectionClosedError) is not None
        finally:
            self._lose("the connection was closed")
        if problem is not None:
            raise _DiedAtOnce(problem) if died else ToolError(problem)

    def _transport(self) -> Any:
        address = self._server.address
        if isinstance(address, Program):
            return open_program(address, self._server.name, self._secrets, self._lose)
        return open_site(address, self._lose, self._on_status)

    async def _work(self, nursery: trio.Nursery) -> None:
        self._legacy = self._client.protocol_version not in MODERN_PROTOCOL_VERSIONS
        await self._listing.start(nursery)
        if isinstance(self._offer, Link):
            self._offer.refresh = self._listing.refresh
        await self._retired.wait()
        await self._calls.idle()

    def _on_tools(self, tools: Sequence[AnyTool]) -> None:
        if not self._retired.is_set():
            self._offer(tools)
            self._offered = True

    def _retire(self) -> None:
        """Later steps get a new connection. This one closes once the calls that it has are over."""
        self._retired.set()
        if self._offered:  # otherwise runs wait for `keep` to raise, which tells them why
            self._offer(None)

    def _lose(self, why: str) -> None:
        if self._lost is None:
            self._lost = why
            self._retire()
            self._listing.close()
            for call in self._calls.flying:
                # An answer that came just before the end is still on its way to its call.
                call.nursery.cancel_scope.relative_deadline = 0.5

    def _on_notification(self, message: Any) -> Any:
        if message.method == "notifications/tools/list_changed":
            self._listing.invalidate()
        return message

    async def _on_request(self, message: Any, call_next: Callable[[Any], Awaitable[Any]]) -> Any:
        if message.method == "tools/call" and (call := CURRENT.get()) is not None:
            call.requests += 1
            call.status = None
        answer = await call_next(message)
        if not self._legacy and message.method in ("tools/list", "tools/call"):
            # The protocol says to read a result with no type as complete, but the SDK would refuse it.
            answer = {"resultType": "complete"} | answer
        if message.method == "tools/list":
            return await self._listing.take_tools(answer)
        return answer

    def _on_status(self, status: int) -> None:
        if (call := CURRENT.get()) is None:
            self._status = status
        elif call.status is None or 300 <= call.status < 400:  # later ones are for answers to its questions
            call.status = status
            # On SSE the answer comes on the stream, so this status can only be about the session.
            if status == 404 and isinstance(self._server.address, Site) and self._server.address.sse:
                call.turned_away = call.settled = True

    async def _elicit(self, context: object, params: types.ElicitRequestParams) -> Answer:
        if (call := await self._calls.asker()) is None:
            logger.warning("a question of the server %s was refused: it names no call", self._server.name)
            return types.ErrorData(code=types.INVALID_REQUEST, message=_UNPLACED)
        return await call.ask(params, self._secrets)

    async def _call(self, target: Target, context: ToolContext[Any], arguments: JsonObject) -> object:
        if _questions.visit_declined(context):
            raise ToolError("The call did not run: the server needs a visit to a page, which was declined.")
        if self._legacy:
            await self._calls.turn(target.servers_name)
        outcome: types.CallToolResult | Exception | None = None
        async with trio.open_nursery() as nursery:
            call = Call(target.servers_name, context, nursery)
            if not self._retired.is_set():
                with self._calls.holding(call):
                    outcome = await self._send(call, arguments)
            nursery.cancel_scope.cancel()
        if isinstance(outcome, types.CallToolResult):
            # The call may have announced new tools, which the next step should see.
            await self._listing.settle()
            return value_of(outcome, self._secrets)
        if (visit := _questions.visit_required(outcome, self._secrets)) is not None:
            return visit
        if call.turned_away or (self._retired.is_set() and not call.requests):
            self._retire()
            if isinstance(self._offer, Link) and _resending.may_resend():
                return await _resending.resend(self._offer, target, context, arguments)
        raise self._failure(call, outcome)

    async def _send(self, call: Call, arguments: JsonObject) -> types.CallToolResult | Exception:
        async def progress(progress: float, total: float | None, message: str | None) -> None:
            call.began = True
            call.context.progress(self._secrets.out_of(message or ""), done=progress, total=total)

        try:
            result = await self._client.call_tool(call.tool, arguments, progress_callback=progress)
        except Exception as error:
            call.settled = call.turned_away or not _in_doubt(call, error)
            call.turned_away = call.turned_away or await self._is_turned_away(call, error)
            return error
        call.settled = True
        return result

    async def _is_turned_away(self, call: Call, error: Exception) -> bool:
        if self._legacy and call.settled and call.status in (400, 404) and isinstance(error, MCPError):
            return await _resending.is_for_the_session(error, self._client)
        return False

    def _failure(self, call: Call, error: Exception | None) -> Exception:
        who = f"MCP server {self._server.name}"
        why = self._lost or "its connection is being replaced" if error is None else self._reason(error, call)
        gone = call.turned_away or isinstance(error, ConnectionClosedError | SessionNotFoundError)
        if gone or (self._legacy and call.status in (400, 404)):
            self._retire()
        if call.requests and not call.settled:
            return OutcomeUnknown(f"the {who} gave no answer: {why}")
        if gone or not call.requests:
            return ToolError(f"The call did not reach the {who}, so it did not run: {why}")
        if isinstance(error, ValidationError):
            return ToolError(f"The tool did run, but the result from the {who} is malformed.")
        return ToolError(f"The call to the {who} failed: {why}")

    def _reason(self, error: BaseException, call: Call | None = None) -> str:
        """What went wrong, in one line with no secret in it."""
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        status = self._status if call is None else call.status
        if isinstance(error, httpx2.HTTPStatusError):
            said = f"it answered with HTTP status {error.response.status_code}"
        elif isinstance(error, ConnectionClosedError) and error.__cause__ is not None:
            said = f"the connection failed with {type(error.__cause__).__name__}"
        elif isinstance(error, ConnectionClosedError):
            said = self._lost or "it closed the connection"
        elif isinstance(error, MCPError) and status is not None and status >= 400:
            said = f"it answered with HTTP status {status}: {error}"
        elif isinstance(error, ValidationError):
            fault = error.errors()[0]
            said = f"its answer is malformed at {'.'.join(map(str, fault['loc']))}: {fault['msg']}"
        elif isinstance(error, MCPError | ToolError | RuntimeError):
            said = str(error)
        else:
            said = f"the exchange failed with {type(error).__name__}"
        return shortened(" ".join(self._secrets.out_of_error(said).split()), 2000)


def _in_doubt(call: Call, error: Exception) -> bool:
    """Whether the server may have acted, without saying how it went."""
    if not call.requests or isinstance(error, ValidationError):
        return False
    if not isinstance(error, MCPError):
        return True
    if isinstance(error, ConnectionClosedError):
        return call.requests > 1 or not isinstance(error.__cause__, _NEVER_SENT)
    if call.status is not None and call.status >= 300:
        return call.status >= 500 or call.requests > 1 or call.began
    # The SDK uses these codes for an answer that it could not read, and a server for being shut down.
    if call.status is None:
        return error.code == types.PARSE_ERROR or error.message == "Connection closed"
    return error.code in (types.PARSE_ERROR, types.CONNECTION_CLOSED, types.INVALID_REQUEST)
