"""What the checks share: two connections to one journal, and short ways to write rows."""

from __future__ import annotations

import itertools
from collections.abc import Awaitable, Callable, Collection, Sequence
from typing import Any

import attrs
import trio

from ..._core.fold.need import Need
from ..._core.format.rows import Append, Commit, Filter, Lease, Outcome, RunRow, WaitRow
from ..._define.journal import Connection, Journal

ALL = Filter()
#: A lease that outlasts any check, and one that a check can wait out.
LONG, SHORT = 3600.0, 0.3


def expect(found: object, wanted: object, what: str) -> None:
    if found != wanted:
        raise AssertionError(f"{what}: expected {wanted!r:.300}, got {found!r:.300}")


def run_row(log: str, **fields: Any) -> RunRow:
    row = RunRow(log, "agent", "agent", log, None, {}, 1, 2, "running", Need.WORK, None, ())
    return row._replace(**fields)


def add(log: str, expected: int = 0, count: int = 1, **fields: Any) -> Append:
    """`count` events for a run. `fields` are those of the append, and of the run's index entry."""
    own = {name: fields.pop(name) for name in attrs.fields_dict(Append) if name in fields}
    events = [("kind", b"%d" % seq) for seq in range(expected, expected + count)]
    return Append(
        log, expected, **{"events": events, "run": run_row(log, **fields) if count else None, **own}
    )


def wait_row(name: str, run_id: str, seq: int, kind: str = "approval") -> WaitRow:
    return WaitRow(name, run_id, kind, seq, None, name.encode())


class Client:
    """A connection, and the calls that checks make most."""

    _ids = itertools.count(2**46)

    def __init__(self, connection: Connection, close: Callable[[], Awaitable[None]]) -> None:
        self.connection = connection
        self.close = close

    async def attempt(self, *commits: Sequence[Append]) -> list[Outcome]:
        return list(await self.connection.append([Commit(next(self._ids), appends) for appends in commits]))

    async def store(self, *appends: Append) -> None:
        expect(await self.attempt(appends), [Outcome.COMMITTED], f"a valid commit to {appends[0].log}")

    async def refused(self, outcome: Outcome, what: str, *appends: Append) -> None:
        """The commit has that outcome, and stores nothing."""
        before = await self.feed()
        expect(await self.attempt(appends), [outcome], what)
        expect(await self.feed(), before, f"the feed after {what}")

    async def feed(self) -> list[tuple[str, int]]:
        return [(row.log, row.seq) for row in await self.connection.feed(0, 10_000)]

    async def length(self, log: str) -> int:
        return len((await self.connection.read({log: 0}))[log])

    async def runs(self, where: Filter = ALL) -> list[str]:
        return [row.run_id for _, row in await self.connection.runs(where, 0, 10_000)]

    async def waiting(self, where: Filter = ALL, kinds: Collection[str] | None = None) -> list[str]:
        return [row.id for _, row in await self.connection.waiting(where, kinds, 0, 10_000)]

    async def claim(self, where: Filter = ALL, need: Need = Need.WORK, limit: int = 100) -> list[Lease]:
        return sorted(await self.connection.claim(where, need, limit))

    async def outlast(self, seconds: float) -> None:
        """Sleep until that much of the journal's time has surely passed."""
        until = self.connection.now() + seconds + 0.05
        while (left := until - self.connection.now()) > 0:
            await trio.sleep(left + 0.001)


class Bench:
    one: Client
    other: Client

    def __init__(self, journal: Journal, nursery: trio.Nursery) -> None:
        self._journal = journal
        self._nursery = nursery

    async def open(self) -> Bench:
        self.one, self.other = await self.connect(), await self.connect()
        return self

    async def connect(self, lease: float = LONG) -> Client:
        client: Client = await self._nursery.start(self._hold, lease)
        return client

    async def _hold(self, lease: float, task_status: trio.TaskStatus[Client]) -> None:
        # A task for each connection, so that they can be closed in any order.
        leave, left = trio.Event(), trio.Event()

        async def close() -> None:
            leave.set()
            await left.wait()

        async with self._journal.connect(lease=lease) as connection:
            task_status.started(Client(connection, close))
            await leave.wait()
        left.set()
