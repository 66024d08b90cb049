"""The part of the fold that follows a turn of a provider's own loop. The outbox is a view of it."""

from __future__ import annotations

from . import events as ev
from .errors import DamagedLog
from .fold_spending import Changes, spent
from .lifecycle import put
from .state import DONE, State, Turn
from .values import changed


def _open_turn(state: State, event: ev.Event) -> Turn:
    if state.turn is None or not state.turn.open:
        raise DamagedLog(f"run {state.run_id}: event {event.seq} belongs to no open turn")
    return state.turn


def requested(state: State, event: ev.TurnRequested) -> Changes:
    # Earlier results travel in the new turn's history, so none is left in the outbox.
    turn = Turn(request=event)
    return {"turn": turn, "calls": {} if not state.unanswered else state.calls}


def billed(turn: Turn, event: ev.ModelCalled) -> Turn:
    return changed(turn, billed=turn.billed + event.usage) if turn.open else turn


def started(state: State, event: ev.TurnStarted) -> Changes:
    return {"turn": changed(_open_turn(state, event), ref=event.turn)}


def advanced(state: State, event: ev.TurnAdvanced) -> Changes:
    turn, calls = _open_turn(state, event), state.calls
    marks = turn.marks
    for mark in event.marks:
        marks = marks.plus(mark)
    for call, question in zip(state.calls.values(), event.questions, strict=False):
        if question is not None:
            calls = put(calls, changed(call, question=question))
    hosted = state.hosted_calls + len(set(event.hosted_calls))
    return {"turn": changed(turn, marks=marks), "calls": calls, "hosted_calls": hosted}


def submitted(state: State, event: ev.ResultSubmitted) -> Changes:
    call = state.calls.get(event.call_id)
    if call is None or call.stage is not DONE:
        raise DamagedLog(f"run {state.run_id}: event {event.seq} submits a result that does not exist")
    return {"calls": put(state.calls, changed(call, submitted=True))}


def closed(state: State, event: ev.TurnClosed) -> Changes:
    synced = len(state.messages) if event.answered else None
    return {
        "turn": changed(_open_turn(state, event), open=False, synced=synced),
        **spent(state, event, event.cost_usd),
    }
