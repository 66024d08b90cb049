"""A session's conversation, joined from its runs."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import NamedTuple

from .._core.errors import DamagedLog, NotFound
from .._core.messages import Message
from .._core.session import NO_SESSION, Session, session_log
from .._core.state import State, Turn, existing
from .ledger import Ledger


class History(NamedTuple):
    messages: Sequence[Message] = ()
    #: The last turn of a remote loop among these, and how many messages came after its answer.
    turn: Turn | None = None
    since_turn: int = 0


NO_HISTORY = History()


async def history_of(ledger: Ledger, session_id: str, before: State | None = None) -> History:
    """The session's messages, up to the run `before`."""
    [found] = await ledger.load([session_log(session_id)])
    session: Session = found or NO_SESSION
    states: list[State | None]
    if before is None:
        states = await ledger.load(list(session.runs) or [session_id])
    else:
        name = before.run_id
        states = await ledger.load([*itertools.takewhile(lambda one: one != name, session.runs), name])
        # Read with the earlier runs, it shows that they had not been deleted by then.
        existing(name, states.pop(), before.identity)
        if name not in session.runs:
            raise DamagedLog(f"run {name} is missing from the log of its session {session_id}")
    runs = [state for state in states if state is not None and state.session_id == session_id]
    if found is None and not runs:
        raise NotFound(f"there is no session {session_id!r}")
    if before is not None:
        # Only a fork of a run that still queues can meet an earlier run that has not ended.
        runs = [state for state in runs if state.end is not None]
    messages, turn, synced = list(session.seed), None, 0
    for state in runs:
        if state.turn is not None:
            turn, synced = state.turn, len(messages) + (state.turn.synced or 0)
        messages += state.messages
    return History(messages, turn, len(messages) - synced)


async def history_before(ledger: Ledger, state: State) -> History:
    return await history_of(ledger, state.session_id, state) if state.member else NO_HISTORY
