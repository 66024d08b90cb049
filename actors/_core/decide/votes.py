"""A quorum is an approval that counts: what a decision does to a record that has `Approvers`.

A vote is for the record as its voter saw it. So a yes that changes the arguments or the sandbox is two things: an
amendment, which clears the votes and raises the revision, and then a vote on what it made. The vote that
completes the quorum is not stored as a vote, but closes the wait as any decision does.
"""

from __future__ import annotations

from ..data import events as ev
from ..data.approvers import Approvers, Quorum, person_key, with_vote
from ..data.conflicts import NotAllowed
from ..data.frozen import changed
from ..data.values import JsonObject, same
from ..fold.call import Call, Wait
from ..fold.record_views import record_of
from ..fold.waits import NEEDS_QUORUM, vote_of
from .change import RunDraft


def check_allowed(wait: Wait, name: str | None, roles: tuple[str, ...]) -> None:
    if (why := wait.quorum.why_not(name, roles)) is not None:
        raise NotAllowed(record_of(wait), why)


def is_repeat(wait: Wait, decision: ev.WaitClosed) -> bool:
    """Whether this very yes is among the votes. Two people may use one `decision_id`, such as a chat message's."""
    made = [(vote.by, vote.decision_id) for vote in wait.votes]
    return decision.outcome in NEEDS_QUORUM and (decision.by, decision.decision_id) in made


def count(run: RunDraft, wait: Wait, decision: ev.WaitClosed) -> ev.WaitClosed | None:
    """The event that closes the wait, if this yes completes its quorum. Otherwise the vote is drafted."""
    assert decision.by is not None
    edit = None if decision.value is None or same(decision.value, wait.arguments) else decision.value
    sandbox = None if same(decision.sandbox, wait.sandbox) else decision.sandbox
    is_change = edit is not None or sandbox is not None
    earlier = () if is_change else wait.votes
    if not wait.quorum.missing(with_vote(earlier, vote_of(changed(decision, at=run.change.now)))):
        return changed(decision, value=edit, sandbox=wait.sandbox if sandbox is None else sandbox)
    who: JsonObject = {"record_id": wait.id, "by": decision.by, "roles": decision.roles}
    if is_change:
        run.emit(ev.RecordAmended(arguments=edit, sandbox=sandbox, decision_id=decision.decision_id, **who))
    if not any(
        (person_key(one.by), one.roles) == (person_key(decision.by), decision.roles) for one in earlier
    ):
        run.emit(ev.VoteCast(reason=decision.reason, decision_id=decision.decision_id, **who))
    return None


def escalate_if_due(run: RunDraft, wait: Wait) -> None:
    while (due := wait.escalates_at) is not None and due <= run.change.now:
        run.emit(ev.RecordEscalated(record_id=wait.id, after=wait.quorum.next_escalation() or 0))
        wait = run.state.records[wait.id]


def satisfy(call: Call, rules: tuple[Approvers, ...]) -> bool:
    """Whether the votes of the call's approval are enough for these rules, which its record may not have had."""
    if call.approval is None:
        return not rules
    return not Quorum(rules, call.approval.escalated_after).missing(call.approval.votes)
