"""Deleting a session, and writing off a run that cannot be read. Both go by the indexes, so damage stops neither."""

from __future__ import annotations

from ..._core.data.errors import DamagedLog, NotFound, SessionBusy
from ..._core.data.lifecycle import Status
from ..._core.data.log_names import kept_log, session_log
from ..._core.fold.kept_log import NOTHING_KEPT, KeptLog
from ..._core.fold.need import NOTHING
from ..._core.fold.session import NO_SESSION, Session
from ..._core.fold.state import State
from ..._core.format.audit_rows import AuditFilter, audit_tags
from ..._core.format.keeping import Keeping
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


async def delete_session(store: Store, session_id: str, *, keep_audit: bool) -> None:
    """The commit names the session's log and each run as it was read, so a run that joins meanwhile is not lost."""
    pinned, tries = store.pin(session_log(session_id)), 1
    try:
        while not await _try_to_delete(store, session_id, keep_audit=keep_audit, is_suspicious=tries > 2):
            tries += 1
    finally:
        store.unpin(pinned)
    await store.connection.scrub()


async def _try_to_delete(store: Store, session_id: str, *, keep_audit: bool, is_suspicious: bool) -> bool:
    logs = session_log(session_id), kept_log(session_id)
    session, kept = await store.load(logs, or_damage=True)
    runs = await indexed(store, Filter(session_id=session_id))
    if session is None and not runs and (kept is None or keep_audit):
        raise NotFound(f"there is no session {session_id!r}")
    appends = await _deletions(store, runs)
    # A run that was still at work may have started a sub-agent since the index was read.
    if len(await indexed(store, Filter(session_id=session_id))) != len(runs):
        return False
    appends.append(_deletion(logs[0], session or NO_SESSION))
    kept = kept or NOTHING_KEPT
    appends.append(await _keeping(store, session_id, kept) if keep_audit else _deletion(logs[1], kept))
    if await store.commit(appends):
        return True
    for log in logs if is_suspicious else ():
        await store.is_cut_short(log)
    return False


def _deletion(log: str, fold: Session | KeptLog | DamagedLog) -> Append:
    if isinstance(fold, DamagedLog):
        return Append(log, ANY_LENGTH, delete=True, identity=fold.identity or 0)
    return deletion(log, fold)


async def _keeping(store: Store, session_id: str, kept: KeptLog | DamagedLog) -> Append:
    """Its runs have ended, so their entries in the audit can no longer change."""
    if isinstance(kept, DamagedLog):
        raise kept
    keeping = Keeping(session_id, kept, store.now(), store.new_change().id)
    where, after = AuditFilter(tags=audit_tags(session=session_id)), None
    while page := await store.connection.audit(where, after, PAGE_ROWS, PAGE_BYTES):
        after = page[-1][1].at, page[-1][0]
        await store.pace.map(keeping.keep, [row for _, row in page if row.log != keeping.append.log])
    return keeping.append


async def _deletions(store: Store, runs: list[RunRow]) -> list[Append]:
    appends = []
    for start in range(0, len(runs), LOGS_AT_ONCE):
        group = runs[start : start + LOGS_AT_ONCE]
        states = await store.load([run.run_id for run in group], whole=False, or_damage=True)
        for run, state in zip(group, states, strict=True):
            if state is None or isinstance(state, DamagedLog) or await _is_past_saving(store, run, state):
                reuse = state.reuse if isinstance(state, State) else 0
                retire = max(reuse, await store.reuses(run.run_id)) + 1 if run.parent_id is None else 0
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
