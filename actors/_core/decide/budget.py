"""Budgets: what a run may still spend, and how that is divided among its sub-agents.

A parent's budget must bound its whole tree, but the runs of a tree have separate logs and may work in
separate processes. So they keep no common account. A sub-agent is given a share when it starts, and checks
only that. The parent counts the share as spent until the sub-agent ends and reports what it really used.

Any share buys at least one reply, whose cost is known only afterwards. A hundred tiny shares would so overspend a
hundred times. So no share is smaller than the tree's average reply, and sub-agents for which there is not that
much left wait for their siblings to give some back.
"""

from __future__ import annotations

from typing import Any, TypeVar

from ..data import events as ev
from ..data.events import Allowance
from ..data.lifecycle import Status
from ..data.limits import Budget
from ..fold.state import State
from .ending import Stop, failure

N = TypeVar("N", int, float)

_UNBOUNDED = Allowance()


def allowance(state: State, budget: Budget) -> Allowance:
    """What the run and its sub-agents may spend in all: no more than its budget, or than its parent gave it.

    What it has lent to its background calls is taken off.
    """
    given, lent = state.parent or _UNBOUNDED, state.lent
    return Allowance(
        steps=_less(_least(budget.tree_steps, given.steps), lent.steps),
        tokens=_less(_least(budget.tokens, given.tokens), lent.tokens),
        cost_usd=_less(_least(budget.cost_usd, given.cost_usd), lent.cost_usd),
        tool_calls=_less(_least(budget.tool_calls, given.tool_calls), lent.tool_calls),
        seconds=_least(budget.seconds, given.seconds),
    )


def share(state: State, budget: Budget, among: int) -> Allowance | None:
    """The part for one of `among` sub-agents that may yet start. None if it must wait until a sibling has ended."""
    whole = allowance(state, budget)
    parts: dict[str, Any] = {}
    for name, spent, least in (
        ("steps", state.tree_steps, 1),
        ("tool_calls", state.tree_calls, 1),
        ("tokens", state.usage.total_tokens, state.usage.total_tokens // max(state.tree_steps, 1)),
        ("cost_usd", state.charged_usd or 0.0, (state.charged_usd or 0.0) / max(state.tree_steps, 1)),
    ):
        if (bound := getattr(whole, name)) is not None:
            held = getattr(state.promised, name) or 0
            left = max(0, bound - spent - held)
            if held and left < least:
                return None
            parts[name] = max(left / among if name == "cost_usd" else left // among, min(left, least))
    # Work that is done side by side counts once, so time is not divided.
    seconds = whole.seconds and max(0.0, whole.seconds - (state.worked_ms + state.step_ms) / 1000)
    return Allowance(**parts, seconds=seconds)


def overrun(state: State, budget: Budget, *, before_model: bool) -> Stop | None:
    """The stop that the budget calls for, before a model call or before a batch of tools."""
    most = allowance(state, budget)
    if before_model:
        for bound, taken in ((budget.steps, state.steps), (most.steps, state.tree_steps)):
            if bound is not None and taken >= bound:
                return _spent("steps", f"the budget of {bound} steps is spent")
    if most.tokens is not None and (tokens := state.usage.total_tokens) >= most.tokens:
        return _spent("tokens", f"the budget of {most.tokens} tokens is spent: {tokens} were used")
    if most.cost_usd is not None:
        if state.charged_usd is None:
            unknown = "the run has a cost budget, but the price of a model call is not known"
            return failure(unknown, "unknown_price")
        if state.charged_usd >= most.cost_usd:
            return _spent(
                "cost", f"the budget of ${most.cost_usd:g} is spent: ${state.charged_usd:g} was used"
            )
    if most.tool_calls is not None and (calls := state.tree_calls) > most.tool_calls:
        return _spent("tool_calls", f"the budget of {most.tool_calls} tool calls is spent: {calls} were made")
    if most.seconds is not None and state.worked_ms >= most.seconds * 1000:
        return _spent("seconds", f"the budget of {most.seconds:g} seconds of work is spent")
    return None


def _least(own: N | None, given: N | None) -> N | None:
    return own if given is None else given if own is None else min(own, given)


def _less(bound: N | None, lent: N | None) -> N | None:
    return bound if bound is None or not lent else max(0, bound - lent)


def _spent(what: str, reason: str) -> Stop:
    return Stop(ev.StopRequested(status=Status.BUDGET_EXCEEDED, reason=reason, code=f"budget_{what}"))
