"""A server's definitions of tools, as tools of ours.

A tool takes a fraction of a millisecond to check and compile, and a server may have thousands. So nothing here
needs the event loop, and it can all be called in a thread.
"""

from __future__ import annotations

import contextlib
import hashlib
import logging
import re
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable
from typing import Any, TypeAlias

import attrs
from mcp.shared.inbound import find_invalid_x_mcp_header, x_mcp_header_map

from .._core.data.errors import InvalidArguments, LimitExceeded, ToolError
from .._core.data.events import Effect
from .._core.data.values import Json, JsonObject, same
from .._define.context import ToolContext
from .._define.schema.shape import Shape
from .._define.tool import AnyTool, Approval, Tool
from ..models._secrets import Secrets
from ._schemas import modernised
from ._settings import Settings

logger = logging.getLogger("actors.mcp")

_LONGEST_NAME = 64


@attrs.frozen
class ServerTool:
    """A tool of a server that can be called. `name` is what a model and a policy know it by."""

    servers_name: str
    name: str
    effect: Effect
    #: What the server's settings say of it, if anything.
    approval: Approval | None
    shape: Shape
    #: As the server sent it.
    definition: JsonObject

    @property
    def asks(self) -> Approval:
        return self.effect != "read" if self.approval is None else self.approval

    def may_return(self, value: Json) -> bool:
        """Whether `value`, just as it is, fits the tool's output schema."""
        with contextlib.suppress(InvalidArguments, LimitExceeded, RecursionError):
            if isinstance(schema := self.definition.get("outputSchema"), dict):
                return same(Shape.of_schema(modernised(schema)).parse(value), value)
        return False


Send: TypeAlias = Callable[[ServerTool, ToolContext[Any], JsonObject], Awaitable[object]]


def names_in(definitions: list[Any]) -> list[str]:
    return [each["name"] for each in definitions if _is_named(each)]


def check_included(server: Settings, definitions: list[Any]) -> None:
    """Raise `ToolError` if `include=` names a tool that is not there."""
    names = names_in(definitions)
    if missing := sorted((server.include or set()) - set(names)):
        known = ", ".join(names)[:1000] or "none"
        raise ToolError(f"include names {', '.join(missing)}, but its tools are: {known}")


def server_tools_of(server: Settings, definitions: list[Any], legacy: bool) -> list[ServerTool]:
    """The chosen tools. One that cannot be used is left out with a warning."""
    named = {each["name"]: each for each in definitions if _is_named(each)}
    if not all(map(_is_named, definitions)):
        logger.warning("a tool of the server %s is left out: it has no name", server.name)
    rules, effects, server_tools = dict(server.approval_by_tool), dict(server.effects), []
    for own, name in _names(server.prefix, named).items():
        if (server.include is None or own in server.include) and own not in (server.exclude or ()):
            effect = effects.get(own, _hinted_effect(named[own]) if server.trust_hints else "write")
            try:
                shape = Shape.of_schema(_schema(named[own], legacy))
            except (InvalidArguments, LimitExceeded, RecursionError) as error:
                logger.warning("the tool %.80r of the server %s is left out: %s", own, server.name, error)
            else:
                server_tools.append(
                    ServerTool(own, name, effect, rules.get(own, server.approval), shape, named[own])
                )
    return server_tools


def tools_of(server: Settings, server_tools: Iterable[ServerTool], send: Send) -> list[AnyTool]:
    """Tools for an agent, each of which calls `send`."""
    secrets = Secrets(server.address.settings())

    def tool_of(server_tool: ServerTool) -> AnyTool:
        async def call(context: ToolContext[Any], /, **arguments: object) -> object:
            return await send(server_tool, context, arguments)

        description = server_tool.definition.get("description")
        return Tool(
            function=call,
            name=server_tool.name,
            description=secrets.out_of(description) if isinstance(description, str) else "",
            shape=server_tool.shape,
            takes_context=True,
            approval=server_tool.asks,
            effect=server_tool.effect,
            background=server_tool.servers_name in server.background,
            timeout=server.timeout,
        )

    return list(map(tool_of, server_tools))


def with_headers(definitions: list[Any]) -> list[JsonObject]:
    """The tools that want arguments copied to HTTP headers, with as much of each as the SDK needs to do that."""
    found = []
    for each in filter(_is_named, definitions):
        schema = each.get("inputSchema")
        if (paths := x_mcp_header_map(schema)) and find_invalid_x_mcp_header(schema) is None:
            properties = {path[0]: schema["properties"][path[0]] for path in paths}
            found.append({"name": each["name"], "inputSchema": {"type": "object", "properties": properties}})
    return found


def _is_named(definition: object) -> bool:
    return isinstance(definition, dict) and isinstance(definition.get("name"), str)


def _schema(definition: JsonObject, legacy: bool) -> JsonObject:
    """Raises `InvalidArguments` for a tool that cannot be called."""
    match definition:
        case {"execution": {"taskSupport": "required"}}:
            raise InvalidArguments("it runs only as an MCP task, which is not supported")
    schema = definition.get("inputSchema") or {"properties": {}}
    if not isinstance(schema, dict) or schema.get("type") not in ("object", None):
        raise InvalidArguments("its inputSchema does not describe an object")
    if not legacy and (problem := find_invalid_x_mcp_header(schema)):
        raise InvalidArguments(f"its x-mcp-header is not valid: {problem!r:.200}")
    return modernised(schema) | {"type": "object"}


def _hinted_effect(definition: JsonObject) -> Effect:
    match definition.get("annotations"):
        case {"readOnlyHint": True}:
            return "read"
        case {"idempotentHint": True}:
            return "idempotent"
    return "write"


def _names(prefix: str, names: Iterable[str]) -> dict[str, str]:
    """For each name, one that every provider takes and that the order of the list does not affect."""
    plain = {name: prefix + re.sub(r"[^A-Za-z0-9_-]", "_", name) for name in names}
    uses = Counter(plain.values())

    def unique(own: str, name: str) -> str:
        if 0 < len(name) <= _LONGEST_NAME and (uses[name] == 1 or name == prefix + own):
            return name
        mark = hashlib.sha256(own.encode(errors="surrogatepass")).hexdigest()[:8]
        return f"{name[: _LONGEST_NAME - 9]}_{mark}"

    return {own: unique(own, name) for own, name in plain.items()}
