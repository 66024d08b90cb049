"""The one kind of wait: opening it, deciding it, and what its end does to the call.

An approval, a question, an outside result and a timer differ in who answers and in what the answer means. In all
else they are alike: each has a record, a revision and perhaps a deadline, survives a restart, and is ended by a
cancel. So they are four faces of one `Wait`. Every wait begins in `open_wait`, and one that is decided, expires or
loses its channel ends in `close_wait`. There the call either becomes ready to run again, or gets its result in the
same commit.
"""

from __future__ import annotations

import math

import attrs

from ..data import events as ev
from ..data import wording
from ..data.conflicts import AlreadyDecided, StaleRevision
from ..data.errors import InvalidArguments, NotFound
from ..data.frozen import changed
from ..data.lifecycle import ResumeMode
from ..data.records import rfc3339
from ..data.validation import validation_error
from ..data.values import Json, same
from ..fold.call import Call, Wait, deadline
from ..fold.record_ids import next_record_id
from ..fold.record_views import moment, record_of
from ..fold.session import Granted
from ..fold.stages import CLOSING, UNTAKEN
from ..fold.waits import NEEDS_QUORUM
from . import grants, votes
from .change import RunDraft
from .ending import cut_off, denial, error_result, give_result

_NAMES: dict[ev.Face, str] = {
    "approval": "an approval",
    "input": "a question",
    "deferred": "a deferred call",
    "timer": "a timer",
}


def open_wait(run: RunDraft, event: ev.WaitOpened, expires_in: float | None = None) -> str:
    """Begin a wait, and end it at once if a grant or a closed channel already decides it."""
    name = next_record_id(run.state, event)
    expires_at = event.expires_at if expires_in is None else deadline(run.change.now, expires_in)
    run.emit(changed(event, record_id=name, expires_at=expires_at))
    wait = run.state.records[name]
    if event.face == "approval" and (approval := grants.approval_by_grant(run, wait)) is not None:
        close_wait(run, wait, approval)
    for channel in run.state.closed:
        if channel == event.face and run.state.open_wait(name):
            _close_by_channel(run, wait, channel)
    return name


def _close_by_channel(run: RunDraft, wait: Wait, channel: ev.Channel) -> None:
    close_wait(run, wait, ev.CLOSING[channel](outcome="cancelled", reason=wording.CHANNEL_CLOSED[channel]))


def close_wait(run: RunDraft, wait: Wait, event: ev.WaitClosed) -> None:
    """End a wait. A call that is not to run again gets its result in the same append."""
    run.emit(changed(event, record_id=wait.id, call_id=wait.call_id))
    if (call := run.state.calls[wait.call_id]).stage is CLOSING:
        give_result(run, _result(call, wait, event, remote=run.state.turn is not None))


def why_unanswered(wait: Wait, event: ev.WaitClosed) -> str:
    """What the call is told of a wait that expired or was cancelled."""
    if event.outcome != "expired":
        return event.reason or wording.interrupted("its wait was cancelled")
    if wait.face == "approval":
        return wording.not_approved("expired")
    return wording.interrupted("expired")


