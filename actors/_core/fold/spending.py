"""The part of the fold that adds up tokens and money.

A run has two sums of money. `cost_usd` is the truth, and is unknown as soon as any part of it is. `charged_usd`
is what a cost budget goes by. The two differ when an attempt is cut off before the provider has said what it
spent. One lost connection should not end a run that has a budget, so such an attempt is charged as much as the
reply that takes its place, which had the same input and ran to its end. For a sub-agent that never got one,
that is its parent's next reply.
"""

from __future__ import annotations

from ..data import events as ev
from ..data.frozen import changed
from ..data.messages import NO_USAGE
from .state import State


def _plus(total: float | None, more: float | None) -> float | None:
    return None if total is None or more is None else total + more


def spent(state: State, event: ev.Spending, charged: float | None, unpriced_attempts: int) -> State:
    return changed(
        state,
        usage=state.usage + event.usage,
        cost_usd=_plus(state.cost_usd, event.cost_usd),
        charged_usd=_plus(state.charged_usd, charged),
        unpriced_attempts=unpriced_attempts,
    )


def on_reply(state: State, event: ev.ModelCalled) -> State:
    return spent(state, event, event.cost_usd and event.cost_usd * (1 + state.unpriced_attempts), 0)


def on_lost_attempt(state: State, event: ev.Spending) -> State:
    if event.cost_usd == 0 and event.usage is NO_USAGE:
        return state
    return spent(state, event, event.cost_usd or 0.0, state.unpriced_attempts + (event.cost_usd is None))


def on_sub_agent(state: State, event: ev.ToolCompleted) -> State:
    charged = event.cost_usd if event.charged_usd is None else event.charged_usd
    return changed(
        spent(state, event, charged, state.unpriced_attempts + event.unpriced_attempts),
        steps_below=state.steps_below + event.steps,
        calls_below=state.calls_below + event.tool_calls,
    )
