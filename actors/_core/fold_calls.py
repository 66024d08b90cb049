"""The part of the fold that follows a step's calls and their waits."""

from __future__ import annotations

from typing import Any

from . import events as ev
from . import statemap, wording
from .errors import DamagedLog
from .fold_spending import Changes, on_sub_agent
from .growing import EMPTY_MAP
from .lifecycle import CallStatus, ResumeMode, Status, put
from .messages import Message, Part, ToolCall, ToolResult
from .session import call_key
from .state import CLOSING, DELEGATED, DONE, HELD, READY, RUNNING, WAITING, Call, Resume, State, Wait
from .values import Json, changed, same, with_fields

_AWAITING: dict[ev.Face, Status] = {
    "approval": Status.AWAITING_APPROVAL,
    "input": Status.AWAITING_INPUT,
    "deferred": Status.AWAITING_RESULT,
}
_GOES_ON = frozenset({"approved", "answered", "completed", "retried"})
_UNAPPROVED: Changes = {"approved": False, "approved_for": (), "approval": None}


def opened(state: State, content: tuple[Part, ...], at: int) -> Changes:
    """A new step: a message's calls, numbered, replace those of the last one."""
    calls, made = {}, state.calls_made
    for part in content:
        if type(part) is ToolCall:
            made += 1
            call_id = f"c{made}"
            calls[call_id] = Call(call_id, part.name, part.id, part.arguments, part.arguments, at)
    return {"calls": calls, "calls_made": made, "unanswered": len(calls)}


def _call(state: State, call_id: str, event: ev.Event) -> Call:
    call = state.calls.get(call_id)
    if call is None or call.stage is DONE:
        raise DamagedLog(f"run {state.run_id}: event {event.seq} names {call_id}, which is not open")
    return call


def _wait(state: State, event: ev.WaitClosed | ev.RecordAmended) -> Wait:
    if event.record_id not in state.waits:
        raise DamagedLog(f"run {state.run_id}: event {event.seq} names a record that does not wait")
    return state.waits[event.record_id]


def _moved(state: State, call: Call, waits: dict[str, Wait]) -> Changes:
    """What follows from a call's new entry: held siblings are let go, and the run's status is derived."""
    calls = put(state.calls, call)
    before = state.calls[call.call_id].stage
    if before is not call.stage and (before is RUNNING or before is DELEGATED):
        for each in state.calls.values():
            if each.stage is HELD:
                calls = put(calls, changed(each, stage=READY))
    return {"calls": calls, "waits": waits, "status": _status(calls, waits)}


def _status(calls: dict[str, Call], waits: dict[str, Wait]) -> Status:
    if waits:
        for face, status in _AWAITING.items():
            for wait in waits.values():
                if wait.face == face:
                    return status
    delegated = False
    for call in calls.values():
        if call.stage is READY or call.stage is RUNNING:
            return Status.RUNNING
        delegated = delegated or call.stage is DELEGATED
    return Status.AWAITING_RESULT if delegated else Status.RUNNING


def started(state: State, event: ev.ToolStarted) -> Changes:
    call = _call(state, event.call_id, event)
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
    changes = _moved(state, call, state.waits)
    return changes if event.child_id is None else changes | {"children": state.children.plus(event.child_id)}


def held(state: State, event: ev.ToolHeld) -> Changes:
    return _moved(state, changed(_call(state, event.call_id, event), stage=HELD), state.waits)


def interrupted(state: State, event: ev.ToolInterrupted) -> Changes:
    # With a question open there is no use in running the body again until it is answered.
    stage = WAITING if state.waits_of(event.call_id) else READY
    call = changed(_call(state, event.call_id, event), stage=stage, sandbox=None, interrupted=True)
    return _moved(state, call, state.waits)


def denied(state: State, event: ev.ToolDenied) -> Changes:
    call = _call(state, event.call_id, event)
    content = wording.denial(event.reason, remote=state.turn is not None, attempted=event.attempted)
    changes = _answered(state, call, event.at, CallStatus.CANCELLED, content)
    if event.arguments is not None:
        changes["denials"] = state.denials.plus(call_key("", call.name, event.arguments), event.reason)
    return changes


