"""One connection to a server, from its start to its loss, and what became of each request on it.

An agent's toolset and the gateway each add what they do with the tools and the answers. Whether a request that
failed may have taken effect is judged only here.
"""

from __future__ import annotations

import abc
import contextlib
import logging
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

import httpx2
import mcp_types as types
import trio
from mcp import Client
from mcp.client import NotificationFilter
from mcp.shared.dispatcher import ProgressFnT
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError
from mcp_types.version import MODERN_PROTOCOL_VERSIONS
from pydantic import ValidationError

from .._core.data.errors import OutcomeUnknown, ToolError
from .._core.data.excerpts import shortened
from ..models._secrets import Secrets
from . import _resending
from ._address import Program, Site
from ._calls import CURRENT, Call, Caller, Calls
from ._listing import Listing
from ._process import open_program
from ._settings import Settings
from ._tools import ServerTool
from ._web import open_site

logger = logging.getLogger("actors.mcp")
T = TypeVar("T")

#: The requests that a server may answer with a question.
MAY_ASK = frozenset({"tools/call", "prompts/get", "resources/read"})

_UNPLACED = "The client cannot tell which of its calls this question is for. Make the call again."
_NEVER_SENT = httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.PoolTimeout


class _DiedAtOnce(ToolError):
    """The connection was lost before a protocol version was agreed."""


class NotDelivered(ToolError):
    """The request surely did not run. If its session had ended, another connection may be asked."""

    def __init__(self, message: str, *, may_resend: bool) -> None:
        super().__init__(message)
        self.may_resend = may_resend


class Refused(ToolError):
    """The server answered, but with no usable result. `error` is what the SDK raised for that."""

    def __init__(self, message: str, error: Exception | None) -> None:
        super().__init__(message)
        self.error = error


async def keep_connected(server: Settings, connection: Callable[[str], Connection]) -> None:
    """Keep `connection(mode)`, on the newest protocol that the server has. Raises `ToolError` if it fails."""
    if isinstance(server.address, Program):
        # Some older servers exit when they are asked for the new protocol.
        with contextlib.suppress(_DiedAtOnce):
            return await connection("auto").keep()
    elif not server.address.sse:
        return await connection("auto").keep()
    return await connection("legacy").keep()


