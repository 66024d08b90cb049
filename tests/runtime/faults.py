"""A journal that fails when a test says so."""

import collections
import contextlib
import functools

import trio

import actors
from actors.abc import Connection


class Faulty(actors.abc.Journal):
    """Wraps a journal for one runtime.

    `down` fails every operation, as for a dead process. `full` fails appends alone. `lose_reply`
    is a kind of event: the next append that holds one is stored, and reported as failed. `failing_reads`
    is how many reads are to fail, such as the one that would find that out. An append that holds
    the kind `late_reply` is answered a second after it is stored. `held_before` and `held_after` give,
    for the name of an operation, an event that it waits for before or after it acts, and `holds` counts those waits.
    `skew` is added to its time. It also keeps count of the runtime's traffic.
    """

    def __init__(self, journal):
        self._journal = journal
        self.down = self.full = self.deaf = False
        self.lose_reply = self.late_reply = None
        self.held_before, self.held_after = {}, {}
        self.failing_reads = self.skew = 0
        self.refused = self.holds = self.rows_read = self.bytes_read = self.largest_append = 0
        self.calls = collections.Counter()

    @contextlib.asynccontextmanager
    async def connect(self, *, lease):
        async with self._journal.connect(lease=lease) as connection:
            yield _FaultyConnection(connection, self)


class _FaultyConnection:
    def __init__(self, connection, faults):
        self._connection, self._faults = connection, faults
        self.now = lambda: connection.now() + faults.skew
        for name in Connection.__abstractmethods__ - {"now", "changes"}:
            setattr(self, name, functools.partial(self._call, name))

    async def changes(self):
        while True:
            logs = await self._connection.changes()
            if not self._faults.deaf:
                return logs

    async def _call(self, name, *args):
        faults = self._faults
        if faults.down or (faults.full and name == "append"):
            faults.refused += 1
            raise actors.JournalError("the disk is full")
        if faults.failing_reads and name == "read":
            faults.failing_reads -= 1
            raise actors.JournalError("the connection was lost")
        if faults.deaf and name == "heartbeat":
            return None
        if name in faults.held_before:
            faults.holds += 1
            await faults.held_before[name].wait()
        result = await getattr(self._connection, name)(*args)
        self._count(name, args, result)
        if name in faults.held_after:
            faults.holds += 1
            await faults.held_after[name].wait()
        if name == "append" and faults.late_reply in _kinds(args[0]):
            await trio.sleep(1)
        if name == "append" and faults.lose_reply in _kinds(args[0]):
            faults.lose_reply = None
            raise actors.JournalError("the reply was lost")
        return result

    def _count(self, name, args, result):
        faults = self._faults
        faults.calls[name] += 1
        if name == "append":
            events = [event for commit in args[0] for append in commit.appends for event in append.events]
            faults.largest_append = max(faults.largest_append, sum(len(data) for _, data in events))
        elif name in ("read", "feed", "waiting"):
            pages = result.values() if name == "read" else [result]
            rows = [row[1] if name == "waiting" else row for page in pages for row in page]
            faults.rows_read += len(rows)
            faults.bytes_read += sum(len(row.data) for row in rows)


def _kinds(commits):
    return {kind for commit in commits for append in commit.appends for kind, _ in append.events}


class Crash(Exception):
    pass


@contextlib.asynccontextmanager
async def doomed(world, *agents, **options):
    """A runtime that dies at the end of the block: it stores nothing more, and its tools are cut off."""
    journal = Faulty(world.journal)
    with contextlib.suppress(Crash):
        async with world.open(*agents, journal=journal, shutdown_grace=0, **options) as runtime:
            yield runtime
            await world.idle()
            journal.down = True
            raise Crash
