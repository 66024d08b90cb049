"""What the audit says of a run, as a function of its events.

Each wait that has ended, but for a timer, gives one entry. Its facts never change, and only the result of its call
comes later. The functions here give the same answer for a whole log as for its commits one after another, so an
index that was kept up commit by commit can be verified, or made anew.
"""

from __future__ import annotations

from collections.abc import Sequence

import attrs

from ..data import events as ev
from ..data import wording
from ..data.approvers import Vote
from ..data.audit import CallResult, Via
from ..data.frozen import changed
from ..data.lifecycle import Status
from ..data.records import Kind
from ..data.values import Json, JsonObject
from .call import Wait
from .record_ids import waits_of
from .session import RunJoined
from .state import State
from .waits import NEEDS_QUORUM, as_decided


@attrs.frozen(slots=False, kw_only=True)
class KeptFacts:
    """The fields of an `AuditEntry` that outlast its session. Their names and defaults are part of the format."""

    at: int
    requested_at: int
    by: tuple[str, ...] = ()
    via: Via
    kind: Kind
    outcome: ev.Outcome
    record_id: str
    run_id: str
    session_id: str
    agent: str
    tool: str
    owner: str | None = None
    metadata: JsonObject | None = None
    votes: tuple[Vote, ...] = ()
    grant_approval_id: str | None = None
    edited: bool = False
    edited_by: str | None = None


@attrs.frozen(slots=False, kw_only=True)
class Facts(KeptFacts):
    """With these, it has all that is known of a decision when it is made."""

    arguments: JsonObject | None = None
    requested_arguments: JsonObject | None = None
    request: Json = None
    reason: str | None = None
    answer: Json = None

    def kept(self) -> KeptFacts:
        """A voter's reason is free text too, and so goes with the rest."""
        kept = KeptFacts(**{name: getattr(self, name) for name in attrs.fields_dict(KeptFacts)})
        return changed(kept, votes=tuple(Vote(by=one.by, roles=one.roles, at=one.at) for one in self.votes))


def facts_of(state: State, closed: ev.WaitClosed) -> Facts:
    wait = as_decided(state.records[closed.record_id], closed)
    names: tuple[str, ...] = () if closed.by is None else (closed.by,)
    if wait.votes and closed.outcome in NEEDS_QUORUM:
        names = tuple([vote.by for vote in wait.votes])
    return Facts(
        at=closed.at,
        requested_at=wait.created_at,
        by=names,
        via=_via(wait, closed, state.stop),
        kind=wait.kind,
        outcome=closed.outcome,
        record_id=wait.id,
        run_id=state.run_id,
        session_id=state.session_id,
        agent=state.agent,
        tool=wait.tool,
        owner=state.owner,
        metadata=state.metadata or None,
        votes=wait.votes,
        grant_approval_id=closed.grant_approval_id if isinstance(closed, ev.ApprovalDecided) else None,
        edited=wait.requested is not None,
        edited_by=wait.edited_by,
        arguments=wait.arguments,
        requested_arguments=wait.requested,
        request=wait.request,
        reason=closed.reason,
        answer=closed.value if closed.outcome == "answered" else None,
    )


def _via(wait: Wait, closed: ev.WaitClosed, stop: ev.StopRequested | None) -> Via:
    if closed.grant is not None:
        return "grant"
    if closed.outcome == "expired":
        return "deadline"
    if closed.outcome != "cancelled":
        return "person"
    if stop is not None and stop.seq < closed.seq:
        return "cancel" if stop.status is Status.CANCELLED else "runtime"
    # A person can dismiss a question, and can give a call the outside result that it was cancelled.
    return "person" if wait.face == "deferred" or closed.reason == wording.DISMISSED else "runtime"


def results(before: State | None, events: Sequence[ev.Event], state: State) -> dict[int, CallResult]:
    """The results that the events from `before` to `state` bring, by the `seq` of each decision that they follow."""
    found: dict[int, CallResult] = {}
    for call_id, result in _results_of_calls(before, events).items():
        approvals = waits_of(state, call_id, "approval")
        for wait in (*approvals, *waits_of(state, call_id, "input"), *waits_of(state, call_id, "deferred")):
            if wait.closed is not None:
                # An approval has no part in what is done on a later one.
                is_replaced = wait.face == "approval" and wait is not approvals[-1]
                found[wait.seq] = "asked_again" if is_replaced else result
    return found


def _results_of_calls(before: State | None, events: Sequence[ev.Event]) -> dict[str, CallResult]:
    found, started = dict[str, CallResult](), set[str]()
    for event in events:
        match event:
            case ev.ToolStarted():
                started.add(event.call_id)
            case ev.ToolCompleted(is_error=False):
                found[event.call_id] = "succeeded"
            case ev.ToolCompleted():
                call = None if before is None else before.calls.get(event.call_id)
                has_begun = event.call_id in started or (call is not None and call.attempt > 0)
                found[event.call_id] = (
                    ("cancelled" if event.cancelled else "failed") if has_begun else "not_run"
                )
            case ev.ToolDenied():
                found[event.call_id] = "cancelled" if event.attempted else "not_run"
            case ev.ResultRequested(in_doubt=True):
                found[event.call_id] = "in_doubt"
            case ev.ApprovalRequested() | ev.ResultDecided(outcome="retried"):
                found[event.call_id] = "pending"
    return found


def copied_events(events: Sequence[ev.Event], session: Sequence[ev.Event]) -> int:
    """How many of a run's first events a fork copied. Their decisions were made on the source, and count there."""
    first = events[0]
    joined = next((one for one in session if isinstance(one, RunJoined)), None)
    if joined is None or joined.member != first.run_id or not isinstance(first, ev.RunStarted):
        return 0
    if joined.copied or first.session_id is None:
        return joined.copied
    # Format 1 stored no count. Only a fork names a session that it joined later than it seems to have started.
    forked = (one.seq for one in events if isinstance(one, ev.RunForked) and one.at == joined.at)
    return max(forked, default=0 if joined.at == first.at else len(events))
