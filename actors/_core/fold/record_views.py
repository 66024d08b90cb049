"""A wait as the public record of its face."""

from __future__ import annotations

import datetime
import functools

import attrs

from ..data.errors import DamagedLog
from ..data.events import Outcome
from ..data.records import (
    ApprovalDecision,
    ApprovalRecord,
    ApprovalStatus,
    DeferredToolRecord,
    ExecutionStatus,
    InputRecord,
    InputStatus,
    Record,
    TimerRecord,
    TraceContext,
    rfc3339,
)
from ..data.values import JsonObject, copied, same
from .call import Wait

_EPOCH = datetime.datetime.fromtimestamp(0, datetime.UTC)
_EXECUTION: dict[Outcome, ExecutionStatus] = {
    "completed": ExecutionStatus.COMPLETED,
    "failed": ExecutionStatus.FAILED,
}


@functools.lru_cache(maxsize=256)
def moment(ms: int) -> datetime.datetime:
    try:
        return _EPOCH + datetime.timedelta(0, 0, ms * 1000)
    except OverflowError:
        raise DamagedLog(f"{ms!r:.40} is stored as a time, and is none") from None


def unix_ms(at: datetime.datetime) -> int:
    """The first whole millisecond that is no earlier than an aware time."""
    return -((_EPOCH - at) // datetime.timedelta(milliseconds=1))


def record_of(wait: Wait) -> Record:
    """The record shares nothing with the run's state, so changing it changes nothing."""
    common: JsonObject = {
        "revision": wait.revision,
        "session_id": wait.session_id,
        "run_id": wait.run_id,
        "created_at": moment(wait.created_at),
        "updated_at": moment(wait.updated_at),
        "trace_context": TraceContext() if wait.trace is None else TraceContext(**copied(wait.trace)),
        "metadata": {"agent": wait.agent},
    }
    if wait.identity:
        common["metadata"]["identity"] = wait.identity
    if wait.expires_at is not None:
        common["metadata"]["expires_at"] = rfc3339(moment(wait.expires_at))
    if wait.approvers:
        common["metadata"] |= _team_notes(wait)
    if wait.face == "approval":
        return _approval(wait, common)
    common["metadata"] |= _closing_notes(wait)
    common |= {"tool_call_id": wait.call_id, "tool_name": wait.tool}
    if wait.face == "timer":
        common["metadata"]["arguments"] = copied(wait.arguments)
        return TimerRecord(timer_id=wait.id, status=_execution_status(wait), **common)
    return _question(wait, common) if wait.face == "input" else _deferred(wait, common)


def _team_notes(wait: Wait) -> JsonObject:
    is_open = wait.closed is None
    notes: JsonObject = {
        "approvers": [attrs.asdict(rule, value_serializer=_as_list) for rule in wait.approvers],
        "votes": [
            {"by": one.by, "roles": list(one.roles), "at": rfc3339(one.at), "reason": one.reason}
            for one in wait.votes
        ],
        # An escalation may make earlier votes enough, but only a person's decision closes a record.
        "votes_needed": max(wait.quorum.missing(wait.votes), 1) if is_open else 0,
    }
    if is_open and (due := wait.escalates_at) is not None:
        notes["escalates_at"] = rfc3339(moment(due))
    if wait.escalated_at is not None:
        notes |= {"escalated_at": rfc3339(moment(wait.escalated_at)), "escalated_after": wait.escalated_after}
    if wait.sandbox is not None:
        notes["sandbox"] = copied(wait.sandbox)
    return notes


def _as_list(instance: object, field: object, value: object) -> object:
    return list(value) if isinstance(value, tuple) else value


def _approval(wait: Wait, common: JsonObject) -> ApprovalRecord:
    if wait.preview is not None:
        common["metadata"]["preview"] = wait.preview
    if wait.requested is not None:
        common["metadata"] |= {"requested_arguments": copied(wait.requested), "edited_by": wait.edited_by}
    if wait.schema is not None:
        common["metadata"]["schema"] = copied(wait.schema)
    if wait.given is not None and not same(wait.given, wait.arguments):
        common["metadata"]["given_arguments"] = copied(wait.given)
    if wait.again:
        common["metadata"]["asked_again"] = True
    if keys := wait.offered_keys:
        common["metadata"]["grant_keys"] = list(keys)
    if (closed := wait.closed) is not None:
        notes = {
            "override_arguments": closed.value,
            "decision_id": closed.decision_id,
            "sandbox": closed.sandbox,
            "grant": closed.grant,
            "grant_approval_id": getattr(closed, "grant_approval_id", None),
            "remembered": closed.remembered,
        }
        common["status"] = ApprovalStatus(closed.outcome)
        common["decision"] = ApprovalDecision(
            status=common["status"],
            decided_by=closed.by,
            decided_at=common["updated_at"],
            reason=closed.reason,
            metadata={key: copied(value) for key, value in notes.items() if value is not None},
        )
    return ApprovalRecord(
        approval_id=wait.id,
        action_id=wait.call_id,
        action_name=wait.tool,
        request=None if wait.request is None else {"reason": wait.request},
        reviewed_arguments=copied(wait.arguments),
        **common,
    )


def _closing_notes(wait: Wait) -> JsonObject:
    if (closed := wait.closed) is None:
        return {}
    notes = {"outcome": closed.outcome, "decided_by": closed.by, "reason": closed.reason}
    notes["decision_id"] = closed.decision_id
    theirs = {key: value for key, value in (closed.metadata or {}).items() if key not in _OURS}
    return {**copied(theirs), **{key: value for key, value in notes.items() if value is not None}}


#: What an outside worker's metadata cannot set.
_OURS = frozenset(
    {"agent", "identity", "expires_at", "outcome_unknown", "arguments", "decided_by", "idempotency_key"}
    | {"approvers", "votes", "votes_needed", "escalates_at", "escalated_at", "escalated_after"}
)


def _question(wait: Wait, common: JsonObject) -> InputRecord:
    if wait.closed is not None:
        common |= {"status": InputStatus(wait.closed.outcome), "answer": copied(wait.closed.value)}
    return InputRecord(input_id=wait.id, question=wait.request, schema=copied(wait.schema), **common)


def _deferred(wait: Wait, common: JsonObject) -> DeferredToolRecord:
    request = copied(wait.request)
    if wait.in_doubt:
        common["metadata"] |= {"outcome_unknown": True, "note": request, "idempotency_key": wait.key}
        request = copied(wait.arguments)
    else:
        common["metadata"]["arguments"] = copied(wait.arguments)
    if wait.closed is not None:
        common["response"] = copied(wait.closed.value)
    return DeferredToolRecord(deferred_id=wait.id, request=request, status=_execution_status(wait), **common)


def _execution_status(wait: Wait) -> ExecutionStatus:
    if wait.closed is None:
        return ExecutionStatus.WAITING
    return _EXECUTION.get(wait.closed.outcome, ExecutionStatus.CANCELLED)
