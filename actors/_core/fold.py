"""`apply`: the one fold behind live runs, resuming and time travel. Each event costs O(1)."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from . import events as ev
from . import fold_calls, fold_spending, fold_turns, wording
from .errors import DamagedLog
from .fold_spending import Changes
from .growing import EMPTY_MAP, Growing
from .lifecycle import RUN_TRANSITIONS
from .limits import MAX_ORIGINS
from .messages import Message
from .state import State
from .values import changed, with_fields


def apply(state: State | None, event: ev.Event) -> State:
    """The state after one more event. Raises `DamagedLog` for an event that cannot come next."""
    due = 0 if state is None else state.next_seq
    if event.seq != due:
        raise DamagedLog(f"run {event.run_id}: event {event.seq} came where {due} was due")
    if state is None:
        return _started(event)
    handler = _HANDLERS.get(type(event))
    if handler is None or state.end is not None or event.run_id != state.run_id:
        raise DamagedLog(f"run {state.run_id}: {event.kind} cannot be its event {event.seq}")
    changes = handler(state, event)
    changes["next_seq"], changes["updated_at"] = due + 1, event.at
    return with_fields(state, changes)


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
        member=event.session_id is not None and event.parent is None,
        queued=event.queued,
        batch=event.prompt.role == "assistant",
        messages=Growing([event.prompt]),
        created_at=event.at,
        updated_at=event.at,
    )
    return (
        with_fields(state, fold_calls.opened(state, event.prompt.content, event.at)) if state.batch else state
    )


def _model_called(state: State, event: ev.ModelCalled) -> Changes:
    if state.unanswered:
        raise DamagedLog(f"run {state.run_id}: the model replied at event {event.seq} with calls still open")
    message = Message("assistant", event.content)
    return {
        "steps": state.steps + 1,
        "messages": state.messages.plus(message) if event.content else state.messages,
        "worked_ms": state.worked_ms + event.ms,
        "takeovers": 0,
        **fold_spending.on_reply(state, event),
        **fold_calls.opened(state, event.content, event.at),
        "turn": state.turn and fold_turns.billed(state.turn, event),
    }


def _model_failed(state: State, event: ev.ModelFailed) -> Changes:
    return {"worked_ms": state.worked_ms + event.ms, **fold_spending.on_lost_attempt(state, event)}


def _finish_rejected(state: State, event: ev.FinishRejected) -> Changes:
    told = Message("user", wording.finish_rejected(event.reason))
    return {"finish_rejections": state.finish_rejections + 1, "messages": state.messages.plus(told)}


def _message_sent(state: State, event: ev.MessageSent) -> Changes:
    return {"inbox": (*state.inbox, event.message), "denials": EMPTY_MAP}


def _delivered(state: State, event: ev.Event) -> Changes:
    messages = state.messages
    for message in state.inbox:
        messages = messages.plus(message)
    return {"messages": messages, "inbox": ()}


def _adopted(state: State, event: ev.RunAdopted) -> Changes:
    return {"origins": (*state.origins, event.origin)[-MAX_ORIGINS:]}


def _recovered(state: State, event: ev.RunRecovered) -> Changes:
    counts = {"recoveries": state.recoveries + 1, "takeovers": state.takeovers + 1}
    return counts | fold_spending.on_lost_attempt(state, event)


def _stop_requested(state: State, event: ev.StopRequested) -> Changes:
    if state.stop is not None or not event.status.is_terminal:
        raise DamagedLog(f"run {state.run_id}: event {event.seq} is not a stop that it can take")
    return {
        "live": False,
        "stop": event,
        "stopped_mid_model": not (state.unanswered or state.queued or state.batch),
    }


def _ended(state: State, event: ev.RunEnded) -> Changes:
    if state.unanswered or event.status not in RUN_TRANSITIONS[state.status]:
        raise DamagedLog(f"run {state.run_id}: it ends at event {event.seq} with a call or a wait open")
    last = event.output if isinstance(event, ev.RunCompleted) and event.guardrail else event.streamed
    if last:
        state = changed(state, messages=state.messages.plus(Message("assistant", last)))
    changes = {
        "live": False,
        "status": event.status,
        "end": event,
        **fold_spending.on_lost_attempt(state, event),
    }
    return changes | _delivered(state, event) if last or state.inbox else changes


_HANDLERS: dict[type[ev.Event], Callable[[State, Any], Changes]] = {
    ev.RunAdmitted: lambda state, event: {"queued": False},
    ev.SessionOpened: lambda state, event: {"member": True},
    ev.RunAdopted: _adopted,
    ev.RunRecovered: _recovered,
    ev.RunForked: fold_calls.forked,
    ev.MessageSent: _message_sent,
    ev.MessagesDelivered: _delivered,
    ev.ModelCalled: _model_called,
    ev.ModelFailed: _model_failed,
    ev.FinishRejected: _finish_rejected,
    ev.ToolStarted: fold_calls.started,
    ev.ToolHeld: fold_calls.held,
    ev.ToolInterrupted: fold_calls.interrupted,
    ev.ToolDenied: fold_calls.denied,
    ev.ToolCompleted: fold_calls.completed,
    ev.ApprovalRequested: fold_calls.wait_opened,
    ev.InputRequested: fold_calls.wait_opened,
    ev.ResultRequested: fold_calls.wait_opened,
    ev.RecordAmended: fold_calls.amended,
    ev.ApprovalDecided: fold_calls.wait_closed,
    ev.InputDecided: fold_calls.wait_closed,
    ev.ResultDecided: fold_calls.wait_closed,
    ev.ChannelClosed: lambda state, event: {"closed": (*state.closed, event.channel)},
    ev.TurnRequested: fold_turns.requested,
    ev.TurnStarted: fold_turns.started,
    ev.TurnAdvanced: fold_turns.advanced,
    ev.ResultSubmitted: fold_turns.submitted,
    ev.TurnClosed: fold_turns.closed,
    ev.StopRequested: _stop_requested,
    ev.CancelRequested: _stop_requested,
    ev.RunCompleted: _ended,
    ev.RunFailed: _ended,
    ev.BudgetExceeded: _ended,
    ev.RunCancelled: _ended,
}
