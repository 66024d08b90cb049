"""What must hold of a trial's background calls once all of its runs have ended.

Each outcome is either in the conversation, once, or held for a next prompt, which a trial never gives.
"""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from ..._core.data import events as ev
from ..._core.data.messages import BackgroundResult, Message
from ..._core.data.promises import CANCEL, ONE_RESULT
from ..._core.fold.run import fold
from ..._core.fold.session import NO_SESSION, Session, apply_to_session
from ..._core.fold.state import State


def broken_outcomes(histories: Mapping[str, Sequence[ev.Event]], log: Sequence[ev.Event]) -> Iterator[str]:
    """`histories` are those of the session's runs, in the order they were made, and `log` is the session's own."""
    calls = [one.child_id for run in histories.values() for one in run if isinstance(one, ev.ToolDetached)]
    if not calls:
        return
    session: Session = NO_SESSION
    for event in log:
        session = apply_to_session(session, event)
    states = [state for state in map(fold, histories.values()) if state is not None]
    turns = [state for state in states if state.parent is None]
    stopped = {state.run_id for state in states if _was_stopped(state)}
    came = Counter(call for turn in turns for call in _outcomes_in(turn.messages))
    for made, left in session.held:
        is_due = left.may_start_run and session.chain < made.longest_chain
        if not is_due or turns[-1].run_id in stopped:
            came[made.member] += 1
    for call in calls:
        if came[call] != 1:
            said = f"came {came[call]} times" if came[call] else "was lost"
            yield f"{ONE_RESULT}: the outcome of {call} {said}"
    for before, turn in itertools.pairwise(turns):
        causes = set(_outcomes_in(turn.messages[:1]))
        if causes and (before.run_id in stopped or causes <= stopped):
            yield f"{CANCEL}: the outcome of {', '.join(sorted(causes))} started a run after a cancel"


def _was_stopped(state: State) -> bool:
    return state.stop is not None and state.stop.ends_background


def _outcomes_in(messages: Sequence[Message]) -> Iterator[str]:
    return (part.run_id for one in messages for part in one.content if isinstance(part, BackgroundResult))
