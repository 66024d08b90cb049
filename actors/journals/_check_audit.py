"""Verifying that the audit's index says what the events do."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from .._core.data.errors import DamagedLog
from .._core.format.audit_rows import AuditFilter, AuditRow, audit_tags, kept_row
from .._core.format.codec import decode_facts
from .._core.format.rows import EventRow
from .._define.journal import Connection
from ._session_logs import SessionLogs
from ._traversal import Problem, each_decision


async def audit_problems(
    connection: Connection, session: SessionLogs, logs: Mapping[str, Sequence[EventRow]]
) -> list[Problem]:
    """`logs` are the rows from which the session was read. One that is damaged is not judged."""
    if session.problems:
        return []
    stored: dict[tuple[str, int], AuditRow] = {}

    async def note(_: int, row: AuditRow) -> None:
        if row.log in session.events:
            stored[row.log, row.seq] = row

    await each_decision(connection, AuditFilter(tags=audit_tags(session=session.session_id)), note)
    found = []
    for wanted in (row for log in session.events for row in session.decisions(log)):
        log, seq = wanted.log, wanted.seq
        if (row := stored.pop((log, seq), None)) is None:
            found.append(Problem(log, f"the decision of its event {seq} is missing from the audit"))
        elif not _is_same(row, wanted):
            found.append(Problem(log, f"the audit's entry for its event {seq} differs from its events"))
        elif not await _is_found(connection, wanted, logs[log][seq].position):
            found.append(Problem(log, f"a filter of the audit does not find its event {seq}"))
    return found + [
        Problem(log, f"the audit has an entry for its event {seq}, which gives none") for log, seq in stored
    ]


async def is_listed(connection: Connection, event: EventRow) -> bool:
    """Whether the audit has an event of a kept log."""
    try:
        return await _is_found(connection, kept_row(event.event()), event.position)
    except DamagedLog:
        return True  # the check of its session has reported that


def _is_same(row: AuditRow, wanted: AuditRow) -> bool:
    try:
        has_its_facts = row.data == wanted.data or decode_facts(row.log, row.data) == decode_facts(
            row.log, wanted.data
        )
    except DamagedLog:
        return False
    return has_its_facts and (row.at, row.result) == (wanted.at, wanted.result)


async def _is_found(connection: Connection, row: AuditRow, position: int) -> bool:
    where = AuditFilter(tags=row.tags, words=[row.text], until=row.at + 1)
    return [at for at, _ in await connection.audit(where, (row.at, position - 1), 1)] == [position]
