"""The logs that other connections have appended to, kept until `Connection.changes` takes them."""

from __future__ import annotations

from collections.abc import Collection

import trio

#: Past this many, a connection is told only that anything may have changed.
MAX_UNREAD = 10_000


class News:
    def __init__(self) -> None:
        self._logs: set[str] | None = set()
        self._any = trio.Event()

    def add(self, logs: Collection[str] | None) -> None:
        if logs is None or self._logs is None or len(self._logs) + len(logs) > MAX_UNREAD:
            self._logs = None
        else:
            self._logs.update(logs)
        self._any.set()

    async def take(self) -> Collection[str] | None:
        await self._any.wait()
        logs, self._logs, self._any = self._logs, set(), trio.Event()
        return logs
