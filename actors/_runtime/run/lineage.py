"""Finding a run's agent. A sub-agent is found through its parent's tools, so only top agents need registering."""

from __future__ import annotations

from ..._core.fold.stages import DELEGATED
from ..._core.fold.state import State
from ..._define.agent import Agent
from ..._define.tool import Tool, known_names
from ..effects.gate import Ancestor, Lineage
from ..effects.toolbox import listed
from ..effects.user_code import Misdefined
from .environment import Environment


async def lineage_of(env: Environment, state: State) -> Lineage:
    if state.parent is None or state.parent.in_background:
        return [Ancestor(env.agents[state.agent], state.run_id)]
    parent = await env.store.state(state.parent.run_id)
    above = await lineage_of(env, parent)
    call, tools = parent.calls.get(state.parent.call_id), listed(above[0].agent, parent)
    if call is None or call.stage is not DELEGATED:
        raise Misdefined(f"{parent.agent} no longer waits for this run")
    for tool in tools:
        if isinstance(tool, Tool) and tool.name == call.name and isinstance(tool.agent, Agent):
            return [
                Ancestor(tool.agent, state.run_id, above[0].offered_above.union(known_names(tools))),
                *above,
            ]
    raise Misdefined(f"{parent.agent} no longer has the sub-agent {state.agent}")
