"""The MCP server that clients talk to. It gives each request to the part of the gateway that answers it.

The SDK does the handshake, the sessions and the framing. The requests that pass through are answered in its
middleware, and not by handlers, whose results it would rebuild from the fields that it knows.
"""

from __future__ import annotations

import collections
import contextlib
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from importlib import metadata
from typing import Any, TypeAlias

import mcp_types as types
import trio
from mcp.server.context import CallNext, ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.shared.exceptions import MCPError
from mcp_types.methods import validate_client_request

import actors

from ..mcp._process import MESSAGE_BYTES
from ..mcp._settings import Settings
from ..models._secrets import Secrets
from ._call_runs import AGENT
from ._catalog import LISTS, Catalog
from ._changes import Announcements, Changes
from ._exchange import Exchanges
from ._gating import Gate
from ._options import Options
from ._relaying import Relay
from ._request import JsonObject, Request
from ._upstream import Upstream

logger = logging.getLogger("actors.gateway")

#: Entered around each request. It gives the caller's name, and may cancel the request when its client has gone.
Admit: TypeAlias = Callable[[ServerRequestContext[Any, Any]], contextlib.AbstractContextManager[str]]

#: Those for the gateway's runtime. A result is stored as the server sent it, and JSON in a text may triple in size.
LIMITS = actors.Limits(result_bytes=3 * MESSAGE_BYTES, json_depth=200)
#: Requests of one caller that may be open at once.
MOST_REQUESTS = 1000

_CACHEABLE = frozenset({"tools/list", "resources/read", *LISTS})


class Gateway:
    """`hidden` are the tokens that must reach no client, even as the text of a file that a server has read."""

    def __init__(
        self, gate: Gate, catalog: Catalog, relay: Relay, changes: Changes, hidden: Sequence[str]
    ) -> None:
        self._gate = gate
        self._catalog = catalog
        self._changes = changes
        self._hide = Secrets(("token", each) for each in hidden).out_of if hidden else None
        self._open: collections.Counter[str] = collections.Counter()
        self._answers: dict[str, Callable[[Request], Awaitable[JsonObject]]] = {
            "tools/list": self._list_tools,
            "tools/call": self._call_tool,
            **dict.fromkeys(LISTS, relay.list),
            "prompts/get": relay.get_prompt,
            "resources/read": relay.read_resource,
            "completion/complete": relay.complete,
            "resources/subscribe": changes.subscribe,
            "resources/unsubscribe": changes.unsubscribe,
            "subscriptions/listen": changes.listen,
            "logging/setLevel": _set_level,
        }

    def server(self, admit: Admit) -> Server[Any]:
        """An SDK server for one transport."""

        async def middleware(ctx: ServerRequestContext[Any, Any], call_next: CallNext) -> Any:
            if ctx.request_id is None or ctx.method not in (
                *self._answers,
                "initialize",
                "server/discover",
            ):
                return await call_next(ctx)
            with admit(ctx) as caller:
                return await self._reply(Request(caller, ctx), call_next, server.server_info_stamp)
            raise MCPError(types.CONNECTION_CLOSED, "The client has gone.")

        server: Server[Any] = Server(
            "actors-gateway",
            version=metadata.version("trio-actors"),
            get_tool_input_schema=self._input_schema,
        )
        server.middleware = [middleware]
        return server

    def _input_schema(self, name: str) -> JsonObject | None:
        return next(
            (each.tool.definition.get("inputSchema") for each in self._catalog.known(False, name)), None
        )

    async def _reply(self, request: Request, call_next: CallNext, about: JsonObject) -> JsonObject:
        if self._open[request.caller] >= MOST_REQUESTS:
            raise MCPError(
                types.INTERNAL_ERROR, f"A caller may have {MOST_REQUESTS:,} requests open at once."
            )
        self._open[request.caller] += 1
        try:
            if request.method in self._answers:
                _check(request)
                result = _in_envelope(request, await self._answers[request.method](request), about)
            else:
                result = await self._greet(request, await call_next(request.context))
        except actors.JournalError as error:
            logger.error("%s failed: %s", request.method, error)
            said = "The gateway's journal failed. Send the request again, unchanged: nothing will run twice."
            raise MCPError(types.INTERNAL_ERROR, said) from None
        except (actors.ToolError, actors.OutcomeUnknown) as error:
            raise MCPError(types.INTERNAL_ERROR, str(error)) from None
        finally:
            self._open[request.caller] -= 1
        return result if self._hide is None else self._hide(result)

    async def _greet(self, request: Request, own: Any) -> JsonObject:
        if request.legacy:
            await self._changes.open_session(request)
        return dict(own) | await self._catalog.description(request.legacy)

    async def _list_tools(self, request: Request) -> JsonObject:
        return {"tools": await self._catalog.tools(request.legacy)}

    async def _call_tool(self, request: Request) -> JsonObject:
        reply = await self._gate.call(request)
        if "error" in reply:
            raise MCPError(**(reply["error"] if self._hide is None else self._hide(reply["error"])))
        result: JsonObject = reply["result"]
        return result


