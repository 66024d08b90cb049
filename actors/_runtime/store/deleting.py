"""Deleting a session, and writing off a run that cannot be read. Both go by the indexes, so damage stops neither."""

from __future__ import annotations

from ..._core.data.errors import DamagedLog, NotFound, SessionBusy
from ..._core.data.lifecycle import Status
from ..._core.data.log_names import session_log
from ..._core.fold.need import NOTHING
from ..._core.fold.session import NO_SESSION
from ..._core.fold.state import State
from ..._core.format.rows import ANY_LENGTH, Append, Filter, RunRow, deletion
from .folds import LOGS_AT_ONCE
from .pace import PAGE_BYTES, PAGE_ROWS
from .store import Store


async def indexed(store: Store, where: Filter) -> list[RunRow]:
    runs, after = list[RunRow](), 0
    while True:
        page = await store.connection.runs(where, after, PAGE_ROWS)
        runs += [run for _, run in page]
        if len(page) < PAGE_ROWS:
            return runs
        after = page[-1][0]
        await store.pace.pause()


async def delete_session(store: Store, session_id: str) -> None:
    """The commit names the session's log and each run as it was read, so a run that joins meanwhile is not lost."""
    pinned, tries = store.pin(session_log(session_id)), 1
    try:
        while not await _try_to_delete(store, session_id, is_suspicious=tries > 2):
            tries += 1
    finally:
        store.unpin(pinned)


async def _try_to_delete(store: Store, session_id: str, *, is_suspicious: bool) -> bool:
    log = session_log(session_id)
    [session] = await store.load([log], or_damage=True)
    runs = await indexed(store, Filter(session_id=session_id))
    if session is None and not runs:
        raise NotFound(f"there is no session {session_id!r}")
    appends = await _deletions(store, runs)
    # A run that was still at work may have started a sub-agent since the index was read.
    if len(await indexed(store, Filter(session_id=session_id))) != len(runs):
        return False
    if isinstance(session, DamagedLog):
        appends.append(Append(log, ANY_LENGTH, delete=True, identity=session.identity or 0))
    else:
        appends.append(deletion(log, session or NO_SESSION))
    if await store.commit(appends):
        return True
    if is_suspicious:
        await store.is_cut_short(log)
    return False


async def _deletions(store: Store, runs: list[RunRow]) -> list[Append]:
    appends = []
    for start in range(0, len(runs), LOGS_AT_ONCE):
        group = runs[start : start + LOGS_AT_ONCE]
        states = await store.load([run.run_id for run in group], whole=False, or_damage=True)
        for run, state in zip(group, states, strict=True):
            if state is None or isinstance(state, DamagedLog) or await _is_past_saving(store, run, state):
                retire = run.parent_id is None
                appends.append(
                    Append(run.run_id, ANY_LENGTH, delete=True, retire=retire, identity=run.identity)
                )
            else:
                appends.append(deletion(run.run_id, state))
    return appends


async def _is_past_saving(store: Store, run: RunRow, state: State) -> bool:
    """Whether a run that seems not to have ended is damaged. Raises `SessionBusy` if it is sound."""
    if state.end is not None:
        return False
    is_written_off = Status(run.status).is_terminal and state.identity == run.identity
    [whole] = [state] if is_written_off else await store.load([run.run_id], or_damage=True)
    if is_written_off or isinstance(whole, DamagedLog) or await store.is_cut_short(run.run_id):
        return True
    raise SessionBusy(run.run_id)


async def write_off(store: Store, run: RunRow) -> None:
    """Show a damaged run as failed, with no wait and no lease. Its events stay as they are."""
    closed, after = list[str](), 0
    while page := await store.connection.waiting(
        Filter(run_ids=[run.run_id]), None, after, PAGE_ROWS, PAGE_BYTES
    ):
        closed += [wait.id for _, wait in page]
        after = page[-1][0]
    entry = run._replace(status=Status.FAILED, need=NOTHING, deadline=None, updated_at=store.now())
    await store.commit(
        [Append(run.run_id, ANY_LENGTH, run=entry, closed=closed, ended=True, identity=run.identity)]
    )
