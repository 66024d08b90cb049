"""A place in the feed that the journal keeps under a name, and that one reader at a time may move.

It is a log, so it has a lease as a run does, kept alive by the same heartbeat and checked in each append. The log's
only event marks where the cursor began. Each later place is stored as its snapshot, so the log never grows. If the
snapshot were lost, the reader would repeat itself and miss nothing.
"""

from __future__ import annotations

from ..._core.data.log_names import cursor_log
from ..._core.data.values import encode
from ..._core.format.rows import HOLD, RELEASE, TAKE, Append, Fence
from ..store.store import Fenced, Store
from .supervisor import Supervisor


class StoredCursor:
    def __init__(self, store: Store, supervisor: Supervisor, name: str) -> None:
        self._store = store
        self._supervisor = supervisor
        self._log = cursor_log(name)
        self._began = 0

    async def open(self) -> None:
        """If the journal has no cursor of this name, make one that stands at this moment."""
        while not (rows := (await self._store.connection.read({self._log: 0}))[self._log]):
            first = ("cursor_opened", encode({"at": self._store.now()}))
            await self._store.commit([Append(self._log, 0, [first])])
        self._began = rows[0].position

    async def place(self) -> int:
        stored = await self._store.connection.snapshot(self._log)
        return int(stored) if stored is not None and stored.isdigit() else self._began

    @property
    def is_held(self) -> bool:
        return self._supervisor.cursors.get(self._log) is self

    async def take(self) -> bool:
        """Take the lease, unless another reader has it, here or in a process that is alive."""
        if self._supervisor.cursors.setdefault(self._log, self) is not self:
            return False
        self._supervisor.activity.fire()
        return await self._commit(TAKE, None)

    async def save(self, place: int) -> bool:
        """False if the lease is lost."""
        return await self._commit(HOLD, place)

    async def release(self, place: int | None) -> None:
        await self._commit(RELEASE, place)

    async def _commit(self, fence: Fence, place: int | None) -> bool:
        snapshot, is_kept = None if place is None else b"%d" % place, False
        try:
            is_stored = await self._store.commit(
                [Append(self._log, 1, fence=fence, token=1, snapshot=snapshot)]
            )
            is_kept = is_stored and fence is not RELEASE
        except Fenced:
            pass
        finally:
            # After a failure the supervisor gives up each lease that it does not know of, so this one too.
            if not is_kept and self.is_held:
                del self._supervisor.cursors[self._log]
        return is_kept
