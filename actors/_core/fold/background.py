"""The part of the fold that follows a run's background calls, and the outcomes that come to it."""

from __future__ import annotations

import attrs

from ..data import events as ev
from ..data.frozen import changed
from ..data.messages import Message
from .calls import open_call
from .spending import added
from .state import BackgroundCall, State


def detached(state: State, event: ev.ToolDetached) -> State:
    call = BackgroundCall(tool=open_call(state, event.call_id, event).name, **attrs.asdict(event.share))
    return changed(
        state,
        background={**state.background, event.child_id: call},
        children=state.children.plus(event.child_id),
        lent=added(state.lent, call),
    )


def outcome_arrived(state: State, event: ev.OutcomeArrived) -> State:
    """Unlike a person's message, it lifts no denial."""
    background, denials, lent = dict(state.background), state.denials, state.lent
    if (call := background.pop(event.result.run_id, None)) is not None and event.spent is not None:
        lent = added(added(lent, call, -1), event.spent)
    for key, reason in (event.denials or {}).items():
        denials = denials.plus(key, reason)
    inbox = (*state.inbox, Message("user", [event.result]))
    return changed(state, background=background, denials=denials, lent=lent, inbox=inbox)