class Connection(abc.ABC):
    """`mode` and `options` are those of the SDK's client."""

    def __init__(self, server: Settings, mode: str, **options: Any) -> None:
        self.server = server
        self.secrets = Secrets(server.address.settings())
        #: Whether its protocol is from before 2026-07-28.
        self.legacy = True
        self.retired = trio.Event()
        self._calls = Calls(self.retire)
        self._lost: str | None = None
        self._status: int | None = None
        self.client = Client(
            self._transport(),
            client_info=types.Implementation(name="actors", version="1"),
            elicitation_callback=self._ask,
            middleware=[self._on_request, NotificationFilter(self._on_notification)],
            validate_tool_results=False,
            cache=None,
            mode=mode,
            **options,
        )
        self.listing = Listing(server, self.client, self._on_tools, self.reason)

    @abc.abstractmethod
    async def _on_tools(self, server_tools: list[ServerTool]) -> None:
        """Take the server's tools, when it has connected and whenever they have changed."""

    @abc.abstractmethod
    def _on_ready(self, nursery: trio.Nursery) -> None:
        """The first tools have been taken. The nursery lasts as long as the connection."""

    async def keep(self) -> None:
        agreed = died = False
        try:
            async with self.client, trio.open_nursery() as nursery:
                agreed = True
                try:
                    await self._work(nursery)
                finally:
                    problem = self._lost
                    self._lose("the connection was closed")
                nursery.cancel_scope.cancel()
        except* Exception as error:  # a cancel during the cleanup may come in the same group
            problem = self.reason(error)
            died = not agreed and error.subgroup(ConnectionClosedError) is not None
        finally:
            self._lose("the connection was closed")
        if problem is not None:
            raise _DiedAtOnce(problem) if died else ToolError(problem)

    def _transport(self) -> Any:
        address = self.server.address
        if isinstance(address, Program):
            return open_program(address, self.server.name, self.secrets, self._lose)
        return open_site(address, self._lose, self._on_status)

    async def _work(self, nursery: trio.Nursery) -> None:
        self.legacy = self.client.protocol_version not in MODERN_PROTOCOL_VERSIONS
        await self.listing.start(nursery)
        self._on_ready(nursery)
        await self.retired.wait()
        await self._calls.idle()

    def retire(self) -> None:
        """Later calls need a new connection. This one closes once the calls that it has are over."""
        self.retired.set()

    def _lose(self, why: str) -> None:
        if self._lost is None:
            self._lost = why
            self.retire()
            self.listing.close()
            for call in self._calls.in_flight:
                # An answer that came just before the end is still on its way to its call.
                call.nursery.cancel_scope.relative_deadline = 0.5

    def _on_notification(self, message: Any) -> Any:
        if message.method == "notifications/tools/list_changed":
            self.listing.invalidate()
        return message

    async def _on_request(self, message: Any, call_next: Callable[[Any], Awaitable[Any]]) -> Any:
        if message.method in MAY_ASK and (call := CURRENT.get()) is not None:
            call.requests += 1
            call.status = None
        answer = await call_next(message)
        if not self.legacy and (message.method == "tools/list" or message.method in MAY_ASK):
            # The protocol says to read a result with no type as complete, but the SDK would refuse it.
            answer = {"resultType": "complete"} | answer
        if message.method == "tools/list":
            return await self.listing.take_tools(answer)
        return answer

    def _on_status(self, status: int) -> None:
        if (call := CURRENT.get()) is None:
            self._status = status
        elif call.status is None or 300 <= call.status < 400:  # later ones are for answers to its questions
            call.status = status
            # On SSE the answer comes on the stream, so this status can only be about the session.
            if status == 404 and isinstance(self.server.address, Site) and self.server.address.sse:
                call.turned_away = call.settled = True

    async def _ask(self, context: object, params: object) -> Any:
        if (call := await self._calls.asker()) is None:
            logger.warning("a question of the server %s was refused: it names no call", self.server.name)
            return types.ErrorData(code=types.INVALID_REQUEST, message=_UNPLACED)
        return await call.ask(params)

    async def call(self, name: str, caller: Caller, send: Callable[[ProgressFnT], Awaitable[T]]) -> T:
        """What `send` gives, which makes the requests for one call of the tool `name`.

        Raises `NotDelivered`, `Refused` or `OutcomeUnknown`.
        """
        if self.legacy:
            await self._calls.turn(name)
        outcome: T | Exception | None = None
        async with trio.open_nursery() as nursery:
            call = Call(name, caller, nursery)
            if not self.retired.is_set():
                with self._calls.holding(call):
                    outcome = await self._send(call, send)
            nursery.cancel_scope.cancel()
        if outcome is None or isinstance(outcome, Exception):
            raise self._failure(call, outcome)
        return outcome

    async def _send(self, call: Call, send: Callable[[ProgressFnT], Awaitable[T]]) -> T | Exception:
        async def progress(progress: float, total: float | None, message: str | None) -> None:
            call.began = True
            call.caller.progress(self.secrets.out_of(message or ""), progress, total)

        try:
            result = await send(progress)
        except Exception as error:
            call.settled = call.turned_away or not _in_doubt(call, error)
            call.turned_away = call.turned_away or await self._is_turned_away(call, error)
            return error
        call.settled = True
        return result

    async def _is_turned_away(self, call: Call, error: Exception) -> bool:
        if self.legacy and call.settled and call.status in (400, 404) and isinstance(error, MCPError):
            return await _resending.is_for_the_session(error, self.client)
        return False

    def _failure(self, call: Call, error: Exception | None) -> Exception:
        who = f"MCP server {self.server.name}"
        why = self._lost or "its connection is being replaced" if error is None else self.reason(error, call)
        may_resend = call.turned_away or (self.retired.is_set() and not call.requests)
        gone = call.turned_away or isinstance(error, ConnectionClosedError | SessionNotFoundError)
        if gone or (self.legacy and call.status in (400, 404)):
            self.retire()
        if call.requests and not call.settled:
            return OutcomeUnknown(f"the {who} gave no answer: {why}")
        if gone or not call.requests:
            return NotDelivered(
                f"The call did not reach the {who}, so it did not run: {why}", may_resend=may_resend
            )
        if isinstance(error, ValidationError):
            return Refused(f"The tool did run, but the result from the {who} is malformed.", error)
        return Refused(f"The call to the {who} failed: {why}", error)

    def reason(self, error: BaseException, call: Call | None = None) -> str:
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
        return shortened(" ".join(self.secrets.out_of_error(said).split()), 2000)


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