async def _set_level(request: Request) -> JsonObject:
    """Clients share a server's connection, so the level is applied here, to what the server sends anyway."""
    request.connection.state["log_level"] = request.params["level"]
    return {}


def _check(request: Request) -> None:
    try:
        validate_client_request(request.method, request.context.protocol_version, request.context.params)
    except KeyError:
        raise MCPError(types.METHOD_NOT_FOUND, "Method not found", request.method) from None
    if request.legacy and "changes" not in request.connection.state:
        raise MCPError(types.INVALID_PARAMS, "Received request before initialization was complete")


def _in_envelope(request: Request, result: JsonObject, about: JsonObject) -> JsonObject:
    """Protocol 2026-07-28 wants more of each result than a server of an older one gives."""
    if request.legacy:
        return result
    result = {"resultType": "complete", **result}
    if request.method in _CACHEABLE and result["resultType"] == "complete":
        result = {"ttlMs": 0, "cacheScope": "private", **result}
    return result | {"_meta": (result.get("_meta") or {}) | {types.SERVER_INFO_META_KEY: about}}


@contextlib.asynccontextmanager
async def open_gateway(
    runtime: actors.Runtime, servers: Sequence[Settings], options: Options, *, hidden: Sequence[str] = ()
) -> AsyncIterator[Gateway]:
    """Connect to the servers. `runtime` should have `LIMITS`.

    Raises `ValueError` if two servers have a tool of one name, or a policy has a name that is no tool's.
    Leaving the block, by an exception too, waits for the calls that have started. Records go on waiting.
    """
    failure: Exception | None = None
    async with trio.open_nursery() as connections:
        announcements = Announcements()
        catalog = Catalog([Upstream(server, connections, announcements.announce) for server in servers])
        async with trio.open_nursery() as work:
            exchanges = Exchanges(work)
            try:
                await catalog.start()
                _check_names(options.policies, catalog.tool_names)
                changes = Changes(announcements, catalog, connections)
                gate = Gate(runtime, catalog, exchanges, options)
                yield Gateway(gate, catalog, Relay(catalog, exchanges), changes, hidden)
            except Exception as error:
                failure = error
            exchanges.stop_asking()
        connections.cancel_scope.cancel()
    if failure is not None:
        raise failure


def _check_names(policies: Sequence[actors.Policy], names: list[str] | None) -> None:
    """A misspelt `deny` would protect nothing. A policy checks itself against an agent, so the tools are made one's."""

    async def never_called(context: object, arguments: object) -> None: ...

    if policies and names:
        tools = [
            actors.Tool.from_schema(never_called, name=name, schema={"type": "object"}) for name in names
        ]
        for policy in policies:
            policy.check(actors.Agent(AGENT, tools=tools))