def _result(
    call: Call, wait: Wait, event: ev.WaitClosed, *, remote: bool
) -> ev.ToolCompleted | ev.ToolDenied:
    call_id = wait.call_id
    match event.outcome:
        case "denied":
            reason = event.reason or wording.NO_REASON
            return denial(call, reason, call.arguments)
        case "approved":
            return ev.ToolCompleted(call_id=call_id, content={"approved": True})
        case "answered" | "completed":
            return ev.ToolCompleted(call_id=call_id, content=event.value, images=event.images)
        case "failed":
            is_error_object = isinstance(event.value, dict) and "error" in event.value
            content = event.value if is_error_object else {"error": event.value}
            return ev.ToolCompleted(call_id=call_id, content=content, is_error=True, images=event.images)
        case "expired" if call.interrupted:
            return error_result(call_id, wording.interrupted("expired"), cancelled=True)
        case "expired" if wait.face == "approval" and call.may_have_acted:
            return error_result(call_id, wording.interrupted("its approval expired"), cancelled=True)
        case "cancelled" if wait.is_before_a_run and call.may_have_acted:
            content = {"error": why_unanswered(wait, event), "note": wording.EARLIER_ATTEMPT}
            return ev.ToolCompleted(call_id=call_id, content=content, is_error=True, cancelled=True)
        case "cancelled" if remote and wait.face == "approval":
            return error_result(call_id, wording.not_approved("no decision"), cancelled=True)
        case _ if remote and wait.face == "deferred" and not wait.in_doubt:
            return error_result(call_id, wording.NO_CLIENT_RESULT, cancelled=True)
        case _:
            return error_result(call_id, why_unanswered(wait, event), cancelled=True)


@attrs.frozen
class Expire:
    """End each wait whose deadline has passed, and escalate each other whose time for that has come.

    A guarded call that no caller has taken in time gets its result.
    """

    def decide(self, run: RunDraft) -> None:
        for call in run.state.at_stage(UNTAKEN):
            if call.take_by is not None and call.take_by <= run.change.now:
                give_result(run, error_result(call.call_id, cut_off(call, wording.NOT_TAKEN), cancelled=True))
        for wait in run.state.open_waits():
            if not run.state.open_wait(wait.id):
                continue
            if wait.expires_at is not None and wait.expires_at <= run.change.now:
                close_wait(run, wait, _at_its_deadline(wait.face, run.change.now))
            else:
                votes.escalate_if_due(run, wait)


def _at_its_deadline(face: ev.Face, now: int) -> ev.WaitClosed:
    if face == "timer":
        return ev.TimerEnded(outcome="completed", value={"woke_at": rfc3339(moment(now))})
    return ev.CLOSING[face](outcome="expired")


@attrs.frozen
class PassGranted:
    """A grant is new, so approve the run's waiting calls that it covers."""

    grant: Granted

    def decide(self, run: RunDraft) -> None:
        for wait in run.state.open_waits():
            if not grants.may_cover(self.grant, wait) or (wait.expires_at or math.inf) <= run.change.now:
                continue
            # A request whose arguments were amended no longer has those that gave it its keys.
            is_as_asked = run.state.open_wait(wait.id) and same(
                wait.arguments, run.state.calls[wait.call_id].arguments
            )
            if is_as_asked and (approval := grants.approval_by_grant(run, wait)) is not None:
                close_wait(run, wait, approval)


@attrs.frozen
class CloseChannel:
    """End a run's approvals or its questions, now and later. A child that it starts later inherits that."""

    channel: ev.Channel

    def decide(self, run: RunDraft) -> None:
        if not run.state.live or self.channel in run.state.closed:
            return
        run.emit(ev.ChannelClosed(channel=self.channel))
        for wait in run.state.open_waits():
            if wait.face == self.channel and run.state.open_wait(wait.id):
                _close_by_channel(run, wait, self.channel)


def _pending(run: RunDraft, record: str, face: ev.Face | None, revision: int) -> Wait:
    wait = run.state.record(record)
    if wait is None:
        raise NotFound(f"there is no record {record!r}")
    if face is not None and wait.face != face:
        raise InvalidArguments(f"{record} is {_NAMES[wait.face]}, not {_NAMES[face]}")
    if wait.closed is not None:
        raise AlreadyDecided(record_of(wait))
    if wait.revision != revision:
        raise StaleRevision(record_of(wait), revision)
    return wait


def _expired_just_now(run: RunDraft, record: str) -> AlreadyDecided | None:
    """The refusal is returned, not raised, so that the expiry is committed before the caller hears."""
    wait = run.state.open_wait(record)
    if wait is None or wait.due_at is None or wait.due_at > run.change.now:
        return None
    Expire().decide(run)
    return None if run.state.open_wait(record) else AlreadyDecided(record_of(run.state.records[record]))


