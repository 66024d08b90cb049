"""A connection for which each statement is a round trip, so that reads which queue up are made as one."""

from __future__ import annotations

from collections import deque
from collections.abc import Mapping, Sequence

import attrs

from .._core.format.rows import Commit, EventRow, Outcome
from ._threaded import BlockingStore, ThreadedConnection

_MAX_JOINED = 256


@attrs.define(eq=False)
class _Read:
    logs: Mapping[str, int]
    bounds: tuple[int | None, int | None]
    found: Mapping[str, Sequence[EventRow]] | None = None


class PostgresConnection(ThreadedConnection):
    def __init__(self, store: BlockingStore) -> None:
        super().__init__(store)
        self._reads: deque[_Read] = deque()

    async def append(self, commits: Sequence[Commit]) -> Sequence[Outcome]:
        # No later read may overtake this append by joining an earlier one.
        self._reads = deque()
        return await super().append(commits)

    async def read(
        self, logs: Mapping[str, int], limit: int | None = None, size: int | None = None
    ) -> Mapping[str, Sequence[EventRow]]:
        read, queued = _Read(logs, (limit, size)), self._reads
        queued.append(read)
        return await self._call(lambda: self._answer(read, queued))

    def _answer(self, read: _Read, queued: deque[_Read]) -> Mapping[str, Sequence[EventRow]]:
        if read.found is None:
            group, starts = [read], dict(read.logs)
            for one in [queued.popleft() for _ in range(min(len(queued), _MAX_JOINED))]:
                fits = all(starts.get(log, seq) == seq for log, seq in one.logs.items())
                if fits and one.bounds == read.bounds and one.found is None:
                    group.append(one)
                    starts.update(one.logs)
            rows = self._store.read(starts, *read.bounds)
            for one in group:
                one.found = {log: rows[log] for log in one.logs}
        assert read.found is not None
        return read.found
