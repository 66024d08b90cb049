"""Deleting the sessions that ended long ago.

Workers may be running, and a session may gain a run at any moment. So a session is deleted by one commit, which names
each of its logs at the length that was read. If anything has been appended since, the commit fails and it stays.
"""

from __future__ import annotations

import secrets
from collections.abc import Callable

from .._core.data.lifecycle import LIVE
from .._core.data.limits import check_number
from .._core.data.log_names import kept_log
from .._core.format.keeping import Keeping
from .._core.format.rows import Commit, Outcome, deletion
from .._define.journal import Connection
from ._session_logs import SessionLogs
from ._traversal import (
    PAGE,
    JournalName,
    OnProgress,
    Report,
    ReportBuilder,
    connect,
    each_session,
    read_session,
    runs_of,
)

# Sessions are deleted in groups, for few syncs to disk. A group is held in memory until then.
_GROUP_EVENTS = 16 * PAGE


async def prune(
    journal: JournalName,
    *,
    older_than: float,
    keep_audit: bool = False,
    dry_run: bool = False,
    on_session: Callable[[str], None] | None = None,
    progress: OnProgress | None = None,
) -> Report:
    """Delete each session, with its grants, all of whose runs ended at least `older_than` seconds ago.

    A session goes whole or not at all, also if this is cancelled. One that gains a run meanwhile stays,
    and so does a damaged one, which is reported. `on_session` is told the name of each that goes.

    With `keep_audit`, its decisions stay in the audit, as for `Runtime.delete_session`. Without it, decisions
    that were kept so go too, once the latest of their session is that old.
    """
    check_number("older_than=", older_than)
    async with connect(journal) as connection:
        pruner = _Pruner(connection, (connection.now() - older_than) * 1000, keep_audit, dry_run, on_session)
        await each_session(connection, pruner.consider, progress)
        await pruner.delete()
        report = pruner.findings.report()
        if report.sessions and not dry_run:
            await connection.scrub()
    return report


class _Pruner:
    def __init__(
        self,
        connection: Connection,
        cutoff: float,
        keep_audit: bool,
        dry_run: bool,
        on_session: Callable[[str], None] | None,
    ) -> None:
        self._connection = connection
        self._cutoff = cutoff + 1  # events' times are rounded to the millisecond
        self._keep_audit = keep_audit
        self._dry_run = dry_run
        self._on_session = on_session
        self._group: list[SessionLogs] = []
        self._events = 0
        self.findings = ReportBuilder()

    async def consider(self, session_id: str) -> None:
        entries = (await runs_of(self._connection, session_id)).values()
        if self._keep_audit and not entries:
            return
        if not all(run.status not in LIVE and run.updated_at < self._cutoff for run in entries):
            return
        # The index only narrows the search. The events decide.
        session = SessionLogs.of_rows(session_id, (await read_session(self._connection, session_id))[0])
        self.findings.add_problems(session.problems)
        if not session.is_empty and not session.problems and self._is_old(session):
            self._group.append(session)
            self._events += sum(map(len, session.events.values()))
            if self._events >= _GROUP_EVENTS:
                await self.delete()

    def _is_old(self, session: SessionLogs) -> bool:
        has_ended = all(one.end and one.updated_at < self._cutoff for one in session.states.values())
        return has_ended and (self._keep_audit or session.kept.decided_at < self._cutoff)

    async def delete(self) -> None:
        group, self._group, self._events = self._group, [], 0
        if group and not self._dry_run:
            outcomes = await self._connection.append([self._deletion(session) for session in group])
            group = [
                session
                for session, outcome in zip(group, outcomes, strict=True)
                if outcome is Outcome.COMMITTED
            ]
        for session in group:
            session.count(self.findings)
            if self._on_session is not None:
                self._on_session(session.session_id)

    def _deletion(self, session: SessionLogs) -> Commit:
        """It names the session's log even where there is none, as a run that joins makes one."""
        commit_id, kept = secrets.randbits(46), kept_log(session.session_id)
        appends = {log: deletion(log, session.fold_of(log)) for log in session.events}
        if self._keep_audit:
            keeping = Keeping(
                session.session_id, session.kept, round(self._connection.now() * 1000), commit_id
            )
            rows = [row for run_id in session.states for row in session.decisions(run_id)]
            for row in sorted(rows, key=lambda row: row.at):
                keeping.keep(row)
            appends[kept] = keeping.append
        return Commit(commit_id, list(appends.values()))
