"""The promises, as far as one run's history can show them. It shares no logic with the fold, which it checks."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import attrs

from . import events as ev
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


def broken_promises(events: Iterable[ev.Event]) -> list[str]:
    """One sentence for each way in which a run's history breaks a promise.

    The run need not have ended, but the history must stop between two commits, as a stored one does.
    """
    audit, broken = _Audit(), []
    for event in events:
        broken += [f"{promise}: at event {event.seq}, {what}" for promise, what in audit.see(event)]
    return broken + [f"{promise}: {what}" for promise, what in audit.left_open()]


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


class _Audit:
    def __init__(self) -> None:
        self._last: ev.Event | None = None
        self._calls: dict[str, _Call] = {}
        self._step: list[str] = []
        self._waits: dict[str, ev.WaitOpened] = {}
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
                | ev.WaitOpened()
            ):
                yield from self._of_call(event)
            case ev.RecordAmended() | ev.WaitClosed():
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
            event, ev.ToolStarted | ev.ToolDetached | ev.WaitOpened | ev.ModelCalled | ev.TurnRequested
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

    def _of_call(
        self, event: ev.ToolStarted | ev.ToolInterrupted | ev.ToolCompleted | ev.ToolDenied | ev.WaitOpened
    ) -> _Findings:
        call = self._calls.get(event.call_id)
        if call is None:
            yield ONE_RESULT, f"{event.kind} names {event.call_id}, a call that was never made"
            return
        if call.results:
            yield ONE_RESULT, f"{event.kind} came though {event.call_id} had its result"
        match event:
            case ev.ToolStarted():
                yield from _unapproved(call, event)
                yield from _repeated(call, event)
                call.running, call.unaccounted = True, event.effect == "write"
                call.key = call.key or event.key
            case ev.WaitOpened():
                yield from self._opened(call, event)
            case ev.ToolInterrupted():
                call.running = False
            case _:
                call.running, call.results = False, call.results + 1

    def _opened(self, call: _Call, event: ev.WaitOpened) -> _Findings:
        if event.record_id in self._records:
            yield _ORDER, f"the record {event.record_id} is opened again"
        self._records.add(event.record_id)
        self._waits[event.record_id] = event
        if event.position is None:
            call.unaccounted = event.in_doubt or (call.unaccounted and not call.running)
            call.running = False
        if event.face == "approval":
            call.review, call.reviewed = "pending", event.arguments

    def _of_record(self, event: ev.RecordAmended | ev.WaitClosed) -> _Findings:
        wait = self._waits.get(event.record_id)
        if wait is None:
            yield _ORDER, f"{event.kind} names {event.record_id}, which does not wait"
        elif isinstance(event, ev.WaitClosed):
            del self._waits[event.record_id]
            if wait.face == "timer" and event.outcome == "completed" and event.at < (wait.expires_at or 0):
                yield SLEEP, f"{event.record_id} fired before its time"
            _decide(self._calls[wait.call_id], wait, event)
        else:
            self._waits[event.record_id] = attrs.evolve(wait, expires_at=event.expires_at or wait.expires_at)
            if wait.face == "approval" and event.arguments is not None:
                self._calls[wait.call_id].reviewed = event.arguments


def _decide(call: _Call, wait: ev.WaitOpened, event: ev.WaitClosed) -> None:
    if wait.face == "approval":
        call.review = event.outcome
        if event.value is not None:
            call.reviewed = event.value
    elif event.outcome == "retried":
        call.unaccounted = False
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
