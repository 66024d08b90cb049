"""Bringing the outcome of a background call to its conversation, exactly once.

The commit that ends a background call's run also marks it as *held* in its session's log. `pass_on` moves what is
held into the run that is under way, or into a new one, and marks it as taken in that same commit. It is tried
whenever that may have become possible: a call has ended, a run has begun, or a run has left.
"""

from __future__ import annotations

import contextlib

from ..data import events as ev
from ..data import wording
from ..data.errors import DamagedLog, NotFound
from ..data.messages import BackgroundResult, Message
from ..fold.session import BackgroundJoined, BackgroundLeft, OutcomesTaken, RunJoined, Session
from ..fold.state import State
from .change import Change, Draft
from .orders import ordered_stop, relative


def hold(change: Change, session_id: str, left: BackgroundLeft) -> None:
    """A background call has ended, or will never be heard of."""
    with contextlib.suppress(DamagedLog):
        session = change.session(session_id)
        if left.member in session.state.background:
            session.emit(left)
            pass_on(session)


def ending_of(change: Change, call: State) -> BackgroundLeft:
    """What a person or a policy has stopped starts no run, even if they stopped only its sub-agent."""
    sub_agents = [change.drafts[child].state for child in call.children if child in change.drafts]
    is_stopped = any(one.stop is not None and one.stop.ends_background for one in (call, *sub_agents))
    return BackgroundLeft(member=call.run_id, may_start_run=not is_stopped)


def pass_on(session: Draft[Session]) -> None:
    state, change = session.state, session.change
    if not state.held:
        return
    if not state.active:
        _start_run(session)
        return
    run = relative(change, state.active[0])
    if run is None or not run.state.live or run.state.batch or ordered_stop(change, run.log) is not None:
        return
    for arrival in _take(session):
        run.emit(arrival)


def _start_run(session: Draft[Session]) -> None:
    state, change = session.state, session.change
    causes = [
        left.member for made, left in state.held if left.may_start_run and state.chain < made.longest_chain
    ]
    if state.is_stopped or not causes or (cause := _ended(change, causes[-1])) is None:
        return
    arrivals, denials = _take(session), dict(state.denials)
    for arrival in arrivals:
        denials |= arrival.denials or {}
    run_id = f"{change.now // 1000:08x}{change.id:012x}"
    session.emit(RunJoined(member=run_id, owner=state.owner, by_outcome=True))
    started = ev.RunStarted(
        agent=cause.agent,
        prompt=Message("user", [arrival.result for arrival in arrivals]),
        session_id=cause.session_id,
        metadata=cause.metadata or None,
        origins=cause.origins,
        closed=cause.closed,
        trace=cause.trace,
        owner=state.owner,
        denials=denials or None,
    )
    change.create(run_id, started)


def _take(session: Draft[Session]) -> list[ev.OutcomeArrived]:
    held, change = session.state.held, session.change
    change.fetch(left.member for _, left in held if left.why is None)
    session.emit(OutcomesTaken())
    return [_arrival(change, made, left) for made, left in held]


def _ended(change: Change, run_id: str) -> State | None:
    try:
        return change.run(run_id).state
    except (DamagedLog, NotFound):
        return None


def _arrival(change: Change, made: BackgroundJoined, left: BackgroundLeft) -> ev.OutcomeArrived:
    call = _ended(change, made.member) if left.why is None else None
    if call is None or (result := call.calls.in_order()[0].result) is None:
        said = {"error": left.why or wording.BACKGROUND_DAMAGED}
        return ev.OutcomeArrived(result=BackgroundResult(made.member, made.tool, said, is_error=True))
    spent = ev.Allowance(
        steps=call.steps_below,
        tool_calls=call.calls_below,
        tokens=call.usage.total_tokens,
        cost_usd=call.charged_usd,
    )
    return ev.OutcomeArrived(
        result=BackgroundResult(made.member, made.tool, result.content, result.is_error, result.images),
        denials=dict(call.denials) or None,
        spent=spent if call.children else None,
    )
