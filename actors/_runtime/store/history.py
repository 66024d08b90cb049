"""Reading a run's events, and a session's conversation."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ..._core.data.errors import DamagedLog, NotFound
from ..._core.data.events import Event
from ..._core.data.log_names import session_log
from ..._core.data.messages import Message
from ..._core.fold.history import NO_HISTORY, History, extended, seeded, size_of, whole
from ..._core.fold.session import NO_SESSION, Session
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


async def messages_of(store: Store, session_id: str) -> Sequence[Message]:
    """A session's whole conversation."""
    [session] = await store.load([session_log(session_id)])
    run_ids = list(session.runs if session else ()) or [session_id]
    states = await store.load(run_ids)
    runs = [state for state in states if state is not None and state.session_id == session_id]
    # A session is deleted whole, so one of its runs is missing only if that happened between the reads.
    if len(runs) < len(run_ids):
        [again] = await store.load([session_log(session_id)])
        if session is None or again is None or again.identity != session.identity:
            raise NotFound(f"there is no session {session_id!r}")
    return whole(session or NO_SESSION, runs)


async def history_before(store: Store, state: State) -> History:
    """What a model is sent of the session's conversation before this run.

    It reads no run from before a compaction, nor one that was joined already while the session's fold was cached.
    """
    if not state.member:
        return NO_HISTORY
    cached = store.pin(session_log(state.session_id))
    try:
        if _is_just_begun(session := cached.state, state):
            return await _with_size(store, seeded(session), NO_HISTORY)
        session, place = await _place_in_session(store, state)
        epoch, history, count = cached.epoch, cached.history, cached.runs_joined
        if (
            history is None
            or count > place
            or cached.state is None
            or cached.state.identity != session.identity
        ):
            history, count = await _with_size(store, seeded(session), NO_HISTORY), 0
        start = max(count, session.compacted_from)
        runs = await _ended_runs(store, state, session, range(start, place))
        for one in runs:
            history = await _with_size(
                store, extended(history, one), NO_HISTORY if one.compacted_at else history
            )
        if cached.epoch == epoch and len(runs) == place - start:
            cached.history, cached.runs_joined = history, place
    finally:
        store.unpin(cached)
    calls = (*session.background.values(), *(made for made, _ in session.held))
    return history._replace(background={made.member: made.tool for made in calls})


def _is_just_begun(session: Session | None, state: State) -> bool:
    """Whether one commit made both, and the run has done nothing yet. Then no read can add to its history."""
    if session is None or not state.identity or state.steps:
        return False
    return session.identity == state.identity and session.place_of(state.run_id) == 0


async def _with_size(store: Store, history: History, before: History) -> History:
    """`history` begins with the messages of `before`, which have been measured."""
    size = before.size
    for message in history.messages[len(before.messages) :]:
        size += (own := size_of(message))
        if store.pace.is_due(own):
            await store.pace.pause()
    return history._replace(size=size)


async def runs_before(store: Store, state: State) -> tuple[Session, list[State]]:
    """A run's session, and every run that came before it there."""
    if not state.member:
        return NO_SESSION, []
    session, place = await _place_in_session(store, state)
    return session, await _ended_runs(store, state, session, range(place))


async def _place_in_session(store: Store, state: State) -> tuple[Session, int]:
    session = (await store.load([session_log(state.session_id)]))[0] or NO_SESSION
    if (place := session.place_of(state.run_id)) is None:
        await store.state(state.run_id, state.identity, whole=False)
        raise DamagedLog(f"run {state.run_id} is missing from the log of its session {state.session_id}")
    return session, place


async def _ended_runs(store: Store, state: State, session: Session, places: range) -> list[State]:
    *earlier, own = await store.load([*(session.runs[place] for place in places), state.run_id])
    # Read after the earlier runs, it shows that they had not been deleted by then.
    existing(state.run_id, own, state.identity)
    # Only a fork of a run that still queues can meet an earlier run that has not ended.
    return [one for one in earlier if one is not None and one.end is not None]
