"""The servers of the file as one: their lists joined, and the server that a name or a URI belongs to.

A client sees one server, so each list is asked of all of them at once and joined in the file's order. The latest lists
are kept, and a later request finds its server in them. A server that is down is left out, and the others still serve.
"""

from __future__ import annotations

import collections
import contextlib
import logging
from collections.abc import Awaitable, Callable, Sequence
from typing import NamedTuple, TypeVar

import mcp_types as types
import trio
from mcp.shared.exceptions import MCPError
from mcp.shared.uri_template import InvalidUriTemplate, UriTemplate

import actors

from ..mcp._listing import MOST_PAGES
from ..mcp._tools import ServerTool
from ._link import Link
from ._request import JsonObject
from ._upstream import Upstream

logger = logging.getLogger("actors.gateway")
T = TypeVar("T")

#: For each request for a list: the capability that a server declares for it, and the key of its items.
LISTS = {
    "prompts/list": ("prompts", "prompts"),
    "resources/list": ("resources", "resources"),
    "resources/templates/list": ("resources", "resourceTemplates"),
}


class Offered(NamedTuple):
    upstream: Upstream
    tool: ServerTool


class Catalog:
    """`legacy` is always whether the client's protocol is from before 2026-07-28."""

    def __init__(self, upstreams: Sequence[Upstream]) -> None:
        self._upstreams = upstreams
        #: The latest answer of each server to each request for a list, by which requests find their server.
        self._lists: dict[tuple[bool, str], dict[Upstream, list[JsonObject]]] = {}

    async def start(self) -> None:
        """Connect to each server. Raises `ValueError` if two have a tool of one name."""
        async with trio.open_nursery() as nursery:
            for upstream in self._upstreams:
                nursery.start_soon(upstream.start)
        for name, found in self._by_name(False).items():
            if len(found) > 1:
                raise ValueError(_clash(name, found))

    @property
    def tool_names(self) -> list[str] | None:
        """The names of all the tools, unless a server has yet to tell of its own."""
        if all(upstream.latest(False) for upstream in self._upstreams):
            return list(self._by_name(False))
        return None

    async def _each(self, ask: Callable[[Upstream], Awaitable[T]]) -> dict[Upstream, T]:
        """What the servers give, in the file's order. One that fails is left out, so that the others still serve."""
        found: dict[Upstream, T] = {}

        async def one(upstream: Upstream) -> None:
            try:
                found[upstream] = await ask(upstream)
            except (MCPError, actors.ToolError) as error:
                logger.warning("the server %s is left out of a list: %s", upstream.server.name, error)

        async with trio.open_nursery() as nursery:
            for upstream in self._upstreams:
                nursery.start_soon(one, upstream)
        return {upstream: found[upstream] for upstream in self._upstreams if upstream in found}

    async def _links(self, legacy: bool) -> dict[Upstream, Link]:
        async def fresh(upstream: Upstream) -> Link:
            link = await upstream.link(legacy)
            await link.listing.refresh()
            return link

        return await self._each(fresh)

    async def description(self, legacy: bool) -> JsonObject:
        """The capabilities and the instructions, as the reply to a client's first request has them."""
        links = await self._each(lambda upstream: upstream.link(legacy))
        declared = [link.capabilities for link in links.values()]
        capabilities: JsonObject = {"tools": {"listChanged": True}}
        for kind in ("prompts", "resources", "logging", "completions"):
            if theirs := [each[kind] for each in declared if kind in each]:
                capabilities[kind] = {flag: True for each in theirs for flag in each if each[flag] is True}
        instructions = "\n\n".join(link.instructions for link in links.values() if link.instructions)
        return {"capabilities": capabilities} | ({"instructions": instructions} if instructions else {})

    def _by_name(self, legacy: bool) -> dict[str, list[Offered]]:
        found = collections.defaultdict(list)
        for upstream in self._upstreams:
            if (link := upstream.latest(legacy)) is not None:
                for name, tool in link.tools.items():
                    found[name].append(Offered(upstream, tool))
        return found

    async def tools(self, legacy: bool) -> list[JsonObject]:
        """A name that two servers have come to share is left out: a rule for one tool must not pass the other."""
        await self._links(legacy)
        listed = []
        for name, found in self._by_name(legacy).items():
            if len(found) > 1:
                logger.warning("%s", _clash(name, found))
            elif (link := found[0].upstream.latest(legacy)) is not None:
                listed.append(link.secrets.out_of(_shown(found[0].tool)))
        return listed

    def known(self, legacy: bool, name: str) -> list[Offered]:
        """The tools of that name, as of each server's latest list."""
        links = ((upstream, upstream.latest(legacy)) for upstream in self._upstreams)
        return [
            Offered(upstream, link.tools[name]) for upstream, link in links if link and name in link.tools
        ]

    async def tool(self, legacy: bool, name: str) -> Offered:
        """Raises `MCPError` unless exactly one server has it."""
        found = self.known(legacy, name)
        if len(found) == 1 and (link := found[0].upstream.latest(legacy)) is not None:
            await link.listing.refresh()
        else:
            await self._links(legacy)
        found = self.known(legacy, name)
        if len(found) != 1:
            raise MCPError(
                types.INVALID_PARAMS, _clash(name, found) if found else f"Unknown tool: {name:.200}"
            )
        return found[0]

    async def items(self, legacy: bool, method: str) -> list[JsonObject]:
        """The whole of one of `LISTS`. Prompts get their server's prefix."""
        capability, key = LISTS[method]

        async def pages(upstream: Upstream) -> list[JsonObject]:
            found: list[JsonObject] = []
            if capability in (await upstream.link(legacy)).capabilities:
                found = await _all_pages(upstream, legacy, method, key)
            if key == "prompts":
                return [item | {"name": upstream.server.prefix + item["name"]} for item in found]
            return found

        self._lists[legacy, method] = lists = await self._each(pages)
        return [item for items in lists.values() for item in items]

    async def prompt(self, legacy: bool, name: str) -> tuple[Upstream, str]:
        """The server, and its own name for the prompt."""
        upstream = await self._owner(legacy, "prompts", {"prompts/list": lambda item: item["name"] == name})
        if upstream is None or not name.startswith(upstream.server.prefix):
            raise MCPError(types.INVALID_PARAMS, f"Unknown prompt: {name:.200}")
        return upstream, name.removeprefix(upstream.server.prefix)

    async def resource(self, legacy: bool, uri: str) -> Upstream | None:
        """The server that lists the URI, or a template that it is or fits."""
        tests = {
            "resources/list": lambda item: item["uri"] == uri,
            "resources/templates/list": lambda item: _fits(uri, item["uriTemplate"]),
        }
        return await self._owner(legacy, "resources", tests)

    def having(self, legacy: bool, capability: str) -> list[Upstream]:
        links = ((upstream, upstream.latest(legacy)) for upstream in self._upstreams)
        return [upstream for upstream, link in links if link is None or capability in link.capabilities]

    async def _owner(
        self, legacy: bool, capability: str, tests: dict[str, Callable[[JsonObject], bool]]
    ) -> Upstream | None:
        """The first server with an item that passes its list's test. A lone server is not searched."""
        if len(candidates := self.having(legacy, capability)) == 1:
            return candidates[0]
        for is_fresh in (False, True):
            for method, test in tests.items():
                if is_fresh:
                    await self.items(legacy, method)
                for upstream, items in self._lists.get((legacy, method), {}).items():
                    if any(map(test, items)):
                        return upstream
        return None


