"""The points on each side of a commit: a journal that stands between a worker and the real one."""

from __future__ import annotations

import contextlib
from collections.abc import AsyncIterator, Iterator, Sequence
from typing import Any, cast

from ..._core.data import events as ev
from ..._core.data.errors import JournalError
from ..._core.data.log_names import RESERVED, is_run_log
from ..._core.format.codec import decode_event
from ..._core.format.rows import Commit, Fence, Outcome
from ..._define.journal import Connection, Journal
from .worker import Worker

_PROGRESS = (ev.ModelCalled, ev.ToolCompleted, ev.ToolDenied, ev.RunEnded)


def within(run_id: str) -> str:
    """Which sub-agent's run a point is in."""
    _, _, path = run_id.partition(RESERVED)
    return path and f" in {RESERVED}{path}"


class WatchedJournal(Journal):
    def __init__(self, real: Journal, worker: Worker) -> None:
        self._real = real
        self._worker = worker

    @contextlib.asynccontextmanager
    async def connect(self, *, lease: float) -> AsyncIterator[Connection]:
        async with self._real.connect(lease=lease) as connection:
            yield cast(Connection, _WatchedConnection(connection, self._worker))


class _WatchedConnection:
    def __init__(self, real: Connection, worker: Worker) -> None:
        self._real = real
        self._worker = worker

    def __getattr__(self, name: str) -> Any:
        if name in ("claim", "release", "heartbeat"):
            self._check_alive()
        return getattr(self._real, name)

    def _check_alive(self) -> None:
        if self._worker.dead:
            raise JournalError("the worker was killed")

    async def append(self, commits: Sequence[Commit]) -> Sequence[Outcome]:
        worker, drafted = self._worker, [_events(commit) for commit in commits]
        names = [
            [worker.numbered(name) for name in _names(*pair)] for pair in zip(commits, drafted, strict=True)
        ]
        await self._pass("before", names)
        outcomes = await self._real.append(commits)
        stored = [
            e
            for events, outcome in zip(drafted, outcomes, strict=True)
            if outcome is Outcome.COMMITTED
            for e in events
        ]
        worker.witness.stored(stored)
        await self._pass("after", names)
        if worker.recovery is None and any(isinstance(event, _PROGRESS) for event in stored):
            worker.recovery = len(worker.points)
        return outcomes

    async def _pass(self, side: str, names: list[list[str]]) -> None:
        # Events may be grouped differently the next time, so a commit answers to the name of each of its events.
        for points in ([f"{side} committing {name}" for name in own] for own in names if own):
            if self._worker.passes(points[0], points):
                self._worker.in_commit = True
                await self._worker.take_fault()
        self._check_alive()


def _events(commit: Commit) -> list[ev.Event]:
    return [
        decode_event(append.log, seq, kind, data)
        for append in commit.appends
        if is_run_log(append.log)
        for seq, (kind, data) in enumerate(append.events, append.expected)
    ]


def _names(commit: Commit, events: list[ev.Event]) -> Iterator[str]:
    for event in events:
        yield f"{event.kind} {getattr(event, 'call_id', '')}".rstrip() + within(event.run_id)
    for append in commit.appends:
        if append.fence is Fence.RELEASE:
            yield f"the release of the lease{within(append.log)}"