def completed(state: State, event: ev.ToolCompleted) -> Changes:
    call = _call(state, event.call_id, event)
    if event.updates or event.ms:
        call = changed(call, updates=call.updates + event.updates, ms=call.ms + event.ms)
    status = CallStatus.SUCCEEDED
    if event.is_error:
        status = CallStatus.CANCELLED if event.cancelled else CallStatus.FAILED
    changes = _answered(state, call, event.at, status, event.content, event.images)
    return changes if call.child_id is None else changes | on_sub_agent(state, event)


def _answered(
    state: State, call: Call, at: int, status: CallStatus, content: Json, images: tuple[Any, ...] = ()
) -> Changes:
    is_error = status is not CallStatus.SUCCEEDED
    if call.edited:
        said = content if is_error and isinstance(content, dict) else {"result": content}
        earlier = f"{wording.EARLIER_ATTEMPT} " if said.get("note") == wording.EARLIER_ATTEMPT else ""
        content = {**said, "note": earlier + wording.edited(call.arguments)}
    result = ToolResult(content, is_error, call.call_id, call.wire_id, call.name, images)
    call = changed(call, status=status, stage=DONE, result=result, updated_at=at)
    changes = _moved(state, call, state.waits)
    if changes["calls"][call.call_id] is not call:
        raise DamagedLog(f"run {state.run_id}: {call.call_id} cannot end as {status} while it is suspended")
    changes["unanswered"] = state.unanswered - 1
    changes["takeovers"], changes["step_ms"] = 0, max(state.step_ms, call.ms)
    return changes if state.unanswered > 1 else changes | _step_ended(state, changes["calls"])


def _step_ended(state: State, calls: dict[str, Call]) -> Changes:
    entries, longest, results = state.map, 0, []
    for call in calls.values():
        assert call.result is not None
        results.append(call.result)
        longest = max(longest, call.ms)
        if call.updates:
            entries = statemap.merged(entries, call.updates)
    messages = state.messages.plus(Message("user", tuple(results)))
    return {"messages": messages, "map": entries, "worked_ms": state.worked_ms + longest, "step_ms": 0}


def _trimmed(text: object) -> str | None:
    return (text.strip() or None) if isinstance(text, str) else None


def wait_opened(state: State, event: ev.WaitOpened) -> Changes:
    call = _call(state, event.call_id, event)
    wait = Wait(
        id=event.record_id,
        face=event.face,
        run_id=state.run_id,
        identity=state.identity,
        session_id=state.session_id,
        agent=state.agent,
        call_id=call.call_id,
        tool=call.name,
        created_at=event.at,
        updated_at=event.at,
        seq=event.seq,
        request=event.request,
        arguments=call.arguments if event.arguments is None else event.arguments,
        schema=event.schema,
        mode=event.mode,
        expires_at=event.expires_at,
        grant_keys=event.grant_keys,
        inline=event.position is not None,
        in_doubt=event.in_doubt,
        trace=state.trace,
        from_tool=call.stage is RUNNING,
    )
    if isinstance(event, ev.ApprovalRequested) and (event.given is not None or event.again):
        repeats_tool = event.again and call.approval is not None and call.approval.from_tool
        wait = changed(wait, given=event.given, again=event.again, from_tool=wait.from_tool or repeats_tool)
    fields: Changes = (
        _suspended(call, event)
        if event.position is None
        else {"asks": call.asks.plus(str(event.position), wait.id)}
    )
    fields["records"] = call.records.plus(wait.face, call.records.get(wait.face, 0) + 1)
    if event.arguments is not None:
        fields["arguments"], fields["fixed"] = event.arguments, True
    changes = _moved(state, with_fields(call, fields), {**state.waits, wait.id: wait})
    changes["takeovers"] = 0
    return changes


