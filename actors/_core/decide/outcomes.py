"""Bringing the outcome of a background call to its conversation, exactly once.

The commit that ends a background call's run also marks it as *held* in its session's log. A run takes what is held
as one of its steps begins, and an idle session starts a run with it. Either commit marks it as taken. So an outcome
that comes too late for a run's last step is still there when that run has left.
"""

from __future__ import annotations

import contextlib

from ..data import events as ev
from ..data import wording
from ..data.errors import DamagedLog, NotFound
from ..data.frozen import changed
from ..data.messages import BackgroundResult, Message
from ..data.values import json_size
from ..fold.session import BackgroundJoined, BackgroundLeft, OutcomesTaken, RunJoined, Session
from ..fold.state import State
from .change import Change, Draft, RunDraft

# Once so much has been taken, the other outcomes are left for the next step.
_BYTES_AT_ONCE = 4 * 1024 * 1024


def hold(change: Change, session_id: str, left: BackgroundLeft) -> None:
    """A background call has ended, or will never be heard of."""
    with contextlib.suppress(DamagedLog):
        session = change.session(session_id)
        if left.member in session.state.background:
            session.emit(left)
            start_run_if_idle(session)


def ending_of(change: Change, call: State) -> BackgroundLeft:
    """What a person or a policy has stopped starts no run, even if they stopped only its sub-agent."""
    sub_agents = [change.drafts[child].state for child in call.children if child in change.drafts]
    is_stopped = any(one.stop is not None and one.stop.ends_background for one in (call, *sub_agents))
    return BackgroundLeft(member=call.run_id, may_start_run=not is_stopped)


def are_held_for(run: RunDraft) -> list[str]:
    """The ids of the calls whose outcomes the run could take now. One that it does not hear of yet comes later."""
    # A step may be planned more than once, and takes outcomes only the first time.
    has_taken = BackgroundResult in map(type, run.state.messages[-1].content)
    with contextlib.suppress(DamagedLog):
        if run.state.member and not has_taken:
            return [made.member for made, _ in run.change.glance_at_session(run.state.session_id).held]
    return []


def take(run: RunDraft) -> None:
    for arrival in _take(run.change.session(run.state.session_id)):
        run.emit(arrival)


def start_run_if_idle(session: Draft[Session]) -> None:
    state, change = session.state, session.change
    causes = [
        left.member for made, left in state.held if left.may_start_run and state.chain < made.longest_chain
    ]
    if state.active or state.is_stopped or not causes or (cause := _ended(change, causes[-1])) is None:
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
    state, change = session.state, session.change
    change.fetch(left.member for _, left in state.held if left.why is None)
    arrivals, size = list[ev.OutcomeArrived](), 0
    for made, left in state.held:
        if size >= _BYTES_AT_ONCE:
            break
        arrival = _arrival(change, made, left)
        # A prompt that has come since lifts the denial, as it does any other.
        arrivals.append(changed(arrival, denials=None) if left.seq < state.last_prompt else arrival)
        size += json_size(arrival.result.content, _BYTES_AT_ONCE) + sum(
            len(one.url) for one in arrival.result.images
        )
    if arrivals:
        session.emit(OutcomesTaken(count=len(arrivals)))
    return arrivals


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
        spent=spent,
    )
