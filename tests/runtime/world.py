"""A world is a journal, an event loop and a clock. Every test of the runtime runs in each of them."""

import asyncio
import contextlib
import functools
import os
import threading

import anyio
import attrs
import trio
import trio.testing

import actors
from actors._runtime.worker.supervisor import Supervisor
from actors.testing import assert_promises

#: Real seconds after which a test counts as stuck.
PATIENCE = float(os.environ.get("ACTORS_TEST_PATIENCE", "90"))
NEVER = 1e9
_LIMITS = attrs.fields_dict(actors.Limits)


class World:
    """The clock stands still unless `jump` moves it, so nothing may sleep on it to let time pass.

    Attributes:
        loop: `trio` or `asyncio`.
        store: `memory`, `sqlite` or `postgres`.
        asleep: Whether a waiting run leaves its task at once. Otherwise it never does.
        address: The journal as another process would name it; None for memory.
        journal: The `abc.Journal`.
    """

    def __init__(self, loop, store, asleep, address, monkeypatch):
        self.loop, self.store, self.asleep, self.address = loop, store, asleep, address
        self.journal = actors.journals.locate(address)
        self.clock = trio.testing.MockClock()
        self._traffic = _Traffic()
        self._runtimes = []
        self._supervisors = {}
        self._watch_supervisors(monkeypatch)

    def _watch_supervisors(self, monkeypatch):
        """No public name says which runs have a task, so this is where the tests look inside."""
        supervise = Supervisor.run

        async def run(supervisor):
            self._supervisors[supervisor] = trio.lowlevel.current_trio_token()
            try:
                await supervise(supervisor)
            finally:
                del self._supervisors[supervisor]

        monkeypatch.setattr(Supervisor, "run", run)

    @contextlib.asynccontextmanager
    async def open(self, *agents, journal=None, **options):
        """`open_runtime` on this world's journal, or on a wrapper of it. A field of `Limits` is a keyword."""
        limits = {name: options.pop(name) for name in list(options) if name in _LIMITS}
        options["limits"] = actors.Limits(**{"sleep_after": 0 if self.asleep else NEVER, **limits})
        options["agents"] = [*agents, *options.get("agents", ())]
        counted = _CountedJournal(journal or self.journal, self._traffic)
        if self.loop == "trio":
            opening = actors.open_runtime(counted, **options)
        else:
            opening = actors.aio.open_runtime(counted, _clock=self.clock, **options)
        async with opening as runtime:
            self._runtimes.append(runtime)
            try:
                yield runtime
            except AssertionError:
                self._hurry()
                raise
            finally:
                self._runtimes.remove(runtime)

    @property
    def now(self):
        """Seconds that the clock has been moved by."""
        return self.clock.current_time()

    @property
    def awake(self):
        """The ids of the runs that have a task."""
        return {run_id for supervisor in list(self._supervisors) for run_id in list(supervisor.actors)}

    @property
    def commits(self):
        """Every `abc.Commit` that the journal was handed, whether or not it passed."""
        return list(self._traffic.commits.values())

    async def jump(self, seconds):
        """Let all work finish, move the clock, and let what that set off finish."""
        await self.idle()
        self.clock.jump(seconds)
        await self.idle()

    async def idle(self):
        """Wait until every task is blocked and no journal is busy. A tool's thread may still be working."""
        # With two loops, work can be on its way from one to the other while both look idle.
        needed, calm = (1 if self.loop == "trio" else 4), 0
        while calm < needed:
            begun = self._traffic.begun
            await self._in_each_trio_loop(trio.testing.wait_all_tasks_blocked)
            calm = calm + 1 if self._traffic.begun == begun == self._traffic.ended else 0
            if self._traffic.begun != self._traffic.ended:
                await self._pause()

    async def until(self, condition):
        """Wait, with the clock standing still, until the plain or async `condition()` is true. Gives its value."""
        while True:
            value = condition()
            if value := (await value if hasattr(value, "__await__") else value):
                return value
            await self._pause()

    async def waiting(self, run):
        """The records that a run and its sub-agents wait on, once they only wait and, if they should, sleep."""
        await run.settle()
        await self.idle()
        runtime = self._runtimes[-1]
        for run_id in self.awake if self.asleep else ():
            if run_id.partition("~")[0] == run.id:
                state = await (await runtime.get(run_id)).state()
                waiting = [state.tool_calls["calls"][record.call_id] for record in state.pending]
                assert any(call["status"] == "running" for call in waiting), f"{run_id} waits, but is awake"
        return await runtime.pending(run_id=run.id)

    async def tasks(self):
        """How many tasks there are once all is idle, to compare with an earlier count."""

        async def count():
            return trio.lowlevel.current_statistics().tasks_living

        await self.idle()
        return sum(await self._in_each_trio_loop(count)) + (
            len(asyncio.all_tasks()) if self.loop == "asyncio" else 0
        )

    def written(self):
        """All that was ever handed to the journal, and the bytes of a SQLite journal's files."""
        files = self.address.parent.iterdir() if self.store == "sqlite" else ()
        return repr(self.commits).encode() + b"".join(
            file.read_bytes() for file in files if file.suffix in (".db", ".db-wal")
        )

    async def _pause(self):
        await (trio.testing.wait_all_tasks_blocked(0.001) if self.loop == "trio" else asyncio.sleep(0.001))

    async def _in_each_trio_loop(self, function):
        if self.loop == "trio":
            return [await function()]
        for _ in range(5):
            await asyncio.sleep(0)
        return [await _in_trio(token, function) for token in set(self._supervisors.values())]

    def _hurry(self):
        """Let the graces of a shutdown pass, so that a failed test ends."""
        self.clock.rate = 100
        for token in list(self._supervisors.values()):
            with contextlib.suppress(trio.RunFinishedError):
                token.run_sync_soon(int)

    async def _check_histories(self):
        """Whatever a test was about, each history that it left keeps the promises."""
        async with self.open(claim="none") as runtime:
            for run in await runtime.runs():
                assert_promises(await (await runtime.get(run.run_id)).history())

    def run(self, test):
        """Run an async test on this world's loop."""
        __tracebackhide__ = True
        try:
            if self.loop == "trio":
                trio.run(self._guarded, test, clock=self.clock)
            else:
                asyncio.run(self._guarded(test))
        except BaseExceptionGroup as group:
            while isinstance(group, BaseExceptionGroup) and len(group.exceptions) == 1:
                group = group.exceptions[0]
            raise group from group.__cause__

    async def _guarded(self, test):
        __tracebackhide__ = True
        if self.loop == "trio":
            soon = trio.lowlevel.current_trio_token().run_sync_soon
        else:
            soon = asyncio.get_running_loop().call_soon_threadsafe
        with anyio.CancelScope() as scope:
            watchdog = threading.Timer(PATIENCE, lambda: (soon(self._hurry), soon(scope.cancel)))
            watchdog.start()
            try:
                await test()
                if self.store == "memory":
                    await self._check_histories()
            except anyio.get_cancelled_exc_class() as cancelled:
                raise AssertionError(f"the test is stuck after {PATIENCE:g} s") from cancelled
            finally:
                watchdog.cancel()
        assert not scope.cancel_called, f"the test is stuck after {PATIENCE:g} s"
        assert self.loop == "trio" or len(asyncio.all_tasks()) == 1, "a task was left behind"


