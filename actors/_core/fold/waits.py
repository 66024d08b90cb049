"""The part of the fold that follows a wait from its opening to its end, and what that does to its call."""

from __future__ import annotations

from ..data import events as ev
from ..data.append_only import EMPTY_MAP
from ..data.edits import with_edit
from ..data.errors import DamagedLog
from ..data.frozen import changed
from ..data.lifecycle import CallStatus, ResumeMode
from ..data.values import same
from .call import Call, Resume, Wait
from .calls import moved, open_call, unapproved
from .stages import CLOSING, READY, RUNNING, WAITING
from .state import State

#: The outcomes after which the call may run, or has a result that is no error.
_GOES_ON = frozenset({"approved", "answered", "completed", "retried"})


def opened(state: State, event: ev.WaitOpened) -> State:
    call = open_call(state, event.call_id, event)
    wait = _wait_of(state, call, event)
    if event.position is None:
        call = _suspended(call, event)
    else:
        call = changed(call, asks=call.asks.plus(str(event.position), wait.id))
    call = changed(
        call,
        records=call.records.plus(wait.face, call.records.get(wait.face, 0) + 1),
        arguments=wait.arguments,
        fixed=call.fixed or event.arguments is not None,
        waits=(*call.waits, wait),
    )
    return moved(changed(state, takeovers=0, records=state.records.plus(wait.id, wait)), call)


def _wait_of(state: State, call: Call, event: ev.WaitOpened) -> Wait:
    given, again = (event.given, event.again) if isinstance(event, ev.ApprovalRequested) else (None, False)
    return Wait(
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
        opened_seq=event.seq,
        request=event.request,
        arguments=call.arguments if event.arguments is None else event.arguments,
        given=given,
        again=again,
        from_tool=call.approval.from_tool if again and call.approval else call.stage is RUNNING,
        schema=event.schema,
        mode=event.mode,
        expires_at=event.expires_at,
        grant_keys=event.grant_keys,
        inline=event.position is not None,
        in_doubt=event.in_doubt,
        trace=state.trace,
    )


def _suspended(call: Call, event: ev.WaitOpened) -> Call:
    return changed(
        call,
        status=CallStatus.SUSPENDED,
        stage=WAITING,
        mode=event.mode,
        suspension_id=_trimmed(event.record_id),
        suspension_reason=_trimmed(event.request),
        approved=call.approved and event.face != "approval",
        interrupted=call.interrupted or event.in_doubt,
        # An approval's terms hold for every attempt that runs on it.
        sandbox=None if event.face == "approval" else call.sandbox,
        asks=EMPTY_MAP,
        updates=call.updates + event.updates,
        ms=call.ms + event.ms,
        updated_at=event.at,
    )


def _trimmed(text: object) -> str | None:
    return (text.strip() or None) if isinstance(text, str) else None


def _open_wait(state: State, event: ev.WaitClosed | ev.RecordAmended) -> Wait:
    if (wait := state.open_wait(event.record_id)) is None:
        raise DamagedLog(f"run {state.run_id}: event {event.seq} names a record that does not wait")
    return wait


def amended(state: State, event: ev.RecordAmended) -> State:
    wait = _open_wait(state, event)
    if event.arguments is not None:
        given = wait.given and with_edit(wait.given, wait.arguments, event.arguments)
        wait = changed(wait, arguments=event.arguments, given=given)
    wait = changed(
        wait,
        expires_at=wait.expires_at if event.expires_at is None else event.expires_at,
        amendment=event.decision_id,
        revision=wait.revision + 1,
        updated_at=event.at,
        seq=event.seq,
    )
    call = open_call(state, wait.call_id, event)
    call = changed(call, waits=tuple(wait if one.id == wait.id else one for one in call.waits))
    return moved(changed(state, records=state.records.plus(wait.id, wait)), call)


def closed(state: State, event: ev.WaitClosed) -> State:
    wait = _open_wait(state, event)
    call = open_call(state, wait.call_id, event)
    if not wait.inline:
        call = _resumed(call, wait, event)
    elif call.stage is WAITING:
        call = changed(call, stage=READY if event.outcome == "answered" else CLOSING)
    call = changed(call, waits=tuple([one for one in call.waits if one.id != wait.id]))
    wait = changed(wait, closed=event, revision=wait.revision + 1, updated_at=event.at, seq=event.seq)
    approvals = state.approvals
    if wait.face == "approval":
        approvals = approvals.plus(call.call_id, event.outcome == "approved")
    return changed(
        moved(state, call),
        records=state.records.plus(wait.id, wait),
        approvals=approvals,
        granted=state.granted or event.remembered is not None,
    )


def _resumed(call: Call, wait: Wait, event: ev.WaitClosed) -> Call:
    """The call once its wait has ended: ready to run, or about to get its result."""
    goes_on = event.outcome in _GOES_ON
    resumes = goes_on or event.outcome == "failed"
    runs = goes_on and (event.outcome == "retried" or wait.mode is not ResumeMode.USE_DECISION_AS_TOOL_RESULT)
    if event.outcome == "approved":
        call = _approved(call, wait if event.value is None else changed(wait, arguments=event.value), event)
    elif runs and event.outcome != "retried" and wait.mode is ResumeMode.PASS_DECISION_TO_TOOL:
        call = changed(unapproved(call), arguments=event.value, given=event.value, fixed=False, edited=False)
    result = {"approved": goes_on} if wait.face == "approval" else event.value
    return changed(
        call,
        status=CallStatus.RESUMING if resumes else call.status,
        stage=READY if runs else CLOSING,
        resume=Resume(
            event.decision_id or wait.id,
            "resume" if resumes else "cancel",
            result,
            event.reason,
            event.at,
            event.images,
        ),
        updated_at=event.at,
    )


def _approved(call: Call, wait: Wait, event: ev.WaitClosed) -> Call:
    # What was approved on other arguments does not hold for these.
    earlier = call.approved_for if call.approval and same(call.approval.arguments, wait.arguments) else ()
    return changed(
        call,
        approved=True,
        approval=wait,
        approved_for=(*earlier, wait.request) if wait.from_tool else earlier,
        arguments=wait.arguments,
        given=with_edit(call.given, call.arguments, wait.arguments),
        edited=call.edited
        or (wait.arguments is not call.arguments and not same(wait.arguments, call.arguments)),
        sandbox=event.sandbox,
    )
