"""A snapshot: what a long run's events fold to as its latest step begins, without all that grows with the run.

Deciding a record, or cancelling, needs only the latest step and a few counts. So the first event, a snapshot and
the events after it give a *brief* state that serves for those, at a cost that does not depend on the run's length.
Whatever needs the conversation folds every event. A snapshot is only a cache: one that cannot be used is ignored.
"""

from __future__ import annotations

import attrs

from ..data.events import Allowance, Channel, TurnRequested
from ..data.frozen import changed
from ..data.messages import Usage
from ..fold.state import NOTHING_PROMISED, BackgroundCall, State, Turn

#: A run with fewer events is read whole in one go, and gets no snapshot.
SNAPSHOT_FROM = 32


@attrs.frozen(slots=False, kw_only=True)
class Snapshot:
    identity: int
    next_seq: int
    updated_at: int
    origins: tuple[str, ...]
    closed: tuple[Channel, ...]
    member: bool
    queued: bool
    steps: int
    usage: Usage
    cost_usd: float | None
    charged_usd: float | None
    unpriced_attempts: int
    steps_below: int
    calls_below: int
    worked_ms: int
    finish_rejections: int
    calls_made: int
    hosted_calls: int
    granted: bool
    recoveries: int
    #: None unless a provider runs the loop.
    is_turn_open: bool | None
    background: dict[str, BackgroundCall] = attrs.Factory(dict)
    lent: Allowance = NOTHING_PROMISED
    compacted_at: int = 0

    @classmethod
    def of(cls, state: State) -> Snapshot | None:
        """`state` is the run just before a model's reply. None if it is short, or holds messages yet to be read."""
        if state.next_seq < SNAPSHOT_FROM or state.inbox:
            return None
        kept = {name: getattr(state, name) for name in _KEPT}
        return cls(is_turn_open=None if state.turn is None else state.turn.open, **kept)

    def brief(self, first: State) -> State:
        """`first` is the fold of the run's first event."""
        turn = None if self.is_turn_open is None else Turn(request=_SOME_TURN, open=self.is_turn_open)
        return changed(first, is_brief=True, turn=turn, **{name: getattr(self, name) for name in _KEPT})


_KEPT = tuple(attrs.fields_dict(Snapshot).keys() - {"is_turn_open"})
_SOME_TURN = TurnRequested(key="", model="")