async def _all_pages(upstream: Upstream, legacy: bool, method: str, key: str) -> list[JsonObject]:
    found: list[JsonObject] = []
    params: JsonObject = {}
    for _ in range(MOST_PAGES):
        try:
            page = await upstream.fetch(legacy, method, params)
        except MCPError as error:
            if error.code == types.METHOD_NOT_FOUND:  # Many a server with resources has no list of templates.
                return found
            raise
        found += page[key]
        if not page.get("nextCursor"):
            return found
        params = {"cursor": page["nextCursor"]}
    raise actors.ToolError(f"its answer to {method} has over {MOST_PAGES:,} pages")


def _shown(tool: ServerTool) -> JsonObject:
    """Clients refuse a whole list for one schema that does not say that it is of an object."""
    schema = {"type": "object"} | (tool.definition.get("inputSchema") or {})
    return tool.definition | {"name": tool.name, "inputSchema": schema}


def _fits(uri: str, template: str) -> bool:
    with contextlib.suppress(InvalidUriTemplate):
        return uri == template or UriTemplate.parse(template).match(uri) is not None
    return uri == template


def _clash(name: str, found: list[Offered]) -> str:
    servers = " and ".join(each.upstream.server.name for each in found)
    return f'the servers {servers} each have a tool named {name}: give one a "prefix" in the file'
