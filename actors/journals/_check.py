"""Verifying a journal.

The events are the truth, and everything else is made from them. So each session's logs are folded (`_session_logs`),
and the indexes, snapshots and audit are then compared with what those folds give. A worker may commit between the two
reads, so a mismatch is reported only if its log has not moved. Last, the feed shows any log that no index leads to.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator, Sequence

from .._core.data.errors import DamagedLog, JournalError
from .._core.data.events import Event
from .._core.data.limits import MAX_FILTER_KEYS
from .._core.data.log_names import (
    RESERVED,
    is_cursor_log,
    is_kept_log,
    is_run_log,
    is_session_log,
    is_stop_log,
    session_log,
)
from .._core.fold.run import apply
from .._core.fold.state import State
from .._core.format.codec import decode_snapshot, decode_wait
from .._core.format.rows import Append, Commit, Filter, Outcome, RunRow, WaitRow, run_row, wait_row
from .._core.format.snapshot import SNAPSHOT_FROM, Snapshot
from .._core.format.stored_wait import StoredWait
from .._define.journal import Connection
from ._check_audit import audit_problems, is_listed
from ._session_logs import SessionLogs
from ._sql import chunks
from ._traversal import (
    PAGE,
    JournalName,
    OnProgress,
    Problem,
    Report,
    ReportBuilder,
    connect,
    each_session,
    read_session,
)


async def check(journal: JournalName, *, progress: OnProgress | None = None) -> Report:
    """Verify the numbering and fold of every log, the promises, sessions, sub-agents, snapshots, indexes and the audit.

    Cancelling it leaves nothing behind.
    It changes nothing, holds one session in memory at a time, and may run beside workers: the index
    entries of a run that moves while it is read are passed over. Damage is reported, never raised.
    """
    findings = ReportBuilder()
    async with connect(journal) as connection:
        await each_session(connection, functools.partial(_check_session, connection, findings), progress)
        await _find_unindexed(connection, findings)
    return findings.report()


async def _check_session(connection: Connection, findings: ReportBuilder, session_id: str) -> None:
    try:
        logs, runs = await read_session(connection, session_id)
        session = SessionLogs.of_rows(session_id, logs)
        session.check_promises()
        mismatches = await _index_problems(connection, session, runs)
        mismatches += await audit_problems(connection, session, logs)
        session.problems += [
            mismatch for mismatch in mismatches if await _is_unmoved(connection, session, mismatch.run_id)
        ]
    except JournalError as error:
        findings.add_problems([Problem(session_log(session_id), f"it cannot be read: {error}")])
        return
    if runs or any(logs.values()):
        session.count(findings)
        findings.count(runs=len(runs) - len(session.states))
        findings.add_problems(session.problems)


async def _is_unmoved(connection: Connection, session: SessionLogs, log: str) -> bool:
    """Whether the log has neither grown nor been deleted since it was read."""
    length = len(session.events[log])
    return len((await connection.read({log: max(length - 1, 0)}))[log]) == min(length, 1)


async def _index_problems(
    connection: Connection, session: SessionLogs, runs: dict[str, RunRow]
) -> list[Problem]:
    waits, positions, after = dict[str, list[WaitRow]](), dict[str, int](), 0
    while page := await connection.waiting(Filter(session_id=session.session_id), None, after, PAGE):
        after = page[-1][0]
        for position, row in page:
            positions[row.id] = position
            waits.setdefault(row.run_id, []).append(row)
    found = [Problem(log, "events are missing from its end") for log in await _cut_short(connection, session)]
    for run_id, state in session.states.items():
        found += [Problem(run_id, said) for said in _differences(state, runs[run_id], waits.get(run_id, []))]
        if not await _is_found_by(connection, run_id, list(state.metadata.items())):
            found.append(Problem(run_id, "it cannot be found by its metadata"))
        for wait in state.open_waits():
            if wait.id in positions and not await _is_searchable(
                connection, wait_row(state, wait), positions[wait.id]
            ):
                found.append(Problem(run_id, f"a search does not find {wait.id}"))
        events = session.events[run_id]
        if len(events) >= SNAPSHOT_FROM and not _fits(await connection.snapshot(run_id), events):
            found.append(Problem(run_id, "its snapshot differs from its events"))
    return found


async def _is_searchable(connection: Connection, row: WaitRow, position: int) -> bool:
    where = Filter(run_ids=[row.run_id], tools=[row.tool], words=[row.text])
    return [at for at, _ in await connection.waiting(where, None, position - 1, 1)] == [position]


def _fits(stored: bytes | None, events: Sequence[Event]) -> bool:
    if stored is None:
        return True
    if (snapshot := decode_snapshot(stored)) is None:
        return False
    return snapshot == Snapshot.of(
        functools.reduce(apply, events[1 : snapshot.next_seq], apply(None, events[0]))
    )


async def _is_found_by(connection: Connection, run_id: str, pairs: list[tuple[str, object]]) -> bool:
    """A run may have more keys than one filter takes."""
    for some in chunks(pairs, MAX_FILTER_KEYS):
        where = Filter(run_ids=[run_id], metadata=dict(some))
        if not await connection.runs(where, 0, 1):
            return False
    return True


async def _cut_short(connection: Connection, session: SessionLogs) -> list[str]:
    """An append of no events stores nothing, and tells whether the journal expects the number that comes next."""
    logs = [
        log
        for log, events in session.events.items()
        if events and (session.states[log].end is None if is_run_log(log) else not is_stop_log(log))
    ]
    if logs:
        with contextlib.suppress(JournalError):  # as for a file that is read-only
            checks = [
                Append(log, len(session.events[log]), identity=session.fold_of(log).identity) for log in logs
            ]
            outcomes = await connection.append([Commit(0, [check]) for check in checks])
            return [log for log, outcome in zip(logs, outcomes, strict=True) if outcome is Outcome.CONFLICT]
    return []


def _differences(state: State, entry: RunRow, waits: list[WaitRow]) -> Iterator[str]:
    for field, stored, folded in zip(RunRow._fields, entry, run_row(state), strict=True):
        if stored != folded:
            yield f"the index has {stored!s:.80} as its {field}, and its events give {folded!s:.80}"
    for record_id in sorted({wait.id for wait in state.open_waits()} - {row.id for row in waits}):
        yield f"{record_id} waits, and is missing from the index"
    for row in waits:
        if (wait := state.open_wait(row.id)) is None:
            yield f"the index has {row.id}, which does not wait"
            continue
        with contextlib.suppress(DamagedLog):
            place = (row.kind, row.seq, row.expires_at)
            is_same = decode_wait(row.id, row.data) == StoredWait.of(wait)
            if is_same and place == (wait.kind, wait.seq, wait.expires_at):
                continue
        yield f"the index entry of {row.id} differs from its events"


async def _find_unindexed(connection: Connection, findings: ReportBuilder) -> None:
    """A log that no index leads to shows only in the feed."""
    after, end = 0, await connection.position()
    while after < end and (page := await connection.feed(after, PAGE)):
        after = page[-1].position
        begun = [row.log for row in page if row.seq == 0]
        indexed = {run.run_id for _, run in await connection.runs(Filter(run_ids=begun), 0, PAGE)}
        for log in begun:
            # An order that has outlived its run is harmless, and the next runtime deletes it.
            if log in indexed or is_stop_log(log) or is_cursor_log(log):
                continue
            if is_session_log(log) and await connection.runs(
                Filter(session_id=log.removeprefix(RESERVED)), 0, 1
            ):
                continue
            if is_kept_log(log):
                first = (await connection.read({log: 0}, 1))[log]
                if first and not await is_listed(connection, first[0]):
                    findings.add_problems([Problem(log, "no entry of the audit leads to it")])
                continue
            # It may have been pruned just now. And a host may give a session grants before it has any run.
            if any(row.kind not in ("granted", "revoked") for row in (await connection.read({log: 0}))[log]):
                findings.add_problems([Problem(log, "no entry of the index of runs leads to it")])
