"""Going through a journal a session at a time, while others may be writing to it.

`check`, `prune` and exports must work on a journal of any size without stopping its workers. So they hold one session
in memory, read all of its logs at one moment, and add what they find to a `Report`.
"""

from __future__ import annotations

import contextlib
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from typing import TypeAlias

import attrs
import trio

from .._core.data.errors import JournalError
from .._core.data.lifecycle import LIVE
from .._core.data.limits import Limits
from .._core.data.log_names import kept_log, session_log, stop_log, subject_of
from .._core.format.audit_rows import ERASED, AuditFilter, AuditRow
from .._core.format.rows import EventRow, Filter, RunRow
from .._define.journal import Connection, Journal
from ._locate import locate

JournalName: TypeAlias = Journal | str | os.PathLike[str]
#: Is told how much of the work is done, and how much there is.
OnProgress: TypeAlias = Callable[[int, int], None]

PAGE = 256
_PAGE_BYTES = 1 << 20
_MAX_PROBLEMS = 1000
_MAX_READS = 50


@attrs.frozen
class Problem:
    """Something wrong with a run. For a session's own log, `run_id` is `~` and the session's name.

    For the decisions that were kept of a session, it is `~~~~` and that name.
    """

    run_id: str
    message: str


@attrs.frozen(kw_only=True)
class Report:
    """What an operation covered.

    Attributes:
        unfinished: How many of the runs have not ended.
        problems: The first 1,000 of `problem_count`.
    """

    sessions: int
    runs: int
    events: int
    unfinished: int
    problems: tuple[Problem, ...]
    problem_count: int


class ReportBuilder:
    def __init__(self) -> None:
        self._counts = dict.fromkeys(("sessions", "runs", "events", "unfinished", "problem_count"), 0)
        self._problems: list[Problem] = []

    def count(self, **amounts: int) -> None:
        for name, amount in amounts.items():
            self._counts[name] += amount

    def add_problems(self, problems: Sequence[Problem]) -> None:
        self.count(problem_count=len(problems))
        self._problems += problems[: _MAX_PROBLEMS - len(self._problems)]

    def report(self) -> Report:
        return Report(problems=tuple(self._problems), **self._counts)


@contextlib.asynccontextmanager
async def connect(journal: JournalName, *, create: bool = False) -> AsyncIterator[Connection]:
    await trio.lowlevel.checkpoint()
    async with locate(journal, create=create).connect(lease=Limits().lease) as connection:
        yield connection


async def each_session(
    connection: Connection, visit: Callable[[str], Awaitable[None]], progress: OnProgress | None
) -> None:
    """Visit each session once, at its first run, so that no list of those seen is needed.

    Runs that are made meanwhile are passed over, or a busy journal would have no end. Sessions of which only
    the audit is left come first, since a visit may leave another so.
    """
    total = last = done = after = 0
    while page := await connection.runs(Filter(), last, 16 * PAGE):
        total, last = total + len(page), page[-1][0]

    async def visit_if_only_kept(_: int, row: AuditRow) -> None:
        if row.seq == 0:
            runs = await connection.runs(Filter(session_id=subject_of(row.log)), 0, 1)
            if not runs or runs[0][0] > last:
                await visit(subject_of(row.log))

    await each_decision(connection, AuditFilter(tags=[ERASED]), visit_if_only_kept)
    while page := [entry for entry in await connection.runs(Filter(), after, PAGE) if entry[0] <= last]:
        for after, run in page:
            first = await connection.runs(Filter(session_id=run.session_id), 0, 1)
            if first and first[0][0] == after:
                await visit(run.session_id)
            done += 1
            if progress is not None:
                progress(done, max(done, total))


async def each_decision(
    connection: Connection, where: AuditFilter, visit: Callable[[int, AuditRow], Awaitable[None]]
) -> None:
    after = None
    while page := await connection.audit(where, after, PAGE, _PAGE_BYTES):
        after = page[-1][1].at, page[-1][0]
        for position, row in page:
            await visit(position, row)


async def runs_of(connection: Connection, session_id: str) -> dict[str, RunRow]:
    runs, after = dict[str, RunRow](), 0
    while True:
        page = await connection.runs(Filter(session_id=session_id), after, PAGE)
        runs |= {run.run_id: run for _, run in page}
        if len(page) < PAGE:
            return runs
        after = page[-1][0]


async def read_session(
    connection: Connection, session_id: str
) -> tuple[Mapping[str, Sequence[EventRow]], dict[str, RunRow]]:
    """The logs of a session, its runs and their orders as of one moment, and the runs' index entries a little later."""
    runs = await runs_of(connection, session_id)
    for _ in range(_MAX_READS):
        orders = [stop_log(run_id) for run_id, run in runs.items() if run.status in LIVE]
        own = [session_log(session_id), *runs, *orders] if runs else []
        logs = await connection.read(dict.fromkeys([*own, kept_log(session_id)], 0))
        before, runs = runs, await runs_of(connection, session_id)
        if before.keys() == runs.keys():
            return logs, runs
    raise JournalError(f"the session {session_id} gains runs faster than it can be read: try again later")
