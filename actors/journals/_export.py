"""Writing sessions out as JSON Lines."""

from __future__ import annotations

from collections.abc import Iterable
from typing import BinaryIO

import trio

from .._core.data.errors import NotFound
from .._core.data.log_names import kept_log
from .._define.journal import Connection
from . import _lines
from ._session_logs import SessionLogs
from ._traversal import (
    JournalName,
    OnProgress,
    Report,
    ReportBuilder,
    connect,
    each_session,
    read_session,
    runs_of,
)

_WRITE_BYTES = 1 << 20


async def export_sessions(
    journal: JournalName,
    file: BinaryIO,
    *,
    sessions: Iterable[str] | None = None,
    progress: OnProgress | None = None,
) -> Report:
    """Write all sessions, or those named, to a binary file: their runs, sub-agents, histories, grants
    and the decisions that were kept of them.

    It may run beside workers: each session is written as it was at one moment. A damaged session is left
    out and reported. If this fails or is cancelled, the file lacks its last line and cannot be imported.
    """
    findings, unwritten = ReportBuilder(), bytearray(_lines.header())

    async def write(session_id: str) -> None:
        session = SessionLogs.of_rows(session_id, (await read_session(connection, session_id))[0])
        findings.add_problems(session.problems)
        if not session.is_empty and not session.problems:
            session.count(findings)
            for events in session.events.values():
                unwritten.extend(_lines.body(events))
        if len(unwritten) >= _WRITE_BYTES:
            await trio.to_thread.run_sync(file.write, bytes(unwritten))
            unwritten.clear()

    async with connect(journal) as connection:
        if sessions is None:
            await each_session(connection, write, progress)
        names = list(dict.fromkeys([sessions] if isinstance(sessions, str) else sessions or ()))
        for name in names:
            if not await runs_of(connection, name) and not await _has_kept(connection, name):
                raise NotFound(f"there is no session {name!r}")
        for done, name in enumerate(names, 1):
            await write(name)
            if progress is not None:
                progress(done, len(names))
    report = findings.report()
    await trio.to_thread.run_sync(file.write, bytes(unwritten) + _lines.footer(report.events))
    await trio.to_thread.run_sync(file.flush)
    return report


async def _has_kept(connection: Connection, session_id: str) -> bool:
    return bool((await connection.read({kept_log(session_id): 0}, 1))[kept_log(session_id)])
