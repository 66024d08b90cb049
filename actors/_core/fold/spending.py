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
from .call import Call
from .stages import DELEGATED
from .state import NOTHING_PROMISED, State

#: The parts of a budget that are divided among sub-agents.
SHARED = ("steps", "tool_calls", "tokens", "cost_usd")


def plus(total: float | None, more: float | None) -> float | None:
    return None if total is None or more is None else total + more


def spent(state: State, event: ev.Spending, charged: float | None, unpriced_attempts: int) -> State:
    return changed(
        state,
        usage=state.usage + event.usage,
        cost_usd=plus(state.cost_usd, event.cost_usd),
        charged_usd=plus(state.charged_usd, charged),
        unpriced_attempts=unpriced_attempts,
    )


def on_reply(state: State, event: ev.ModelCalled) -> State:
    return spent(state, event, event.cost_usd and event.cost_usd * (1 + state.unpriced_attempts), 0)


def on_lost_attempt(state: State, event: ev.Spending) -> State:
    if event.cost_usd == 0 and event.usage is NO_USAGE:
        return state
    return spent(state, event, event.cost_usd or 0.0, state.unpriced_attempts + (event.cost_usd is None))


def added(total: ev.Allowance, share: ev.Allowance | None, sign: int = 1) -> ev.Allowance:
    share = share or NOTHING_PROMISED
    sums = {name: (getattr(total, name) or 0) + sign * (getattr(share, name) or 0) for name in SHARED}
    return ev.Allowance(**sums)


def on_delegation(state: State, call: Call) -> State:
    return changed(state, promised=added(state.promised, call.share))


def on_sub_agent(state: State, call: Call, event: ev.ToolCompleted) -> State:
    # Starting afresh after the last one keeps the errors of rounding from adding up.
    is_last = state.calls.having(DELEGATED).bit_count() == 1
    charged = event.cost_usd if event.charged_usd is None else event.charged_usd
    return changed(
        spent(state, event, charged, state.unpriced_attempts + event.unpriced_attempts),
        promised=NOTHING_PROMISED if is_last else added(state.promised, call.share, -1),
        steps_below=state.steps_below + event.steps,
        calls_below=state.calls_below + event.tool_calls,
    )
