"""Reading a run's events, and a session's conversation."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence

from ..._core.data.errors import DamagedLog, NotFound
from ..._core.data.events import Event
from ..._core.data.log_names import session_log
from ..._core.fold.history import NO_HISTORY, History, joined
from ..._core.fold.session import NO_SESSION
from ..._core.fold.state import State, existing
from ..._core.format.rows import EventRow
from .pace import PAGE_BYTES, PAGE_ROWS
from .reading import is_full
from .store import Store


async def page_from(store: Store, run_id: str, start: int) -> Sequence[EventRow]:
    """A page of a run's events, with the one before it. That shows whether the run is still there, and has ended."""
    rows = (await store.connection.read({run_id: max(start - 1, 0)}, PAGE_ROWS, PAGE_BYTES))[run_id]
    if start and len(rows) == 1 and is_full(rows, PAGE_ROWS):
        return [*rows, *(await store.connection.read({run_id: start}, PAGE_ROWS, PAGE_BYTES))[run_id]]
    return rows


async def each_event(store: Store, run_id: str, identity: int, take: Callable[[Event], object]) -> int:
    """Give `take` a run's events until it returns something true. Gives how many it got."""
    store.check_open()
    count = 0
    while True:
        rows, start = await page_from(store, run_id, count), count
        if not rows or rows[-1].identity != identity:
            raise NotFound(f"there is no run {run_id!r}")
        for row in rows:
            if row.seq >= count:
                if store.pace.is_due(len(row.data)):
                    await store.pace.pause()
                count = row.seq + 1
                if take(row.event()):
                    return count
        if count == start or not is_full(rows, PAGE_ROWS):
            return count


async def history_of(store: Store, session_id: str) -> History:
    [session] = await store.load([session_log(session_id)])
    run_ids = list(session.runs if session else ()) or [session_id]
    states = await store.load(run_ids)
    runs = [state for state in states if state is not None and state.session_id == session_id]
    # A session is deleted whole, so one of its runs is missing only if that happened between the reads.
    if len(runs) < len(run_ids):
        [again] = await store.load([session_log(session_id)])
        if session is None or again is None or again.identity != session.identity:
            raise NotFound(f"there is no session {session_id!r}")
    return joined(session or NO_SESSION, runs)


async def history_before(store: Store, state: State) -> History:
    """What the session held before this run."""
    if not state.member:
        return NO_HISTORY
    session, name = (await store.load([session_log(state.session_id)]))[0] or NO_SESSION, state.run_id
    *earlier, own = await store.load([*itertools.takewhile(lambda one: one != name, session.runs), name])
    # Read after the earlier runs, it shows that they had not been deleted by then.
    existing(name, own, state.identity)
    if name not in session.runs:
        raise DamagedLog(f"run {name} is missing from the log of its session {state.session_id}")
    # Only a fork of a run that still queues can meet an earlier run that has not ended.
    return joined(session, (one for one in earlier if one is not None and one.end is not None))
