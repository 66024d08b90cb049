"""An agent's tools by name, and the one task that owns each toolset's connection.

A toolset, such as an MCP server, is shared by runs that come and go, and its connection is a context manager that
must be left by the task that entered it. So that task belongs to the runtime. It is started by the first run that
needs the toolset, and runs only wait for the tools that it offers.
"""

from __future__ import annotations

import contextlib
import logging
import math
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

import attrs
import trio

from ..._core.data.errors import ActorsError, ToolError
from ..._core.data.limits import Limits
from ..._core.fold.state import State
from ..._core.fold.view import RunState
from ..._define.agent import Agent, by_name, names_below
from ..._define.policy import Policy, check_names, check_spelling
from ..._define.tool import AnyTool, Tools, Toolset
from .user_code import Misdefined, ask_plain, contain, leaves

logger = logging.getLogger("actors")


class Unavailable(ActorsError):
    """A toolset could not be reached."""


@attrs.define(eq=False)
class _Link:
    """One connection of a toolset, whose `serve` is given this as its `offer`.

    The toolsets of `actors.mcp` also set `refresh` and call `reconnect`.
    """

    toolset: Toolset
    #: Where the runtime keeps each toolset's live link, and how it gets one that it lacks.
    _live: dict[Toolset, _Link]
    _link_to: Callable[[Toolset], _Link]
    #: Bounds the wait for the first tools.
    starting: trio.CancelScope
    tried: trio.Event = attrs.field(factory=trio.Event)
    tools: Sequence[AnyTool] | None = None
    problem: str = "it closed the connection"
    #: Awaited before a step reads the tools, so that a list which has expired can be offered anew.
    refresh: Callable[[], Awaitable[None]] | None = None

    def __call__(self, tools: Sequence[AnyTool] | None) -> None:
        if self._live.get(self.toolset) is not self:
            return
        if tools is None:
            del self._live[self.toolset]
        else:
            self.starting.relative_deadline = math.inf
        self.tools = None if tools is None else tuple(tools)
        self.tried.set()

    @property
    def why_unavailable(self) -> str:
        return f"the server {self.toolset.name} is not available: {self.problem}"

    async def reconnect(self) -> Sequence[AnyTool]:
        """The tools of the link that replaces this lost one, for a call that did not get through."""
        link = self._link_to(self.toolset)
        await link.tried.wait()
        if link.tools is None:
            raise ToolError(link.why_unavailable)
        return link.tools


def listed(agent: Agent[Any], state: State) -> Sequence[AnyTool | Toolset]:
    tools = agent.tools
    if isinstance(tools, tuple):
        return tools
    return ask_plain(f"tools= of {agent.name}", lambda: tuple(tools(RunState(state))))


class Toolbox:
    def __init__(self, limits: Limits, spawn: Callable[..., None]) -> None:
        self._limits = limits
        self._spawn = spawn
        self._links: dict[Toolset, _Link] = {}

    async def tools_of(self, agent: Agent[Any], state: State) -> Tools:
        return agent.fixed_tools or await self.connected(agent, listed(agent, state))

    async def connected(self, agent: Agent[Any], entries: Sequence[AnyTool | Toolset]) -> Tools:
        """Raises `Unavailable`, or `Misdefined` for a clash of names."""
        toolsets = [entry for entry in entries if isinstance(entry, Toolset)]
        # This comes first, so that a link which is lost meanwhile is replaced below.
        if refreshes := [link.refresh for link in map(self._links.get, toolsets) if link and link.refresh]:
            async with trio.open_nursery() as nursery:
                for refresh in refreshes:
                    nursery.start_soon(refresh)
        links = {toolset: self._link(toolset) for toolset in toolsets}
        for link in links.values():
            if link.tools is None:
                await link.tried.wait()
        own, served = [entry for entry in entries if not isinstance(entry, Toolset)], list[AnyTool]()
        for link in links.values():
            if link.tools is None:
                raise Unavailable(link.why_unavailable)
            served += link.tools
        try:
            named = by_name(agent.name, own + served)
            tools = Tools(named, frozenset(tool.name for tool in served))
            for policy in (one for one in agent.policies if isinstance(one, Policy)):
                # A function may give each tenant a few of the tools that the policy names.
                below = names_below(agent.name, named.values()) if isinstance(agent.tools, tuple) else None
                if below is not None and None not in below.values():
                    check_names(policy, agent.name, below)
                else:
                    check_spelling(policy, agent.name, tools.names, tools.names)
        except (TypeError, ValueError) as error:
            raise Misdefined(str(error)) from None
        return tools

    def _link(self, toolset: Toolset) -> _Link:
        if toolset not in self._links:
            starting = trio.move_on_after(self._limits.connect_timeout)
            self._links[toolset] = _Link(toolset, self._links, self._link, starting)
            self._spawn(self._own, toolset, self._links[toolset])
        return self._links[toolset]

    @trio.lowlevel.enable_ki_protection
    async def _own(self, toolset: Toolset, link: _Link) -> None:
        try:
            with link.starting:
                await toolset.serve(link)
            if link.starting.cancelled_caught:
                link.problem = (
                    f"it did not start in {self._limits.connect_timeout:g} s (Limits.connect_timeout)"
                )
        except BaseException as group:
            contain(group)
            error = leaves(group)[0]
            link.problem = f"it raised {type(error).__name__}"
            if isinstance(error, ToolError):
                with contextlib.suppress(Misdefined):
                    link.problem = ask_plain("the text of an error", error.__str__)
            logger.warning(
                "the server %s failed: %s",
                toolset.name,
                link.problem,
                exc_info=not isinstance(error, ToolError),
            )
        finally:
            link(None)
