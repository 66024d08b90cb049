"""Adding the sessions of an export to a journal, in one commit.

An export holds only events, and may have been edited or cut short. So they are folded and verified as `check` would,
and the index rows are then made from them by the code that makes those of any commit. Each append expects an empty
log, so an id that the journal already has makes the whole commit fail.
"""

from __future__ import annotations

import itertools
import secrets
from collections.abc import Iterable
from typing import Any, BinaryIO

import trio

from .._core.data.errors import InvalidArguments
from .._core.data.events import Event, RunStarted
from .._core.data.log_names import (
    is_kept_log,
    is_run_log,
    is_stop_log,
    kept_log,
    session_log,
    subject_of,
    with_ancestors,
)
from .._core.decide.change import Draft
from .._core.fold.kept_log import DecisionKept
from .._core.format.audit_rows import AuditFilter, AuditRow, audit_tags
from .._core.format.codec import decode_facts
from .._core.format.rows import Append, Commit, Filter, Outcome, append_of, stored_form
from .._define.journal import Connection
from . import _lines
from ._session_logs import SessionLogs
from ._sql import chunks
from ._traversal import PAGE, JournalName, OnProgress, Report, ReportBuilder, connect, each_decision

_MAX_BYTES = 256 * 1024 * 1024
_TICK_LINES = 500


async def import_sessions(
    journal: JournalName, file: BinaryIO, *, max_bytes: int = _MAX_BYTES, progress: OnProgress | None = None
) -> Report:
    """Add what `export_sessions` wrote, whole or not at all, also if this is cancelled.

    The file is held in memory, and checked in full before the journal is opened or made. A fault in it,
    or an id that the journal has, raises `InvalidArguments`. Nothing is run here, but the journal's workers
    continue the unfinished runs of their agents, and imported approvals and grants count.
    """
    findings, lines = ReportBuilder(), itertools.count()

    def tick(done: int, total: int) -> None:
        if next(lines) % _TICK_LINES == 0 or done == total:
            trio.from_thread.check_cancelled()
            if progress is not None:
                trio.from_thread.run_sync(progress, done, total)

    appends = await trio.to_thread.run_sync(
        lambda: _appends(_lines.read_events(file, max_bytes, tick), findings), abandon_on_cancel=True
    )
    async with connect(journal, create=True) as connection:
        appends = await _without_what_is_back(connection, appends) + await _replaced_by(connection, appends)
        if (
            appends
            and (await connection.append([Commit(secrets.randbits(46), appends)]))[0] is not Outcome.COMMITTED
        ):
            obstacle = await _obstacle(connection, [append for append in appends if not append.delete])
            raise InvalidArguments(f"the journal {obstacle}: import into another, or export other sessions")
    return findings.report()


def _appends(events: Iterable[Event], findings: ReportBuilder) -> list[Append]:
    sessions, appends = _by_session(events), dict[str, Append]()
    for session_id, logs in sessions.items():
        trio.from_thread.check_cancelled()
        session = _verified(session_id, logs)
        session.count(findings)
        appends |= {log: _append(log, session) for log in logs}
        for state in session.states.values():
            if state.end is None:
                # Its records must not have the ids of a deleted run's, for which a decision may still come.
                appends[with_ancestors(state.run_id)[-1]].reuses = state.reuse
    # A run that names no session is its own, so a session's name must be free as a run's id too.
    for session_id in {append.run.session_id for append in appends.values() if append.run is not None}:
        for log in (session_id, session_log(session_id)):
            appends.setdefault(log, Append(log, 0))
    return sorted(appends.values(), key=lambda append: 0 if append.run is None else append.run.created_at)


def _by_session(events: Iterable[Event]) -> dict[str, dict[str, list[Event]]]:
    logs: dict[str, list[Event]] = {}
    for event in events:
        logs.setdefault(event.run_id, []).append(event)
    sessions: dict[str, dict[str, list[Event]]] = {}
    for own in logs.values():
        own.sort(key=lambda event: event.seq)
    for log, own in logs.items():
        name = subject_of(log)
        first = logs.get(name, own)[0] if is_stop_log(log) else own[0]
        named = first.session_id if isinstance(first, RunStarted) else None
        sessions.setdefault(named or name, {})[log] = own
    return sessions


