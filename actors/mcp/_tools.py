"""A server's list of tools, as tools of ours."""

from __future__ import annotations

import functools
import hashlib
import logging
import re
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable
from typing import Any

import mcp_types as types
from mcp import Client
from mcp_types.methods import validate_server_result

from .._core.data.errors import InvalidArguments, LimitExceeded, ToolError
from .._core.data.events import Effect
from .._define.tool import AnyTool, Tool
from ..models._secrets import Secrets
from ._settings import Settings

logger = logging.getLogger("actors.mcp")

_MOST_PAGES = 100
_LONGEST_NAME = 64


async def listing(client: Client) -> dict[str, types.Tool]:
    """Every page of the server's tools."""
    found: dict[str, types.Tool] = {}
    cursor = None
    for _ in range(_MOST_PAGES):
        page = await client.list_tools(cursor=cursor)
        found |= {tool.name: tool for tool in page.tools}
        if not (cursor := page.next_cursor):
            return found
    raise ToolError(f"its list of tools has over {_MOST_PAGES} pages")


def well_formed(page: dict[str, Any], version: str, server: Settings) -> dict[str, Any]:
    """A page of the list without its malformed tools, for any one of which the SDK would refuse it whole."""
    if not isinstance(page.get("tools"), list):
        return page
    kept = []
    for given in page["tools"]:
        tool = given if isinstance(given, dict) else {}
        used = {key: tool[key] for key in ("name", "description", "annotations") if tool.get(key) is not None}
        schema = tool.get("inputSchema") or {"properties": {}}
        used["inputSchema"] = {"type": "object"} | schema if isinstance(schema, dict) else schema
        try:
            validate_server_result("tools/list", version, page | {"tools": [used]})
        except ValueError:
            _leave_out(server, tool.get("name"), "its definition is malformed")
        else:
            kept.append(used)
    return page | {"tools": kept}


def check_included(server: Settings, listed: dict[str, types.Tool]) -> None:
    """Raise `ToolError` if `include=` names a tool that is not there."""
    if missing := sorted((server.include or set()) - listed.keys()):
        raise ToolError(f"include names {', '.join(missing)}, but its tools are: {', '.join(listed)[:1000]}")


def tools_of(
    server: Settings, listed: dict[str, types.Tool], call: Callable[..., Awaitable[object]]
) -> list[AnyTool]:
    """The chosen tools. Each runs `call(the server's name for it, context, arguments)`."""
    tools = []
    for own, name in _names(server.prefix, listed).items():
        if (server.include is None or own in server.include) and own not in (server.exclude or ()):
            try:
                tools.append(_tool(server, listed[own], name, functools.partial(call, own)))
            except (InvalidArguments, LimitExceeded) as error:
                _leave_out(server, own, str(error))
    return tools


def _leave_out(server: Settings, name: object, why: str) -> None:
    logger.warning("the tool %.80r of the server %s is left out: %s", name, server.name, why)


def _tool(server: Settings, given: types.Tool, name: str, call: Callable[..., Awaitable[object]]) -> AnyTool:
    effect: Effect = "write"
    if server.trust_hints and (hints := given.annotations) is not None:
        effect = "read" if hints.read_only_hint else "idempotent" if hints.idempotent_hint else "write"
    approval = dict(server.approval_by_tool).get(given.name, server.approval)
    return Tool.from_schema(
        call,
        name=name,
        schema=given.input_schema,
        description=Secrets(server.address.settings()).out_of(given.description or ""),
        approval=effect != "read" if approval is None else approval,
        effect=effect,
        timeout=server.timeout,
    )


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
