"""The promises, as far as one run's history can show them. It shares no logic with the fold, which it checks.

It goes through the events once and keeps its own small account of each call: what was reviewed, who voted, whether
an attempt is unaccounted for. A fault in the fold or the plan therefore shows as a history that this refuses. The
command `check` and the test kit both use it.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

import attrs

from . import events as ev
from .approvers import Approvers, person_key
from .lifecycle import ResumeMode
from .messages import BackgroundResult, Part, ToolCall
from .values import Json, as_text, same

_ORDER = "events are in order"
APPROVAL = "a gated tool runs only as approved"
ONCE = "no effect is silently repeated"
CANCEL = "cancel wins"
ONE_RESULT = "every call gets exactly one result"
SLEEP = "a wait survives a restart and holds no task"

#: The promise, and what broke it.
_Findings = Iterator[tuple[str, str]]
_OfCall = (
    ev.ToolStarted
    | ev.ToolInterrupted
    | ev.ToolCompleted
    | ev.ToolDenied
    | ev.ToolPaused
    | ev.ApprovalUpheld
    | ev.WaitOpened
)


def broken_promises(events: Iterable[ev.Event]) -> list[str]:
    """One sentence for each way in which a run's history breaks a promise.

    The run need not have ended, but the history must stop between two commits, as a stored one does.
    """
    verifier, broken = _Verifier(), []
    for event in events:
        broken += [f"{promise}: at event {event.seq}, {what}" for promise, what in verifier.see(event)]
    return broken + [f"{promise}: {what}" for promise, what in verifier.left_open()]


@attrs.define
class _Ballot:
    """The votes for a record as it stands."""

    opened_at: int
    #: The roles of each person who said yes.
    voters: dict[str, tuple[str, ...]] = attrs.Factory(dict)
    sandbox: Json = None
    escalated_after: float = -1

    def counts_for(self, rule: Approvers, roles: Iterable[str]) -> bool:
        has_escalated = rule.escalate_after is not None and rule.escalate_after <= self.escalated_after
        return not rule.roles or bool({*rule.roles, *(rule.escalate_to * has_escalated)} & {*roles})

    def admits(self, rules: Sequence[Approvers], name: str | None, roles: Iterable[str]) -> bool:
        if not name or any(person_key(name) in map(person_key, rule.exclude) for rule in rules):
            return False
        return any(self.counts_for(rule, roles) for rule in rules)

    def satisfies(self, rules: Sequence[Approvers]) -> bool:
        admitted = [roles for name, roles in self.voters.items() if self.admits(rules, name, roles)]
        return all(sum(self.counts_for(rule, roles) for roles in admitted) >= rule.count for rule in rules)


@attrs.define
class _Call:
    #: None if nobody was asked, "pending", or how the last request for approval ended.
    review: str | None = None
    reviewed: Json = None
    running: bool = False
    #: A write was started, and has neither asked to wait nor been retried by a person.
    unaccounted: bool = False
    key: str | None = None
    results: int = 0
    #: The votes of its last approval, and the rules under which it last started.
    ballot: _Ballot | None = None
    approvers: Sequence[Approvers] = ()


class _Verifier:
    def __init__(self) -> None:
        self._last: ev.Event | None = None
        self._calls: dict[str, _Call] = {}
        self._step: list[str] = []
        self._waits: dict[str, ev.WaitOpened] = {}
        self._ballots: dict[str, _Ballot] = {}
        self._records: set[str] = set()
        self._outcomes: set[str] = set()
        self._stop: ev.StopRequested | None = None
        self._ended = False

    def see(self, event: ev.Event) -> _Findings:
        yield from self._order(event)
        if self._stop is not None:
            yield from self._after_stop(event, self._stop)
        match event:
            case ev.RunStarted():
                self._number(event.prompt.content)
                self._outcomes = {
                    one.run_id for one in event.prompt.content if isinstance(one, BackgroundResult)
                }
            case ev.ModelCalled():
                yield from self._unanswered("the model replied")
                self._number(event.content)
            case (
                ev.ToolStarted()
                | ev.ToolInterrupted()
                | ev.ToolCompleted()
                | ev.ToolDenied()
                | ev.ToolPaused()
                | ev.ApprovalUpheld()
                | ev.WaitOpened()
            ):
                yield from self._of_call(event)
            case ev.WaitChanged() | ev.WaitClosed():
                yield from self._of_record(event)
            case ev.OutcomeArrived():
                yield from self._heard(event.result)
            case ev.RunForked():
                self._forget_approvals()
            case ev.StopRequested():
                self._stop = self._stop or event
            case ev.RunEnded():
                self._ended = True
                yield from self._unanswered("the run ended")

    def left_open(self) -> _Findings:
        if self._stop is not None or self._ended:
            for record_id in self._waits:
                yield (
                    CANCEL,
                    f"{record_id} still waits, though the run is {'over' if self._ended else 'stopped'}",
                )

    def _order(self, event: ev.Event) -> _Findings:
        last, self._last = self._last, event
        if event.seq != (due := 0 if last is None else last.seq + 1):
            yield _ORDER, f"event {due} was due"
        if isinstance(event, ev.RunStarted) != (last is None):
            yield _ORDER, f"{event.kind} came, but run_started is first and only first"
        if last is not None and event.run_id != last.run_id:
            yield _ORDER, f"the run changes from {last.run_id} to {event.run_id}"
        if self._ended:
            yield _ORDER, f"{event.kind} came after the end"

    def _after_stop(self, event: ev.Event, stop: ev.StopRequested) -> _Findings:
        if isinstance(
            event,
            ev.ToolStarted
            | ev.ToolDetached
            | ev.WaitOpened
            | ev.WaitChanged
            | ev.ModelCalled
            | ev.TurnRequested,
        ):
            yield CANCEL, f"{event.kind} came after the stop at event {stop.seq}"
        elif isinstance(event, ev.WaitClosed) and event.outcome != "cancelled":
            yield CANCEL, f"{event.record_id} was {event.outcome} after the stop at event {stop.seq}"
        elif isinstance(event, ev.RunEnded) and event.status is not stop.status:
            yield CANCEL, f"the run ended as {event.status}, but was stopped as {stop.status}"

    def _heard(self, result: BackgroundResult) -> _Findings:
        if result.run_id in self._outcomes:
            yield ONE_RESULT, f"the outcome of {result.run_id} came a second time"
        self._outcomes.add(result.run_id)

    def _number(self, content: Iterable[Part]) -> None:
        count = sum(isinstance(part, ToolCall) for part in content)
        self._step = [f"c{len(self._calls) + number}" for number in range(1, count + 1)]
        self._calls.update({call_id: _Call() for call_id in self._step})

    def _unanswered(self, when: str) -> _Findings:
        for call_id in self._step:
            if not self._calls[call_id].results:
                yield ONE_RESULT, f"{when} while {call_id} had no result"

    def _forget_approvals(self) -> None:
        # The gate is asked afresh in a fork, and what it says then is not in the history.
        for call_id in self._step:
            if self._calls[call_id].review == "approved":
                self._calls[call_id].review = None
            self._calls[call_id].ballot = None
        for ballot in self._ballots.values():
            ballot.voters.clear()

    def _of_call(self, event: _OfCall) -> _Findings:
        call = self._calls.get(event.call_id)
        if call is None:
            yield ONE_RESULT, f"{event.kind} names {event.call_id}, a call that was never made"
            return
        if call.results:
            yield ONE_RESULT, f"{event.kind} came though {event.call_id} had its result"
        match event:
            case ev.ToolStarted():
                yield from _unapproved(call, event)
                yield from _short_of_votes(call, event)
                yield from _repeated(call, event)
                call.running, call.unaccounted = True, event.effect == "write"
                call.key, call.approvers = call.key or event.key, event.approvers
            case ev.ApprovalUpheld():
                yield from _short_of_votes(call, event)
                call.running = call.unaccounted = False
            case ev.WaitOpened():
                yield from self._opened(call, event)
            case ev.ToolInterrupted():
                call.running = False
            case ev.ToolPaused():
                call.running = call.unaccounted = False
            case _:
                call.running, call.results = False, call.results + 1

    def _opened(self, call: _Call, event: ev.WaitOpened) -> _Findings:
        if event.record_id in self._records:
            yield _ORDER, f"the record {event.record_id} is opened again"
        self._records.add(event.record_id)
        self._waits[event.record_id], self._ballots[event.record_id] = event, _Ballot(event.at)
        if event.in_doubt and not set(call.approvers) <= set(event.approvers):
            yield APPROVAL, f"{event.record_id} lacks the approvers of its call"
        if event.position is None:
            call.unaccounted = event.in_doubt or (call.unaccounted and not call.running)
            call.running = False
        if event.face == "approval":
            call.review, call.reviewed = "pending", event.arguments

    def _of_record(self, event: ev.WaitChanged | ev.WaitClosed) -> _Findings:
        wait = self._waits.get(event.record_id)
        if wait is None:
            yield _ORDER, f"{event.kind} names {event.record_id}, which does not wait"
            return
        call, ballot = self._calls[wait.call_id], self._ballots[event.record_id]
        yield from _counted(ballot, wait, call, event)
        if isinstance(event, ev.WaitClosed):
            del self._waits[event.record_id], self._ballots[event.record_id]
            if wait.face == "timer" and event.outcome == "completed" and event.at < (wait.expires_at or 0):
                yield SLEEP, f"{event.record_id} fired before its time"
            _decide(call, wait, event)
            if wait.face == "approval":
                call.ballot = ballot
        elif isinstance(event, ev.RecordAmended):
            self._waits[event.record_id] = attrs.evolve(wait, expires_at=event.expires_at or wait.expires_at)
            if wait.face == "approval" and event.arguments is not None:
                call.reviewed = event.arguments


def _counted(ballot: _Ballot, wait: ev.WaitOpened, call: _Call, event: ev.Event) -> _Findings:
    """Enter in a record's ballot what happened to it, and check that its approvers allowed that."""
    if isinstance(event, ev.RecordEscalated):
        ballot.escalated_after = event.after
        if event.at < ballot.opened_at + int(event.after * 1000):
            yield APPROVAL, f"{event.record_id} escalated before its time"
    if not isinstance(event, ev.RecordAmended | ev.VoteCast | ev.WaitClosed):
        return
    outcome = event.outcome if isinstance(event, ev.WaitClosed) else None
    if outcome in ("expired", "cancelled"):
        return
    by_grant = isinstance(event, ev.WaitClosed) and event.grant is not None
    if wait.approvers and (by_grant or not ballot.admits(wait.approvers, event.by, event.roles)):
        yield APPROVAL, f"{'a grant' if by_grant else event.by} is no approver of {event.record_id}"
    if wait.approvers and isinstance(event, ev.WaitClosed) and event.remembered is not None:
        yield APPROVAL, f"{event.record_id} has approvers, and was remembered"
    if wait.face == "approval" and not isinstance(event, ev.VoteCast):
        edit = event.arguments if isinstance(event, ev.RecordAmended) else event.value
        sandbox = ballot.sandbox if event.sandbox is None and outcome is None else event.sandbox
        if not same(sandbox, ballot.sandbox) or not (edit is None or same(edit, call.reviewed)):
            ballot.voters, ballot.sandbox = {}, sandbox
    if event.by and not by_grant and not isinstance(event, ev.RecordAmended):
        ballot.voters[person_key(event.by)] = event.roles
    if outcome in ("approved", "retried") and not ballot.satisfies(wait.approvers):
        yield APPROVAL, f"{event.record_id} was {outcome} with too few votes"


