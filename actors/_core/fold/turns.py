"""The part of the fold that follows a turn of a provider's own loop. The outbox is a view of it."""

from __future__ import annotations

from ..data import events as ev
from ..data.errors import DamagedLog
from ..data.frozen import changed
from .spending import spent
from .stages import DONE
from .state import State, Turn
from .step import NO_CALLS


def _open_turn(state: State, event: ev.Event) -> Turn:
    if state.turn is None or not state.turn.open:
        raise DamagedLog(f"run {state.run_id}: event {event.seq} belongs to no open turn")
    return state.turn


def requested(state: State, event: ev.TurnRequested) -> State:
    # Earlier results travel in the new turn's history, so none is left in the outbox.
    return changed(state, turn=Turn(request=event), calls=state.calls if state.unanswered else NO_CALLS)


def billed(turn: Turn, event: ev.ModelCalled) -> Turn:
    return changed(turn, billed=turn.billed + event.usage) if turn.open else turn


def started(state: State, event: ev.TurnStarted) -> State:
    return changed(state, turn=changed(_open_turn(state, event), ref=event.turn))


def advanced(state: State, event: ev.TurnAdvanced) -> State:
    turn, calls = _open_turn(state, event), state.calls
    marks = turn.marks
    for mark in event.marks:
        marks = marks.plus(mark)
    for call, question in zip(state.calls.in_order(), event.questions, strict=False):
        if question is not None:
            calls = calls.put(changed(call, question=question))
    hosted = state.hosted_calls + len(set(event.hosted_calls))
    return changed(state, turn=changed(turn, marks=marks), calls=calls, hosted_calls=hosted)


def submitted(state: State, event: ev.ResultSubmitted) -> State:
    call = state.calls.get(event.call_id)
    if call is None or call.stage is not DONE:
        raise DamagedLog(f"run {state.run_id}: event {event.seq} submits a result that does not exist")
    return changed(state, calls=state.calls.put(changed(call, submitted=True)))


def closed(state: State, event: ev.TurnClosed) -> State:
    synced = len(state.messages) if event.answered else None
    turn = changed(_open_turn(state, event), open=False, synced=synced)
    return changed(spent(state, event, event.cost_usd, state.unpriced_attempts), turn=turn)
