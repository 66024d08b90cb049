"""What a run needs from a worker, as far as its state alone can tell.

The journal's index stores the answer, so that a worker finds the runs to claim without reading any.
"""

from __future__ import annotations

import enum

from ..data.limits import SOLO_TAKEOVERS
from .stages import DELEGATED, DONE, READY, RUNNING
from .state import Call, State


class Need(enum.IntEnum):
    """What a run needs from a worker. The numbers are stored."""

    #: It waits, or has ended.
    NOTHING = 0
    WORK = 1
    #: It may be what kills workers, so it gets one to itself.
    SOLITUDE = 2
    #: Its stop is recorded, and only has to be seen through. That never queues for a slot.
    FINISH = 3


NOTHING, WORK, SOLITUDE, FINISH = Need.NOTHING, Need.WORK, Need.SOLITUDE, Need.FINISH


def wants_reply(state: State) -> bool:
    """Whether the next thing to happen is a model call."""
    return not state.unanswered and state.live and not state.queued


def outbox(state: State) -> list[Call]:
    """The results that a remote loop has yet to be sent."""
    if not state.turn_open or not state.live:
        return []
    return [call for call in state.calls.values() if call.stage is DONE and not call.submitted]


def in_flight(state: State) -> bool:
    """Whether a stopping run may still have a model call, a provider's turn or a tool body running."""
    if state.end is not None:
        return False
    if state.unanswered:
        return bool(state.at_stage(RUNNING))
    return state.stopped_mid_model or state.turn_open


def turn_to_close(state: State) -> bool:
    """Whether a stopping run has a turn open at its provider, and no sub-agent left to wait for."""
    return not state.live and state.turn_open and in_flight(state) and not state.at_stage(DELEGATED)


def need(state: State) -> Need:
    if not state.live:
        return FINISH if in_flight(state) else NOTHING
    if state.queued:
        return NOTHING
    if state.unanswered and not (state.at_stage(READY) or state.at_stage(RUNNING) or outbox(state)):
        return NOTHING
    return SOLITUDE if state.takeovers >= SOLO_TAKEOVERS else WORK


def only_waits(state: State) -> bool:
    """Whether the run itself has nothing left to do but wait. Its children may have."""
    if need(state) is NOTHING:
        return True
    if not state.live or not state.unanswered or outbox(state) or state.at_stage(READY):
        return False
    return all(state.waits_of(call.call_id) for call in state.at_stage(RUNNING))


def next_deadline(state: State) -> int | None:
    return min(
        (wait.expires_at for wait in state.waits.values() if wait.expires_at is not None), default=None
    )