def _short_of_votes(call: _Call, event: ev.ToolStarted | ev.ApprovalUpheld) -> _Findings:
    if event.approvers and not (call.ballot and call.ballot.satisfies(event.approvers)):
        yield APPROVAL, f"{event.call_id} went on with too few votes for its approvers"


def _decide(call: _Call, wait: ev.WaitOpened, event: ev.WaitClosed) -> None:
    if wait.face == "approval":
        call.review = event.outcome
        if event.value is not None:
            call.reviewed = event.value
    elif event.outcome == "retried":
        call.unaccounted = False
        if not wait.approvers:
            call.ballot = None
    elif event.outcome in ("answered", "completed") and wait.mode is ResumeMode.PASS_DECISION_TO_TOOL:
        # The answer becomes the arguments, and they pass the gate anew.
        call.review = None


def _unapproved(call: _Call, start: ev.ToolStarted) -> _Findings:
    if call.review not in (None, "approved"):
        yield APPROVAL, f"{start.call_id} started though its approval was {call.review}"
    elif call.review == "approved" and not same(call.reviewed, start.arguments):
        ran, reviewed = as_text(start.arguments), as_text(call.reviewed)
        yield APPROVAL, f"{start.call_id} started on {ran:.200}, but {reviewed:.200} was approved"


def _repeated(call: _Call, start: ev.ToolStarted) -> _Findings:
    if call.unaccounted:
        yield ONCE, f"{start.call_id} may have taken effect, and started again with no retry"
    elif call.running:
        yield ONCE, f"{start.call_id} started again while it was running"
    if call.key is not None and start.key not in (None, call.key):
        yield ONCE, f"{start.call_id} started again with another idempotency key"
