"""What can be found wrong with an agent before a run of it is made."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

from ..._core.data.errors import InvalidArguments
from ..._define.agent import Agent
from ..._define.model import Model, Provider
from ..._define.tool import Tool
from ..effects.provider_call import SOME_USAGE, preload
from ..effects.toolbox import Unavailable
from ..effects.user_code import Misdefined
from ..run.environment import Environment


def _providers(agent: Agent[Any]) -> Iterator[Provider]:
    if isinstance(agent.model, Provider):
        yield from agent.model.candidates if isinstance(agent.model, Model) else [agent.model]
    for tool in agent.tools if isinstance(agent.tools, tuple) else ():
        if isinstance(tool, Tool) and isinstance(tool.agent, Agent):
            yield from _providers(tool.agent)


async def check_model(env: Environment, agent: Agent[Any], *, runs_here: bool) -> None:
    if agent.model is None:
        raise InvalidArguments(f"the agent {agent.name} has no model: give it one, or use call_tools")
    if runs_here and isinstance(agent.model, Provider):
        agent.model.check()
    if agent.budget.cost_usd is not None:
        for provider in _providers(agent):
            await preload(env.services.host, provider)
            if provider.price(SOME_USAGE) is None:
                raise InvalidArguments(
                    f"{agent.name} has a cost budget, but the price of {provider.name} is not known: give it price="
                )


async def check_toolsets(env: Environment, agent: Agent[Any]) -> None:
    """Raise for a clash of names. A server that cannot be reached is left to fail the run."""
    if isinstance(agent.tools, tuple):
        try:
            with contextlib.suppress(Unavailable):
                await env.services.toolbox.connected(agent, agent.tools)
        except Misdefined as error:
            raise InvalidArguments(str(error)) from None
