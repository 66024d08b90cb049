"""The part of the fold that follows a step's calls, from the model's reply to the message of their results.

A reply opens its calls all at once, and they then move and end in any order. Every change goes through `moved`,
which checks it against the table of stages and works out the run's status. A result stays on its call until the
last one has come. Only then do they join the conversation, in the order of the calls, so that a model is never sent
half a step and the history does not depend on which tool was quicker.
"""

from __future__ import annotations

import functools

from ..data import events as ev
from ..data import wording
from ..data.errors import DamagedLog
from ..data.frozen import changed
from ..data.lifecycle import CallStatus, Status
from ..data.messages import Image, Message, Part, ToolCall, ToolResult
from ..data.values import Json
from . import spending, state_map
from .call import Call, deadline
from .session import call_key
from .stages import DELEGATED, DONE, HELD, READY, RUNNING, STAGE_TRANSITIONS, UNTAKEN, WAITING
from .state import NOTHING_PROMISED, State
from .step import HAS_WAIT, NO_CALLS, Step

#: The status of a run that has a wait of each face. With several, the first here shows.
_AWAITING: dict[ev.Face, Status] = {
    "approval": Status.AWAITING_APPROVAL,
    "input": Status.AWAITING_INPUT,
    "deferred": Status.AWAITING_RESULT,
    "timer": Status.AWAITING_RESULT,
}


def opened(state: State, content: tuple[Part, ...], at: int) -> State:
    """A new step: a message's calls, numbered, replace those of the last one."""
    made = enumerate((part for part in content if type(part) is ToolCall), state.calls_made + 1)
    calls = [Call(f"c{n}", one.name, one.id, one.arguments, one.arguments, at) for n, one in made]
    return changed(
        state,
        calls=Step(calls) if calls else NO_CALLS,
        calls_made=state.calls_made + len(calls),
        unanswered=len(calls),
    )


def open_call(state: State, call_id: str, event: ev.Event) -> Call:
    call: Call | None = state.calls.get(call_id)
    if call is None or call.stage is DONE:
        raise DamagedLog(f"run {state.run_id}: event {event.seq} names {call_id}, which is not open")
    return call


def moved(state: State, call: Call) -> State:
    """The state with a call's new entry. The status follows, and if the call leaves its work a held one may move."""
    before = state.calls[call.call_id].stage
    if before is not call.stage and call.stage not in STAGE_TRANSITIONS[before]:
        raise DamagedLog(f"run {state.run_id}: {call.call_id} cannot go from {before} to {call.stage}")
    calls = state.calls.put(call)
    if state.is_holding and before is not call.stage and (before is RUNNING or before is DELEGATED):
        state = changed(state, is_holding=False)
    return changed(state, calls=calls, status=_status(calls, state.is_holding))


def _status(calls: Step, is_holding: bool) -> Status:
    if calls.having(HAS_WAIT):
        return next(status for face, status in _AWAITING.items() if calls.having(face))
    if calls.having(UNTAKEN):
        return Status.AWAITING_CALLER
    if not calls.having(DELEGATED) or calls.having(READY) or calls.having(RUNNING):
        return Status.RUNNING
    return Status.RUNNING if calls.having(HELD) and not is_holding else Status.AWAITING_RESULT


def started(state: State, event: ev.ToolStarted) -> State:
    call = open_call(state, event.call_id, event)
    call = changed(
        call,
        status=CallStatus.RUNNING,
        stage=RUNNING if event.child_id is None else DELEGATED,
        arguments=event.arguments,
        fixed=True,
        attempt=call.attempt + 1,
        key=call.key or event.key,
        effect=event.effect,
        alone=event.alone,
        child_id=event.child_id,
        share=event.share,
        approvers=event.approvers,
        # A call that starts after a sibling has ended does not work side by side with it.
        ms=max(call.ms, state.step_ms),
        updated_at=event.at,
    )
    state = moved(state, call)
    if event.child_id is None:
        return state
    return changed(spending.on_delegation(state, call), children=state.children.plus(event.child_id))


def held(state: State, event: ev.ToolHeld) -> State:
    return moved(changed(state, is_holding=True), changed(open_call(state, event.call_id, event), stage=HELD))


