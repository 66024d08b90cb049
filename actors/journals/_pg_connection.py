"""A connection for which each statement is a round trip, so that reads which queue up are made as one."""

from __future__ import annotations

from collections import deque
from collections.abc import Mapping, Sequence

import attrs

from .._core.format.rows import EventRow
from ._sql_reader import SqlReader
from ._sql_store import SqlStore
from ._threaded import ThreadedConnection

_MAX_JOINED = 256


@attrs.define(eq=False)
class _Read:
    logs: Mapping[str, int]
    bounds: tuple[int | None, int | None]
    found: Mapping[str, Sequence[EventRow]] | None = None


class PostgresConnection(ThreadedConnection):
    def __init__(self, store: SqlStore, logs: SqlReader, lists: SqlReader) -> None:
        super().__init__(store, logs, lists)
        self._reads: deque[_Read] = deque()

    async def read(
        self, logs: Mapping[str, int], limit: int | None = None, size: int | None = None
    ) -> Mapping[str, Sequence[EventRow]]:
        # This comes first, or the read could overtake an append by joining an earlier read.
        await self._after_earlier_appends()
        read = _Read(logs, (limit, size))
        self._reads.append(read)
        return await self._log_thread.submit(lambda: self._answer(read)).result()

    def _answer(self, read: _Read) -> Mapping[str, Sequence[EventRow]]:
        if read.found is None:
            group, starts = [read], dict(read.logs)
            for one in [self._reads.popleft() for _ in range(min(len(self._reads), _MAX_JOINED))]:
                fits = all(starts.get(log, seq) == seq for log, seq in one.logs.items())
                if fits and one.bounds == read.bounds and one.found is None:
                    group.append(one)
                    starts.update(one.logs)
            rows = self._logs.read(starts, *read.bounds)
            for one in group:
                one.found = {log: rows[log] for log in one.logs}
        assert read.found is not None
        return read.found