def _verified(session_id: str, logs: dict[str, list[Event]]) -> SessionLogs:
    session = SessionLogs(session_id)
    for log, events in logs.items():
        session.add(log, events)
    session.cross_check()
    session.check_promises()
    if session.problems:
        first = session.problems[0]
        raise InvalidArguments(
            f"the export is damaged at {_named(first.run_id)} ({first.message}): export it again"
        )
    if session.is_empty or (not session.states and len(logs) > 1):
        raise InvalidArguments(f"the export has no run of the session {session_id}: export it again")
    return session


def _append(log: str, session: SessionLogs) -> Append:
    unused: Any = None  # nothing more is decided on this draft
    draft: Draft[Any] = Draft(unused, log, None, session.fold_of(log), unused)
    draft.events += session.events[log]
    draft.before_reply = session.before_reply.get(log)
    return append_of(draft, list(map(stored_form, draft.events[: session.copied(log)])))


def _named(log: str) -> str:
    if is_kept_log(log):
        return f"the kept audit of the session {subject_of(log)}"
    return f"the {'run' if is_run_log(log) or is_stop_log(log) else 'session'} {subject_of(log)}"


async def _replaced_by(connection: Connection, appends: list[Append]) -> list[Append]:
    """A session that comes back after a deletion with `keep_audit` takes the place of what was kept of it."""
    coming: dict[str, list[AuditRow]] = {}
    for append in appends:
        if append.run is not None and append.decided:
            coming.setdefault(kept_log(append.run.session_id), []).extend(append.decided)
    logs, deletions = list(coming.keys() - {append.log for append in appends}), []
    for page in chunks(logs, PAGE):
        for log, rows in (await connection.read(dict.fromkeys(page, 0))).items():
            events = (row.event() for row in rows)
            kept = {(one.facts.record_id, one.facts.at) for one in events if isinstance(one, DecisionKept)}
            if kept and _is_replaced(log, kept, coming[log], "export"):
                deletions.append(Append(log, len(rows), delete=True, identity=rows[0].identity))
    return deletions


async def _without_what_is_back(connection: Connection, appends: list[Append]) -> list[Append]:
    """The same holds in the other order, where the journal has the session and the export what was kept of it."""
    kept = {append.log: append.decided for append in appends if is_kept_log(append.log)}
    run_ids = list({decode_facts(row.log, row.data).run_id for rows in kept.values() for row in rows})
    sessions, replaced = set[str](), set[str]()
    for page in chunks(run_ids, PAGE):
        found = await connection.runs(Filter(run_ids=page), 0, PAGE)
        sessions.update(run.session_id for _, run in found)
    for log in kept.keys() & map(kept_log, sessions):
        back = await _unerased_decisions(connection, subject_of(log))
        if _is_replaced(log, set(map(_key, kept[log])), back, "journal"):
            replaced.add(log)
    return [append for append in appends if append.log not in replaced]


async def _unerased_decisions(connection: Connection, session_id: str) -> list[AuditRow]:
    rows = []

    async def note(_: int, row: AuditRow) -> None:
        if not is_kept_log(row.log):
            rows.append(row)

    await each_decision(connection, AuditFilter(tags=audit_tags(session=session_id)), note)
    return rows


def _key(row: AuditRow) -> tuple[str, int]:
    return decode_facts(row.log, row.data).record_id, row.at


def _is_replaced(log: str, kept: set[tuple[str, int]], rows: list[AuditRow], whose: str) -> bool:
    """Whether `rows` have all of a kept log's decisions. With only some, the audit would have those twice."""
    back = set(map(_key, rows))
    if kept & back and kept - back:
        raise InvalidArguments(
            f"{_named(log)} has some of the {whose}'s decisions, and others: import into another journal"
        )
    return bool(kept & back)


async def _obstacle(connection: Connection, appends: list[Append]) -> str:
    for page in chunks([append.log for append in appends], PAGE):
        for log, rows in (await connection.read(dict.fromkeys(page, 0))).items():
            if rows:
                return f"already has {_named(log)}"
    for append in appends:
        if append.reuses is not None and append.reuses < await connection.reuses(append.log):
            return f"has deleted a run {append.log}, whose late decisions would reach the export's unfinished one"
    return "already has one of the export's ids"
