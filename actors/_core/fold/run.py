"""The fold: a run's state is nothing but its events, applied in order.

A live run, one that is woken a week later and a look at its past all use the one function `apply`, so they
cannot disagree. Each kind of event has a handler, which takes a state and gives the next. No state is ever
changed, so a task can keep one as a snapshot, and an event costs the same however long the run already is.

A handler does not ask whether its event was wise, only whether it was possible. One that was not raises
`DamagedLog`. The handlers for calls, waits, turns and spending are in the modules of those names.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from ..data import events as ev
from ..data import wording
from ..data.append_only import EMPTY_MAP, AppendOnlyList
from ..data.errors import DamagedLog
from ..data.frozen import changed
from ..data.lifecycle import RUN_TRANSITIONS
from ..data.limits import MAX_LISTED_PROMPT, MAX_ORIGINS
from ..data.messages import Message
from . import background, calls, spending, turns, waits
from .state import State


def apply(state: State | None, event: ev.Event) -> State:
    """The state after one more event. Raises `DamagedLog` for an event that cannot come next."""
    due = 0 if state is None else state.next_seq
    if event.seq != due:
        raise DamagedLog(f"run {event.run_id}: event {event.seq} came where {due} was due")
    if state is None:
        state = _started(event)
    else:
        handler = _HANDLERS.get(type(event))
        if handler is None or state.end is not None or event.run_id != state.run_id:
            raise DamagedLog(f"run {state.run_id}: {event.kind} cannot be its event {event.seq}")
        state = changed(handler(state, event), next_seq=due + 1, updated_at=event.at)
    return (
        state if state.take_within is None else calls.left_to_its_caller(state, event.at, state.take_within)
    )


def fold(events: Iterable[ev.Event], state: State | None = None) -> State | None:
    for event in events:
        state = apply(state, event)
    return state


def _started(event: ev.Event) -> State:
    if not isinstance(event, ev.RunStarted):
        raise DamagedLog(f"run {event.run_id}: its first event is {event.kind}, not run_started")
    state = State(
        run_id=event.run_id,
        identity=event.identity,
        reuse=event.reuse,
        owner=event.owner,
        agent=event.agent,
        root_agent=event.agent if event.parent is None else event.parent.root_agent,
        session_id=event.session_id or event.run_id,
        metadata=event.metadata or {},
        origins=event.origins,
        closed=event.closed,
        parent=event.parent,
        trace=event.trace,
        member=event.session_id is not None and event.parent is None and event.take_within is None,
        take_within=event.take_within,
        queued=event.queued,
        batch=event.prompt.role == "assistant",
        prompt=_listed(event.prompt),
        messages=AppendOnlyList([event.prompt]),
        created_at=event.at,
        updated_at=event.at,
    )
    for key, value in (event.map or {}).items():
        state = changed(state, map=state.map.plus(key, value))
    for key, reason in (event.denials or {}).items():
        state = changed(state, denials=state.denials.plus(key, reason))
    return calls.opened(state, event.prompt.content, event.at) if state.batch else state


def _listed(prompt: Message) -> str:
    text = ", ".join([call.name for call in prompt.tool_calls]) if prompt.role == "assistant" else prompt.text
    return text if len(text) <= MAX_LISTED_PROMPT else text[: MAX_LISTED_PROMPT - 1] + "…"


def _model_called(state: State, event: ev.ModelCalled) -> State:
    if state.unanswered:
        raise DamagedLog(f"run {state.run_id}: the model replied at event {event.seq} with calls still open")
    return changed(
        calls.opened(spending.on_reply(state, event), event.content, event.at),
        steps=state.steps + 1,
        messages=state.messages.plus(Message("assistant", event.content))
        if event.content
        else state.messages,
        worked_ms=state.worked_ms + event.ms,
        takeovers=0,
        turn=state.turn and turns.billed(state.turn, event),
    )


def _model_failed(state: State, event: ev.ModelFailed) -> State:
    return changed(spending.on_lost_attempt(state, event), worked_ms=state.worked_ms + event.ms)


def _compacted(state: State, event: ev.HistoryCompacted) -> State:
    return changed(
        spending.spent(state, event, event.cost_usd, state.unpriced_attempts),
        compacted=event.messages,
        compacted_at=len(state.messages),
        worked_ms=state.worked_ms + event.ms,
    )


def _finish_rejected(state: State, event: ev.FinishRejected) -> State:
    told = Message("user", wording.finish_rejected(event.reason))
    return changed(state, finish_rejections=state.finish_rejections + 1, messages=state.messages.plus(told))


def _message_sent(state: State, event: ev.MessageSent) -> State:
    return changed(state, inbox=(*state.inbox, event.message), denials=EMPTY_MAP)


def _delivered(state: State, event: ev.Event) -> State:
    messages = state.messages
    for message in state.inbox:
        messages = messages.plus(message)
    return changed(state, messages=messages, inbox=())


def _adopted(state: State, event: ev.RunAdopted) -> State:
    return changed(state, origins=(*state.origins, event.origin)[-MAX_ORIGINS:])


def _recovered(state: State, event: ev.RunRecovered) -> State:
    state = spending.on_lost_attempt(state, event)
    return changed(state, recoveries=state.recoveries + 1, takeovers=state.takeovers + 1)


def _stop_requested(state: State, event: ev.StopRequested) -> State:
    if state.stop is not None or not event.status.is_terminal:
        raise DamagedLog(f"run {state.run_id}: event {event.seq} is not a stop that it can take")
    mid_model = not (state.unanswered or state.queued or state.batch)
    return changed(state, live=False, stop=event, stopped_mid_model=mid_model)


def _ended(state: State, event: ev.RunEnded) -> State:
    if state.unanswered or event.status not in RUN_TRANSITIONS[state.status]:
        raise DamagedLog(f"run {state.run_id}: it ends at event {event.seq} with a call or a wait open")
    last = event.output if isinstance(event, ev.RunCompleted) and event.guardrail else event.streamed
    if last:
        state = changed(state, messages=state.messages.plus(Message("assistant", last)))
    if state.inbox:
        state = _delivered(state, event)
    return changed(spending.on_lost_attempt(state, event), live=False, status=event.status, end=event)


_HANDLERS: dict[type[ev.Event], Callable[[State, Any], State]] = {
    ev.RunAdmitted: lambda state, event: changed(state, queued=False),
    ev.SessionOpened: lambda state, event: changed(state, member=True),
    ev.RunAdopted: _adopted,
    ev.RunRecovered: _recovered,
    ev.RunForked: waits.forked,
    ev.MessageSent: _message_sent,
    ev.OutcomeArrived: background.outcome_arrived,
    ev.MessagesDelivered: _delivered,
    ev.HistoryCompacted: _compacted,
    ev.ModelCalled: _model_called,
    ev.ModelFailed: _model_failed,
    ev.FinishRejected: _finish_rejected,
    ev.ToolStarted: calls.started,
    ev.ToolDetached: background.detached,
    ev.ToolHeld: calls.held,
    ev.ToolInterrupted: calls.interrupted,
    ev.ToolPaused: calls.paused,
    ev.ToolDenied: calls.denied,
    ev.ToolCompleted: calls.completed,
    ev.ApprovalRequested: waits.opened,
    ev.InputRequested: waits.opened,
    ev.ResultRequested: waits.opened,
    ev.TimerSet: waits.opened,
    ev.ApprovalUpheld: waits.upheld,
    ev.RecordAmended: waits.amended,
    ev.VoteCast: waits.voted,
    ev.RecordEscalated: waits.escalated,
    ev.ApprovalDecided: waits.closed,
    ev.InputDecided: waits.closed,
    ev.ResultDecided: waits.closed,
    ev.TimerEnded: waits.closed,
    ev.ChannelClosed: lambda state, event: changed(state, closed=(*state.closed, event.channel)),
    ev.TurnRequested: turns.requested,
    ev.TurnStarted: turns.started,
    ev.TurnAdvanced: turns.advanced,
    ev.ResultSubmitted: turns.submitted,
    ev.TurnClosed: turns.closed,
    ev.StopRequested: _stop_requested,
    ev.CancelRequested: _stop_requested,
    ev.RunCompleted: _ended,
    ev.RunFailed: _ended,
    ev.BudgetExceeded: _ended,
    ev.RunCancelled: _ended,
}
