"""Finding a run's agent. A sub-agent is found through its parent's tools, so only top agents need registering."""

from __future__ import annotations

from .._core.state import State
from .._define.tool import Tool, known_names
from .environment import Environment
from .gate import Ancestor, Lineage
from .host_calls import Misdefined
from .toolbox import listed


async def lineage_of(env: Environment, state: State) -> Lineage:
    if state.parent is None:
        return [Ancestor(env.agents[state.agent], state.run_id)]
    parent = await env.ledger.state(state.parent.run_id)
    above = await lineage_of(env, parent)
    call = parent.calls.get(state.parent.call_id)
    tools = listed(above[0].agent, parent)
    for tool in tools:
        if isinstance(tool, Tool) and call and tool.name == call.name and tool.agent is not None:
            return [
                Ancestor(tool.agent, state.run_id, above[0].offered_above | frozenset(known_names(tools))),
                *above,
            ]
    raise Misdefined(f"{parent.agent} no longer has the sub-agent {state.agent}")
