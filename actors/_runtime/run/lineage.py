"""Finding a run's agent. A sub-agent is found through its parent's tools, so only top agents need registering."""

from __future__ import annotations

from ..._core.data import events as ev
from ..._core.fold.run import apply
from ..._core.fold.stages import DELEGATED
from ..._core.fold.state import State, existing
from ..._define.agent import Agent
from ..._define.tool import Tool, known_names
from ..effects.gate import Ancestor, Lineage
from ..effects.toolbox import listed
from ..effects.user_code import Misdefined
from ..store.history import each_event
from .environment import Environment


async def lineage_of(env: Environment, state: State) -> Lineage:
    if state.parent is None:
        return [Ancestor(env.agents[state.agent], state.run_id)]
    if state.parent.in_background:
        agent = env.agents[state.agent]
        looks_at_state = agent.policy is not None or callable(agent.tools)
        return [
            Ancestor(agent, state.run_id, maker=await _maker(env, state.parent) if looks_at_state else None)
        ]
    parent = await env.store.state(state.parent.run_id)
    above = await lineage_of(env, parent)
    call, tools = parent.calls.get(state.parent.call_id), listed(above[0].agent, above[0].maker or parent)
    if call is None or call.stage is not DELEGATED:
        raise Misdefined(f"{parent.agent} no longer waits for this run")
    for tool in tools:
        if isinstance(tool, Tool) and tool.name == call.name and isinstance(tool.agent, Agent):
            return [
                Ancestor(tool.agent, state.run_id, above[0].offered_above.union(known_names(tools))),
                *above,
            ]
    raise Misdefined(f"{parent.agent} no longer has the sub-agent {state.agent}")


async def _maker(env: Environment, parent: ev.Parent) -> State:
    """The run that made a background call, as it was when its gate ruled on that call."""
    state: State | None = None

    def take(event: ev.Event) -> bool:
        nonlocal state
        if isinstance(event, ev.ToolDetached) and event.call_id == parent.call_id:
            return True
        state = apply(state, event)
        return False

    identity = (await env.store.state(parent.run_id, whole=False)).identity
    await each_event(env.store, parent.run_id, identity, take)
    return existing(parent.run_id, state)
