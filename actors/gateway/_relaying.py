"""The requests that pass through with no gate: for prompts, resources and completions."""

from __future__ import annotations

import secrets

import mcp_types as types
import trio
from mcp.shared.exceptions import MCPError

import actors

from ._call_runs import digest
from ._catalog import LISTS, Catalog
from ._exchange import Asking, Exchange, Exchanges
from ._request import JsonObject, Request
from ._upstream import Upstream

#: The code for a resource that does not exist, before protocol 2026-07-28 made it `INVALID_PARAMS`.
_OLD_NOT_FOUND = -32002


class Relay:
    def __init__(self, catalog: Catalog, exchanges: Exchanges) -> None:
        self._catalog = catalog
        self._exchanges = exchanges

    async def list(self, request: Request) -> JsonObject:
        return {LISTS[request.method][1]: await self._catalog.items(request.legacy, request.method)}

    async def get_prompt(self, request: Request) -> JsonObject:
        upstream, name = await self._catalog.prompt(request.legacy, request.params["name"])
        return await self._converse(request, upstream, _only(request, "arguments") | {"name": name})

    async def read_resource(self, request: Request) -> JsonObject:
        """A URI that no server lists, as a link in a result may be, is put to each until one has it."""
        uri = request.params["uri"]
        owner = await self._catalog.resource(request.legacy, uri)
        failure = MCPError(_OLD_NOT_FOUND, "Resource not found", {"uri": uri})
        for upstream in [owner] if owner else self._catalog.having(request.legacy, "resources"):
            try:
                return await self._converse(request, upstream, {"uri": uri})
            except MCPError as error:
                failure = error
        if failure.code == _OLD_NOT_FOUND and not request.legacy:
            raise MCPError(types.INVALID_PARAMS, failure.message, failure.data)
        raise failure

    async def complete(self, request: Request) -> JsonObject:
        reference = request.params["ref"]
        if reference["type"] == "ref/prompt":
            upstream, name = await self._catalog.prompt(request.legacy, reference["name"])
            reference = reference | {"name": name}
        elif (owner := await self._catalog.resource(request.legacy, reference["uri"])) is not None:
            upstream = owner
        else:
            raise MCPError(types.INVALID_PARAMS, f"Unknown resource: {reference['uri']:.200}")
        params = _only(request, "argument", "context") | {"ref": reference}
        return await upstream.fetch(request.legacy, request.method, params)

    async def _converse(self, request: Request, upstream: Upstream, params: JsonObject) -> JsonObject:
        async def work(exchange: Exchange) -> JsonObject:
            try:
                return await upstream.converse(exchange, params)
            except trio.TooSlowError:
                raise actors.ToolError(f"The MCP server {upstream.server.name} took too long.") from None

        key = digest(request.caller, upstream.identity, request.method, params)
        exchange = self._exchanges.resumed(request, key)
        exchange = exchange or self._exchanges.join(key + secrets.token_hex(8), request, work)
        outcome: JsonObject | Asking | None = None
        try:
            outcome = await exchange.attend(request)
        finally:
            # Unlike a tool's, this work changes nothing, so it stops when the client stops waiting.
            if not isinstance(outcome, Asking):
                exchange.scope.cancel()
        assert outcome is not None
        return outcome.result if isinstance(outcome, Asking) else outcome


def _only(request: Request, *keys: str) -> JsonObject:
    return {key: value for key, value in request.params.items() if key in keys}
