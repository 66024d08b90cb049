"""The part of the fold that follows a step's calls, from the model's reply to the message of their results."""

from __future__ import annotations

from ..data import events as ev
from ..data import wording
from ..data.errors import DamagedLog
from ..data.frozen import changed
from ..data.lifecycle import CallStatus, Status, put
from ..data.messages import Image, Message, Part, ToolCall, ToolResult
from ..data.values import Json
from . import spending, state_map
from .session import call_key
from .stages import DELEGATED, DONE, HELD, READY, RUNNING, STAGE_TRANSITIONS, WAITING
from .state import Call, State, Wait

#: The status of a run that has a wait of each face. With several, the first here shows.
_AWAITING: dict[ev.Face, Status] = {
    "approval": Status.AWAITING_APPROVAL,
    "input": Status.AWAITING_INPUT,
    "deferred": Status.AWAITING_RESULT,
}


def opened(state: State, content: tuple[Part, ...], at: int) -> State:
    """A new step: a message's calls, numbered, replace those of the last one."""
    made = enumerate((part for part in content if type(part) is ToolCall), state.calls_made + 1)
    calls = {f"c{n}": Call(f"c{n}", one.name, one.id, one.arguments, one.arguments, at) for n, one in made}
    return changed(state, calls=calls, calls_made=state.calls_made + len(calls), unanswered=len(calls))


def open_call(state: State, call_id: str, event: ev.Event) -> Call:
    call = state.calls.get(call_id)
    if call is None or call.stage is DONE:
        raise DamagedLog(f"run {state.run_id}: event {event.seq} names {call_id}, which is not open")
    return call


def moved(state: State, call: Call, waits: dict[str, Wait]) -> State:
    """The state with a call's new entry and these waits. Held siblings are let go, and the status follows."""
    before = state.calls[call.call_id].stage
    if before is not call.stage and call.stage not in STAGE_TRANSITIONS[before]:
        raise DamagedLog(f"run {state.run_id}: {call.call_id} cannot go from {before} to {call.stage}")
    calls = put(state.calls, call)
    if before is not call.stage and (before is RUNNING or before is DELEGATED):
        for each in state.at_stage(HELD):
            calls = put(calls, changed(each, stage=READY))
    return changed(state, calls=calls, waits=waits, status=_status(calls, waits))


def _status(calls: dict[str, Call], waits: dict[str, Wait]) -> Status:
    if waits:
        faces = {wait.face for wait in waits.values()}
        return next(status for face, status in _AWAITING.items() if face in faces)
    stages = {call.stage for call in calls.values()}
    only_delegates = DELEGATED in stages and READY not in stages and RUNNING not in stages
    return Status.AWAITING_RESULT if only_delegates else Status.RUNNING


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
        # A call that starts after a sibling has ended does not work side by side with it.
        ms=max(call.ms, state.step_ms),
        updated_at=event.at,
    )
    state = moved(state, call, state.waits)
    return state if event.child_id is None else changed(state, children=state.children.plus(event.child_id))


def held(state: State, event: ev.ToolHeld) -> State:
    return moved(state, changed(open_call(state, event.call_id, event), stage=HELD), state.waits)


def interrupted(state: State, event: ev.ToolInterrupted) -> State:
    # With a question open there is no use in running the body again until it is answered.
    stage = WAITING if state.waits_of(event.call_id) else READY
    call = changed(open_call(state, event.call_id, event), stage=stage, interrupted=True)
    return moved(state, call, state.waits)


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
        state = spending.on_sub_agent(state, event)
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
    state = moved(state, call, state.waits)
    if state.calls[call.call_id] is not call:
        raise DamagedLog(f"run {state.run_id}: {call.call_id} cannot end as {status} while it is suspended")
    if state.unanswered == 1:
        return _step_ended(state, list(state.calls.values()))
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
    return changed(call, approved=False, approved_for=(), approval=None, sandbox=None)


def forked(state: State, event: ev.RunForked) -> State:
    """A fork keeps no approval for a call that has yet to run, and owns none of the source's children."""
    calls, approvals = state.calls, state.approvals
    for call in state.calls.values():
        if call.stage is DELEGATED:
            call = changed(call, stage=RUNNING, effect="write", child_id=None)
        if call.approval is not None and call.stage is not DONE:
            call = changed(unapproved(call), resume=None)
            approvals = approvals.plus(call.call_id, False)
        calls = put(calls, call)
    state = changed(state, calls=calls, approvals=approvals, status=_status(calls, state.waits))
    return changed(state, takeovers=0, turn=None, closed=(), origins=state.origins[:1])
