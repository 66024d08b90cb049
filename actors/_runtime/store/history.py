"""Reading a session's conversation."""

from __future__ import annotations

import itertools

from ..._core.data.errors import DamagedLog, NotFound
from ..._core.data.log_names import session_log
from ..._core.fold.history import NO_HISTORY, History, joined
from ..._core.fold.session import NO_SESSION
from ..._core.fold.state import State, existing
from .store import Store


async def history_of(store: Store, session_id: str) -> History:
    [session] = await store.load([session_log(session_id)])
    states = await store.load(list(session.runs if session else ()) or [session_id])
    runs = [state for state in states if state is not None and state.session_id == session_id]
    if session is None and not runs:
        raise NotFound(f"there is no session {session_id!r}")
    return joined(session or NO_SESSION, runs)


async def history_before(store: Store, state: State) -> History:
    """What the session held before this run."""
    if not state.member:
        return NO_HISTORY
    session, name = (await store.load([session_log(state.session_id)]))[0] or NO_SESSION, state.run_id
    *earlier, own = await store.load([*itertools.takewhile(lambda one: one != name, session.runs), name])
    # Read with the earlier runs, it shows that they had not been deleted by then.
    existing(name, own, state.identity)
    if name not in session.runs:
        raise DamagedLog(f"run {name} is missing from the log of its session {state.session_id}")
    # Only a fork of a run that still queues can meet an earlier run that has not ended.
    return joined(session, (one for one in earlier if one is not None and one.end is not None))