async def _in_trio(token, function):
    loop = asyncio.get_running_loop()
    done = loop.create_future()

    async def task():
        value = 0
        try:
            value = await function()
        finally:
            loop.call_soon_threadsafe(lambda: done.done() or done.set_result(value))

    try:
        token.run_sync_soon(trio.lowlevel.spawn_system_task, task)
    except trio.RunFinishedError:
        return 0
    return await done


@attrs.define
class _Traffic:
    begun: int = 0
    ended: int = 0
    commits: dict = attrs.field(factory=dict)


class _CountedJournal(actors.abc.Journal):
    """Tells a task that waits for the journal's thread or server from one that has nothing to do."""

    def __init__(self, journal, traffic):
        self._journal, self._traffic = journal, traffic

    @contextlib.asynccontextmanager
    async def connect(self, *, lease):
        async with self._journal.connect(lease=lease) as connection:
            for name in actors.abc.Connection.__abstractmethods__ - {"now", "changes"}:
                setattr(connection, name, functools.partial(self._count, name, getattr(connection, name)))
            yield connection

    async def _count(self, name, method, *args, **kwargs):
        self._traffic.begun += 1
        if name == "append":
            self._traffic.commits.update((id(commit), commit) for commit in args[0])
        try:
            return await method(*args, **kwargs)
        finally:
            self._traffic.ended += 1
