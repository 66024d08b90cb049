"""What a run needs from a worker, as far as its state alone can tell.

The journal's index stores the answer, so that a worker finds the runs to claim without reading any.
"""

from __future__ import annotations

import enum

from ..data.limits import SOLO_TAKEOVERS
from .call import Call
from .stages import DELEGATED, HELD, READY, RUNNING, UNTAKEN
from .state import State
from .step import HAS_WAIT, UNSENT


class Need(enum.IntEnum):
    """What a run needs from a worker. The numbers are stored."""

    #: It waits, or has ended.
    NOTHING = 0
    WORK = 1
    #: It may be what kills workers, so it gets one to itself.
    SOLITUDE = 2
    #: Its stop is recorded, and only has to be seen through. That never queues for a slot.
    FINISH = 3
    #: It needs no worker, but a caller of `runtime.guard`.
    CALLER = 4


NOTHING, WORK, SOLITUDE, FINISH, CALLER = Need.NOTHING, Need.WORK, Need.SOLITUDE, Need.FINISH, Need.CALLER


def wants_reply(state: State) -> bool:
    """Whether the next thing to happen is a model call."""
    return not state.unanswered and state.live and not state.queued


def outbox(state: State) -> list[Call]:
    """The results that a remote loop has yet to be sent."""
    return list(state.calls.each(state.calls.having(UNSENT))) if has_outbox(state) else []


def has_outbox(state: State) -> bool:
    return state.turn_open and state.live and bool(state.calls.having(UNSENT))


def _has_call_to_move(state: State) -> bool:
    return bool(state.calls.having(READY) or (state.calls.having(HELD) and not state.is_holding))


def has_tool_at_work(state: State) -> bool:
    """Whether a body is running, and is not waiting for an answer."""
    return bool(state.calls.having(RUNNING) & ~state.calls.having(HAS_WAIT))


def in_flight(state: State) -> bool:
    """Whether a stopping run may still have a model call, a provider's turn or a tool body running."""
    if state.end is not None:
        return False
    if state.unanswered:
        return bool(state.calls.having(RUNNING))
    return state.stopped_mid_model or state.turn_open


def turn_to_close(state: State) -> bool:
    """Whether a stopping run has a turn open at its provider, and no sub-agent left to wait for."""
    return not state.live and state.turn_open and in_flight(state) and not state.calls.having(DELEGATED)


def need(state: State) -> Need:
    if not state.live:
        return FINISH if in_flight(state) else NOTHING
    if state.queued:
        return NOTHING
    if state.take_within is not None:
        # A worker that takes it over only records that its caller was cut off, so it needs none to itself.
        return CALLER if state.calls.having(UNTAKEN) else WORK if state.calls.having(RUNNING) else NOTHING
    if state.unanswered and not (
        state.calls.having(RUNNING) or _has_call_to_move(state) or has_outbox(state)
    ):
        return NOTHING
    return SOLITUDE if state.takeovers >= SOLO_TAKEOVERS else WORK


def only_waits(state: State) -> bool:
    """Whether the run itself has nothing left to do but wait. Its children may have."""
    if need(state) in (NOTHING, CALLER):
        return True
    if not state.live or not state.unanswered or has_outbox(state) or _has_call_to_move(state):
        return False
    return not has_tool_at_work(state)