def _check_edit(wait: Wait, arguments: Json) -> None:
    if not isinstance(arguments, dict):
        raise InvalidArguments(f"the arguments of {wait.tool} must be a JSON object")
    if wait.schema is None:
        raise InvalidArguments(f"the arguments of {wait.tool} cannot be edited")
    if wait.approvers and wait.mode is ResumeMode.USE_DECISION_AS_TOOL_RESULT:
        raise InvalidArguments(
            f"{wait.tool} is not called again, so nothing would say whom an edit calls for"
        )
    problem = validation_error(wait.schema, arguments)
    named = wait.schema.get("properties", {})
    if problem is None and (
        left := [key for key in wait.arguments or () if key in named and key not in arguments]
    ):
        problem = f"an edit replaces the whole object, and this one leaves out {', '.join(left)}"
    if problem is not None:
        raise InvalidArguments(f"the edit does not fit {wait.tool}: {problem}")


@attrs.frozen
class Decide:
    """Someone's decision on a record. Gives the wait as it leaves it, or a refusal to raise after the commit."""

    record_id: str
    face: ev.Face
    decision: ev.WaitClosed
    revision: int
    remember: bool | str = False

    def decide(self, run: RunDraft) -> Wait | AlreadyDecided:
        decision = self.decision
        if decision.decision_id is not None and (done := run.state.record(self.record_id)) is not None:
            is_closing = done.closed is not None and done.closed.decision_id == decision.decision_id
            if is_closing or votes.is_repeat(done, decision):
                return done
        if (expired := _expired_just_now(run, self.record_id)) is not None:
            return expired
        wait = _pending(run, self.record_id, self.face, self.revision)
        votes.check_allowed(wait, decision.by, decision.roles)
        if decision.sandbox is not None and run.state.is_guarded:
            raise InvalidArguments(f"{wait.tool} is run by its caller, who could not be held to a sandbox")
        if decision.outcome == "approved" and decision.value is not None:
            _check_edit(wait, decision.value)
        elif (
            decision.outcome == "answered"
            and wait.schema
            and (problem := validation_error(wait.schema, decision.value))
        ):
            raise InvalidArguments(f"the answer does not fit the question: {problem}")
        if self.remember is not False:
            grant = grants.remember(run, wait, decision, self.remember)
            close_wait(run, wait, changed(decision, remembered=grant.key))
            PassGranted(grant).decide(run)
        elif not wait.approvers or decision.outcome not in NEEDS_QUORUM:
            close_wait(run, wait, decision)
        elif (last := votes.count(run, wait, decision)) is not None:
            close_wait(run, wait, last)
        return run.state.records[wait.id]


@attrs.frozen
class Amend:
    """Change a pending record without deciding it."""

    record_id: str
    revision: int
    arguments: Json
    expires_in: float | None
    by: str | None
    roles: tuple[str, ...]
    decision_id: str | None

    def decide(self, run: RunDraft) -> Wait | AlreadyDecided:
        done = run.state.record(self.record_id)
        if done is not None and self.decision_id is not None and done.amendment == self.decision_id:
            return done
        if (expired := _expired_just_now(run, self.record_id)) is not None:
            return expired
        wait = _pending(run, self.record_id, None if self.arguments is None else "approval", self.revision)
        votes.check_allowed(wait, self.by, self.roles)
        if self.arguments is not None:
            _check_edit(wait, self.arguments)
        if wait.in_doubt:
            raise InvalidArguments(f"{wait.id} is in doubt, and a call in doubt has no deadline")
        expires_at = None if self.expires_in is None else deadline(run.change.now, self.expires_in)
        run.emit(
            ev.RecordAmended(
                record_id=wait.id,
                arguments=self.arguments,
                expires_at=expires_at,
                by=self.by,
                roles=self.roles,
                decision_id=self.decision_id,
            )
        )
        return run.state.records[wait.id]
