"""Deleting the sessions that ended long ago."""

from __future__ import annotations

import secrets
from collections.abc import Callable

from .._core.data.lifecycle import RUN_TRANSITIONS
from .._core.data.limits import check_number
from .._core.format.rows import Commit, Outcome, deletion
from .._define.journal import Connection
from ._audit import Audit
from ._survey import PAGE, JournalName, Progress, Report, Tally, connect, each_session, read_session, runs_of

_ENDED = {str(status) for status, following in RUN_TRANSITIONS.items() if not following}
# Sessions are deleted in groups, for few syncs to disk. A group is held in memory until then.
_GROUP_EVENTS = 16 * PAGE


async def prune(
    journal: JournalName,
    *,
    older_than: float,
    dry_run: bool = False,
    on_session: Callable[[str], None] | None = None,
    progress: Progress | None = None,
) -> Report:
    """Delete each session, with its grants, all of whose runs ended at least `older_than` seconds ago.

    A session goes whole or not at all, also if this is cancelled. One that gains a run meanwhile stays,
    and so does a damaged one, which is reported. `on_session` is told the name of each that goes.
    """
    check_number("older_than=", older_than)
    async with connect(journal) as connection:
        pruner = _Pruner(connection, (connection.now() - older_than) * 1000, dry_run, on_session)
        await each_session(connection, pruner.consider, progress)
        await pruner.delete()
    return pruner.tally.report()


class _Pruner:
    def __init__(
        self, connection: Connection, cutoff: float, dry_run: bool, on_session: Callable[[str], None] | None
    ) -> None:
        self._connection = connection
        self._cutoff = cutoff + 1  # events' times are rounded to the millisecond
        self._dry_run = dry_run
        self._on_session = on_session
        self._group: list[Audit] = []
        self._events = 0
        self.tally = Tally()

    async def consider(self, session_id: str) -> None:
        entries = (await runs_of(self._connection, session_id)).values()
        if not all(run.status in _ENDED and run.updated_at < self._cutoff for run in entries):
            return
        # The index only narrows the search. The events decide.
        audit = Audit.of_rows(session_id, (await read_session(self._connection, session_id))[0])
        self.tally.complain(audit.problems)
        states = audit.states.values()
        if states and not audit.problems and all(one.end and one.updated_at < self._cutoff for one in states):
            self._group.append(audit)
            self._events += sum(map(len, audit.events.values()))
            if self._events >= _GROUP_EVENTS:
                await self.delete()

    async def delete(self) -> None:
        group, self._group, self._events = self._group, [], 0
        if group and not self._dry_run:
            outcomes = await self._connection.append([_deletion(audit) for audit in group])
            group = [
                audit for audit, outcome in zip(group, outcomes, strict=True) if outcome is Outcome.COMMITTED
            ]
        for audit in group:
            audit.count(self.tally)
            if self._on_session is not None:
                self._on_session(audit.session_id)


def _deletion(audit: Audit) -> Commit:
    """It names the session's log even where there is none, as a run that joins makes one."""
    return Commit(secrets.randbits(46), [deletion(log, audit.fold_of(log)) for log in audit.events])
