"""A server's definitions of tools, as tools of ours.

A tool takes a fraction of a millisecond to check and compile, and a server may have thousands. So nothing here
needs the event loop, and it can all be called in a thread.
"""

from __future__ import annotations

import functools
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
from .._core.data.values import JsonObject
from .._define.context import ToolContext
from .._define.tool import AnyTool, Tool
from ..models._secrets import Secrets
from ._schemas import modernised
from ._settings import Settings

logger = logging.getLogger("actors.mcp")

_LONGEST_NAME = 64


@attrs.frozen
class Target:
    """The tool that a call is for. `name` is what a model and a policy know it by."""

    servers_name: str
    name: str
    effect: Effect


Send: TypeAlias = Callable[[Target, ToolContext[Any], JsonObject], Awaitable[object]]


def names_in(definitions: list[Any]) -> list[str]:
    return [each["name"] for each in definitions if _is_named(each)]


def check_included(server: Settings, definitions: list[Any]) -> None:
    """Raise `ToolError` if `include=` names a tool that is not there."""
    names = names_in(definitions)
    if missing := sorted((server.include or set()) - set(names)):
        known = ", ".join(names)[:1000] or "none"
        raise ToolError(f"include names {', '.join(missing)}, but its tools are: {known}")


def tools_of(server: Settings, definitions: list[Any], send: Send, legacy: bool) -> list[AnyTool]:
    """The chosen tools, each of which calls `send`. One that cannot be used is left out with a warning."""
    named = {each["name"]: each for each in definitions if _is_named(each)}
    if not all(map(_is_named, definitions)):
        logger.warning("a tool of the server %s is left out: it has no name", server.name)
    secrets, rules = Secrets(server.address.settings()), dict(server.approval_by_tool)

    def tool_of(own: str, name: str) -> AnyTool:
        effect = _hinted_effect(named[own]) if server.trust_hints else "write"
        description, approval = named[own].get("description"), rules.get(own, server.approval)
        return Tool.from_schema(
            functools.partial(send, Target(own, name, effect)),
            name=name,
            schema=_schema(named[own], legacy),
            description=secrets.out_of(description) if isinstance(description, str) else "",
            approval=effect != "read" if approval is None else approval,
            effect=effect,
            background=own in server.background,
            timeout=server.timeout,
        )

    tools = []
    for own, name in _names(server.prefix, named).items():
        if (server.include is None or own in server.include) and own not in (server.exclude or ()):
            try:
                tools.append(tool_of(own, name))
            except (InvalidArguments, LimitExceeded, RecursionError) as error:
                logger.warning("the tool %.80r of the server %s is left out: %s", own, server.name, error)
    return tools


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