def interrupted(state: State, event: ev.ToolInterrupted) -> State:
    # With a question open there is no use in running the body again until it is answered.
    call = open_call(state, event.call_id, event)
    return moved(state, changed(call, stage=WAITING if call.waits else READY, interrupted=True))


def paused(state: State, event: ev.ToolPaused) -> State:
    call = open_call(state, event.call_id, event)
    return moved(state, changed(call, stage=READY, pauses=call.pauses + 1, ms=call.ms + event.ms))


def left_to_its_caller(state: State, at: int, take_within: float) -> State:
    """Whatever has made a guarded call ready, it goes no further by itself."""
    for call in state.at_stage(READY):
        if call.stage is READY:
            state = moved(state, changed(call, stage=UNTAKEN, take_by=deadline(at, take_within)))
    return state


def denied(state: State, event: ev.ToolDenied) -> State:
    call = open_call(state, event.call_id, event)
    if event.arguments is not None:
        state = changed(
            state, denials=state.denials.plus(call_key("", call.name, event.arguments), event.reason)
        )
    content = wording.denial(event.reason, remote=state.turn is not None, attempted=event.attempted)
    return _answered(state, call, event.at, CallStatus.CANCELLED, content)


def completed(state: State, event: ev.ToolCompleted) -> State:
    call = open_call(state, event.call_id, event)
    if event.updates or event.ms:
        call = changed(call, updates=call.updates + event.updates, ms=call.ms + event.ms)
    if call.child_id is not None:
        state = spending.on_sub_agent(state, call, event)
    status = CallStatus.SUCCEEDED
    if event.is_error:
        status = CallStatus.CANCELLED if event.cancelled else CallStatus.FAILED
    return _answered(state, call, event.at, status, event.content, event.images)


def _answered(
    state: State, call: Call, at: int, status: CallStatus, content: Json, images: tuple[Image, ...] = ()
) -> State:
    is_error = status is not CallStatus.SUCCEEDED
    if call.edited:
        said = content if is_error and isinstance(content, dict) else {"result": content}
        earlier = f"{wording.EARLIER_ATTEMPT} " if said.get("note") == wording.EARLIER_ATTEMPT else ""
        content = {**said, "note": earlier + wording.edited(call.arguments)}
    result = ToolResult(content, is_error, call.call_id, call.wire_id, call.name, images)
    call = changed(call, status=status, stage=DONE, result=result, updated_at=at)
    state = moved(state, call)
    if state.calls[call.call_id] is not call:
        raise DamagedLog(f"run {state.run_id}: {call.call_id} cannot end as {status} while it is suspended")
    if state.unanswered == 1:
        return _step_ended(state, state.calls.in_order())
    return changed(state, unanswered=state.unanswered - 1, takeovers=0, step_ms=max(state.step_ms, call.ms))


def _step_ended(state: State, calls: list[Call]) -> State:
    """The results join the history, and the updates the state map, both in the order of the calls."""
    results = [call.result for call in calls if call.result is not None]
    return changed(
        state,
        messages=state.messages.plus(Message("user", tuple(results))),
        map=state_map.merged(state.map, [update for call in calls for update in call.updates]),
        worked_ms=state.worked_ms + max([call.ms for call in calls], default=0),
        step_ms=0,
        unanswered=0,
        takeovers=0,
    )


def unapproved(call: Call) -> Call:
    return changed(call, approved=False, approved_for=(), approval=None, must_ask_again=False, sandbox=None)


def forked(state: State, event: ev.RunForked) -> State:
    """A fork keeps no approval for a call that has yet to run, and owns none of the source's children."""
    calls, approvals = state.calls, state.approvals
    for call in state.calls.in_order():
        if call.stage is DELEGATED:
            call = changed(call, stage=RUNNING, effect="write", child_id=None)
        if call.approval is not None and call.stage is not DONE:
            call = changed(unapproved(call), resume=None)
            approvals = approvals.plus(call.call_id, False)
        calls = calls.put(call)
    state = changed(
        state,
        calls=calls,
        approvals=approvals,
        status=_status(calls, state.is_holding),
        promised=NOTHING_PROMISED,
        background={},
        lent=functools.reduce(
            lambda lent, call: spending.added(lent, call, -1), state.background.values(), state.lent
        ),
    )
    return changed(state, takeovers=0, turn=None, closed=(), origins=state.origins[:1])