def _suspended(call: Call, event: ev.WaitOpened) -> Changes:
    return {
        "status": CallStatus.SUSPENDED,
        "stage": WAITING,
        "mode": event.mode,
        "suspension_id": _trimmed(event.record_id),
        "suspension_reason": _trimmed(event.request),
        "approved": call.approved and event.face != "approval",
        "interrupted": call.interrupted or event.in_doubt,
        "sandbox": None,
        "asks": EMPTY_MAP,
        "updates": call.updates + event.updates,
        "ms": call.ms + event.ms,
        "updated_at": event.at,
    }


def amended(state: State, event: ev.RecordAmended) -> Changes:
    wait = _wait(state, event)
    wait = changed(
        wait,
        arguments=wait.arguments if event.arguments is None else event.arguments,
        expires_at=wait.expires_at if event.expires_at is None else event.expires_at,
        amendment=event.decision_id,
        revision=wait.revision + 1,
        updated_at=event.at,
        seq=event.seq,
    )
    if event.arguments is not None:
        wait = changed(wait, given=None)
    return {"waits": {**state.waits, wait.id: wait}}


def wait_closed(state: State, event: ev.WaitClosed) -> Changes:
    wait = _wait(state, event)
    waits = state.waits.copy()
    del waits[wait.id]
    call = _call(state, wait.call_id, event)
    if not wait.inline:
        call = _resumed(call, wait, event)
    elif call.stage is WAITING:
        call = changed(call, stage=READY if event.outcome == "answered" else CLOSING)
    changes = _moved(state, call, waits)
    wait = changed(wait, closed=event, revision=wait.revision + 1, updated_at=event.at, seq=event.seq)
    changes["closed_waits"] = state.closed_waits.plus(wait.id, wait)
    if wait.face == "approval":
        changes["approvals"] = state.approvals.plus(call.call_id, event.outcome == "approved")
        changes["granted"] = state.granted or event.remembered is not None
    return changes


def _resumed(call: Call, wait: Wait, event: ev.WaitClosed) -> Call:
    goes_on = event.outcome in _GOES_ON
    resumes = goes_on or event.outcome == "failed"
    result = {"approved": goes_on} if wait.face == "approval" else event.value
    resume = Resume(
        event.decision_id or wait.id, "resume" if resumes else "cancel", result, event.reason, event.at
    )
    runs = goes_on and (event.outcome == "retried" or wait.mode is not ResumeMode.USE_DECISION_AS_TOOL_RESULT)
    fields: Changes = {}
    if event.outcome == "approved":
        arguments = wait.arguments if event.value is None else event.value
        edited = call.edited or (arguments is not call.arguments and not same(arguments, call.arguments))
        # What was approved on other arguments does not hold for these.
        earlier = call.approved_for if call.approval and same(call.approval.arguments, arguments) else ()
        fields = {"approved": True, "arguments": arguments, "edited": edited, "sandbox": event.sandbox}
        fields["approval"] = wait if arguments is wait.arguments else changed(wait, arguments=arguments)
        fields["approved_for"] = (*earlier, wait.request) if wait.from_tool else earlier
    elif runs and event.outcome != "retried" and wait.mode is ResumeMode.PASS_DECISION_TO_TOOL:
        fields = {
            "arguments": event.value,
            "given": event.value,
            "fixed": False,
            "edited": False,
            **_UNAPPROVED,
        }
    return changed(
        call,
        status=CallStatus.RESUMING if resumes else call.status,
        stage=READY if runs else CLOSING,
        resume=resume,
        updated_at=event.at,
        **fields,
    )


def forked(state: State, event: ev.RunForked) -> Changes:
    """A fork keeps no approval for a call that has yet to run, and owns none of the source's children."""
    calls, approvals = state.calls, state.approvals
    for call in state.calls.values():
        if call.stage is DELEGATED:
            call = changed(call, stage=RUNNING, effect="write", child_id=None)
        if call.approval is not None and call.stage is not DONE:
            call = changed(call, sandbox=None, resume=None, **_UNAPPROVED)
            approvals = approvals.plus(call.call_id, False)
        calls = put(calls, call)
    status = _status(calls, state.waits)
    afresh = {"takeovers": 0, "turn": None, "closed": (), "origins": state.origins[:1]}
    return {"calls": calls, "approvals": approvals, "status": status, **afresh}
