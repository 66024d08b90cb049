"""Adding the sessions of an export to a journal, in one commit."""

from __future__ import annotations

import itertools
import secrets
from collections.abc import Iterable
from typing import Any, BinaryIO

import trio

from .._core.data.errors import InvalidArguments
from .._core.data.events import Event, RunStarted
from .._core.data.log_names import is_session_log, session_log, subject_of
from .._core.decide.change import Draft
from .._core.format.rows import Append, Commit, Outcome, append_of
from .._define.journal import Connection
from . import _lines
from ._audit import Audit
from ._survey import PAGE, JournalName, Progress, Report, Tally, connect

_MAX_BYTES = 256 * 1024 * 1024
_TICK_LINES = 500


async def import_sessions(
    journal: JournalName, file: BinaryIO, *, max_bytes: int = _MAX_BYTES, progress: Progress | None = None
) -> Report:
    """Add what `export_sessions` wrote, whole or not at all, also if this is cancelled.

    The file is held in memory, and checked in full before the journal is opened or made. A fault in it,
    or an id that the journal has, raises `InvalidArguments`. Nothing is run here, but the journal's workers
    continue the unfinished runs of their agents, and imported approvals and grants count.
    """
    tally, lines = Tally(), itertools.count()

    def tick(done: int, total: int) -> None:
        if next(lines) % _TICK_LINES == 0 or done == total:
            trio.from_thread.check_cancelled()
            if progress is not None:
                trio.from_thread.run_sync(progress, done, total)

    appends = await trio.to_thread.run_sync(
        lambda: _appends(_lines.read_events(file, max_bytes, tick), tally), abandon_on_cancel=True
    )
    async with connect(journal, create=True) as connection:
        if (
            appends
            and (await connection.append([Commit(secrets.randbits(46), appends)]))[0] is not Outcome.COMMITTED
        ):
            taken = await _first_taken(connection, [append.log for append in appends])
            raise InvalidArguments(
                f"the journal already has {taken}: import into another, or export other sessions"
            )
    return tally.report()


def _appends(events: Iterable[Event], tally: Tally) -> list[Append]:
    sessions, appends = _by_session(events), dict[str, Append]()
    for session_id, logs in sessions.items():
        trio.from_thread.check_cancelled()
        audit = _audited(session_id, logs)
        audit.count(tally)
        appends |= {log: _append(log, audit) for log in logs}
    # A run that names no session is its own, so a session's name must be free as a run's id too.
    for session_id in sessions:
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
        first = own[0] if is_session_log(log) else logs.get(name, own)[0]
        named = first.session_id if isinstance(first, RunStarted) else None
        sessions.setdefault(named or name, {})[log] = own
    return sessions


def _audited(session_id: str, logs: dict[str, list[Event]]) -> Audit:
    audit = Audit(session_id)
    for log, events in logs.items():
        audit.add(log, events)
    audit.cross_check()
    audit.check_promises()
    if audit.problems:
        first = audit.problems[0]
        raise InvalidArguments(
            f"the export is damaged at {_named(first.run_id)} ({first.message}): export it again"
        )
    if not audit.states:
        raise InvalidArguments(f"the export has no run of the session {session_id}: export it again")
    return audit


def _append(log: str, audit: Audit) -> Append:
    unused: Any = None  # nothing more is decided on this draft
    draft: Draft[Any] = Draft(unused, log, None, audit.fold_of(log), unused)
    draft.events += audit.events[log]
    draft.before_reply = audit.before_reply.get(log)
    return append_of(draft)


def _named(log: str) -> str:
    return f"the {'session' if is_session_log(log) else 'run'} {subject_of(log)}"


async def _first_taken(connection: Connection, logs: list[str]) -> str:
    for start in range(0, len(logs), PAGE):
        for log, rows in (await connection.read(dict.fromkeys(logs[start : start + PAGE], 0))).items():
            if rows:
                return _named(log)
    return "one of the export's ids"
