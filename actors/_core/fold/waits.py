"""The part of the fold that follows a wait from its opening to its end, and what that does to its call.

An open wait is kept in two places that always change together: on its call, where the plan finds it, and in the
run's `records`, where a person's decision does. Closing it gives the call no result. It only makes the call ready
to run, or puts it at the stage `CLOSING`, and the same commit then brings the event with the result.
"""

from __future__ import annotations

from ..data import events as ev
from ..data.append_only import EMPTY_MAP
from ..data.approvers import Vote, with_vote
from ..data.edits import with_edit
from ..data.errors import DamagedLog
from ..data.frozen import changed
from ..data.lifecycle import CallStatus, ResumeMode
from ..data.values import JsonObject, same
from . import calls
from .call import Call, Resume, Wait
from .calls import moved, open_call, unapproved
from .record_views import moment
from .stages import CLOSING, READY, RUNNING, WAITING
from .state import State

#: The outcomes after which the call may run, or has a result that is no error.
_GOES_ON = frozenset({"approved", "answered", "completed", "retried"})
#: Those that let a body run, and so take the whole quorum. Any other takes one person who qualifies.
NEEDS_QUORUM = frozenset({"approved", "retried"})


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
        opened_seq=event.seq,
        request=event.request,
        arguments=call.arguments if event.arguments is None else event.arguments,
        from_tool=call.stage is RUNNING,
        schema=event.schema,
        mode=event.mode,
        expires_at=event.expires_at,
        grant_keys=event.grant_keys,
        inline=event.position is not None,
        in_doubt=event.in_doubt,
        trace=state.trace,
        key=call.key if event.in_doubt else None,
        approvers=event.approvers,
    )
    if not isinstance(event, ev.ApprovalRequested):
        return wait
    wait = changed(wait, given=event.given, again=event.again, preview=event.preview)
    if (last := call.approval) is None:
        return wait
    from_tool = last.from_tool if event.again else wait.from_tool
    return changed(wait, from_tool=from_tool, requested=last.requested, edited_by=last.edited_by)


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


def _open_wait(state: State, event: ev.WaitClosed | ev.WaitChanged) -> Wait:
    if (wait := state.open_wait(event.record_id)) is None:
        raise DamagedLog(f"run {state.run_id}: event {event.seq} names a record that does not wait")
    return wait


def amended(state: State, event: ev.RecordAmended) -> State:
    wait = _open_wait(state, event)
    if event.arguments is not None:
        given = wait.given and with_edit(wait.given, wait.arguments, event.arguments)
        wait = changed(_edited(wait, event.arguments, event.by), given=given)
    if event.sandbox is not None:
        wait = changed(wait, sandbox=event.sandbox, votes=())
    wait = changed(
        wait,
        expires_at=wait.expires_at if event.expires_at is None else event.expires_at,
        amendment=event.decision_id,
        revision=wait.revision + 1,
    )
    return _still_waiting(state, wait, event)


def _edited(wait: Wait, arguments: JsonObject, by: str | None) -> Wait:
    """Neither the votes nor the preview were made for other arguments."""
    if same(arguments, wait.arguments):
        return wait
    requested = wait.arguments if wait.requested is None else wait.requested
    return changed(wait, arguments=arguments, requested=requested, edited_by=by, votes=(), preview=None)


def as_decided(wait: Wait, event: ev.WaitClosed) -> Wait:
    """The wait with any edit that came with its approval. Its votes are those for that edit already."""
    if event.outcome != "approved" or event.value is None:
        return wait
    return changed(_edited(wait, event.value, event.by), votes=wait.votes)


def vote_of(event: ev.VoteCast | ev.WaitClosed) -> Vote:
    return Vote(
        by=event.by or "",
        roles=event.roles,
        at=moment(event.at),
        reason=event.reason,
        decision_id=event.decision_id,
    )


def voted(state: State, event: ev.VoteCast) -> State:
    wait = _open_wait(state, event)
    return _still_waiting(state, changed(wait, votes=with_vote(wait.votes, vote_of(event))), event)


def escalated(state: State, event: ev.RecordEscalated) -> State:
    wait = changed(_open_wait(state, event), escalated_after=event.after, escalated_at=event.at)
    return _still_waiting(state, wait, event)


def forked(state: State, event: ev.RunForked) -> State:
    """A vote was for the source's call, so the fork has none. Each wait keeps its `seq`, which no other may share."""
    for wait in state.open_waits():
        if wait.votes:
            state = _put(state, changed(wait, votes=()), event)
    return calls.forked(state, event)


def _still_waiting(state: State, wait: Wait, event: ev.Event) -> State:
    return _put(state, changed(wait, updated_at=event.at, seq=event.seq), event)


def _put(state: State, wait: Wait, event: ev.Event) -> State:
    call = open_call(state, wait.call_id, event)
    call = changed(call, waits=tuple(wait if one.id == wait.id else one for one in call.waits))
    return moved(changed(state, records=state.records.plus(wait.id, wait)), call)


def upheld(state: State, event: ev.ApprovalUpheld) -> State:
    call = open_call(state, event.call_id, event)
    call = changed(
        call,
        stage=READY,
        must_ask_again=False,
        approved_for=(*call.approved_for, event.request),
        approvers=event.approvers,
        asks=EMPTY_MAP,
        updates=call.updates + event.updates,
        ms=call.ms + event.ms,
    )
    return moved(state, call)


def closed(state: State, event: ev.WaitClosed) -> State:
    wait = _open_wait(state, event)
    call = open_call(state, wait.call_id, event)
    if event.by and event.grant is None and event.outcome in NEEDS_QUORUM:
        wait = changed(wait, votes=with_vote(_votes_for(wait, event), vote_of(event)))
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


def _votes_for(wait: Wait, event: ev.WaitClosed) -> tuple[Vote, ...]:
    """The earlier votes, unless the last voter changed what they were for."""
    is_edit = event.value is not None and not same(event.value, wait.arguments)
    return () if is_edit or not same(event.sandbox, wait.sandbox) else wait.votes


def _resumed(call: Call, wait: Wait, event: ev.WaitClosed) -> Call:
    """The call once its wait has ended: ready to run, or about to get its result."""
    goes_on = event.outcome in _GOES_ON
    resumes = goes_on or event.outcome == "failed"
    runs = goes_on and (event.outcome == "retried" or wait.mode is not ResumeMode.USE_DECISION_AS_TOOL_RESULT)
    if event.outcome == "approved":
        call = _approved(call, as_decided(wait, event), event)
    elif event.outcome == "retried" and call.approval is not None and not wait.approvers:
        # Anyone could have retried it, so it goes back to any approvers that it had, or that it has by now.
        call = (
            unapproved(call) if call.approvers else changed(call, approval=changed(call.approval, votes=()))
        )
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
    is_edited = wait.arguments is not call.arguments and not same(wait.arguments, call.arguments)
    # Only the body can tell whom the edit calls for.
    must_ask_again = is_edited and call.attempt > 0 and bool(wait.approvers)
    return changed(
        call,
        approved=True,
        approval=wait,
        approved_for=(*earlier, wait.request) if wait.from_tool and not must_ask_again else earlier,
        must_ask_again=must_ask_again or (call.must_ask_again and not wait.from_tool),
        arguments=wait.arguments,
        given=with_edit(call.given, call.arguments, wait.arguments),
        edited=call.edited or is_edited,
        sandbox=event.sandbox,
    )
