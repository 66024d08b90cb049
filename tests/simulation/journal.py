"""One process's way to the shared journal: slow, failing, and dead once the process is."""

import contextlib
import json

import trio

from actors import JournalError
from actors.abc import Connection, Fence, Journal, Outcome

from .world import Runaway

_MOST_CALLS = 20_000


def reason_for(run_id):
    """It tells the commits of a host's `cancel()` from other stops of that run, such as a start that replaces it."""
    return f"the host cancels {run_id}"


def _stops_in(append):
    return [data for kind, data in append.events if kind in ("cancel_requested", "stop_ordered")]


class FaultyJournal(Journal, Connection):
    def __init__(self, process, inner, latencies, news_lag=0, *, delays_cancels=False):
        self._process = process
        self._world = process.world
        self._inner = inner
        self._latencies = latencies
        self._news_lag = news_lag
        self._delays_cancels = delays_cancels
        self._calls = 0
        #: The runs whose leases it has given up as strays, and not claimed again.
        self._given_up = set()
        #: Faults for the next appends, and the time until which every call fails.
        self.faults = []
        self.down_until = 0.0

    @contextlib.asynccontextmanager
    async def connect(self, *, lease):
        yield self

    def now(self):
        return self._inner.now()

    async def _travel(self):
        seconds = self._world.pick(*self._latencies)
        if seconds is not None:
            await trio.sleep(seconds)
        if self._process.dead or (trio.current_time() < self.down_until and not self._world.calm):
            await trio.lowlevel.checkpoint()
            raise JournalError("the journal is out of reach")

    async def _call(self, method, *args):
        """The request and the reply each take time, and each may be lost."""
        self._calls += 1
        if self._calls > _MOST_CALLS:
            raise Runaway(f"{self._process.name} calls the journal without end")
        await self._travel()
        reply = await method(*args)
        await self._travel()
        return reply

    async def append(self, commits):
        if self._world.is_flaky and not self._world.calm and not self.faults and self._world.chance(0.2):
            self._process.suffer("lost reply and outage", times=1)
        fault = self.faults.pop() if self.faults and not self._world.calm else None
        if fault is not None:
            self._world.note(self._process.name, fault)
        if fault == "failed commit":
            raise JournalError("the disk is full")
        outcomes = await self._call(self._store, commits)
        if fault == "stalled reply":
            await trio.sleep_forever()
        if fault == "lost reply and outage":
            self.down_until = trio.current_time() + self._world.pick(0.001, 0.3)
        if fault is not None:
            raise JournalError("the connection was lost")
        return outcomes

    async def _store(self, commits):
        cancelled = {append.log for commit in commits for append in commit.appends if _stops_in(append)}
        if cancelled and self._delays_cancels and not self._world.calm:
            await self._let_another_overtake(cancelled)
        return self._judged(commits, await self._inner.append(commits))

    async def _let_another_overtake(self, logs):
        """The worst that can befall a cancel: it is on its way for just as long as it takes to lose its race."""
        world, seen = self._world, len(self._world.stored)
        with trio.move_on_after(0.7) as scope:
            world.held_back.append(span := [trio.current_time(), scope.deadline])
            while not any(log in logs for _, log, *_ in world.stored[seen:]):
                await world.next_commit.wait()
        span[1] = trio.current_time()
        await self._travel()

    def _judged(self, commits, outcomes):
        world, name = self._world, self._process.name
        for commit, outcome in zip(commits, outcomes, strict=True):
            if outcome is not Outcome.COMMITTED:
                world.note(name, outcome.value, *(append.log for append in commit.appends))
                if outcome is Outcome.CONFLICT:
                    self._lost(commit)
                continue
            for append in commit.appends:
                self._stored(commit, append)
        return outcomes

    def _lost(self, commit):
        world, name = self._world, self._process.name
        stops = {
            (append.log.lstrip("~"), json.loads(data).get("reason"))
            for append in commit.appends
            for data in _stops_in(append)
        }
        for run_id, reason in stops:
            if reason == reason_for(run_id) and (name, run_id) in world.tries_left:
                world.tries_left[name, run_id] -= 1
                if world.tries_left[name, run_id] < 0:
                    world.fail("prompt cancel", f"the cancel of {run_id} in {name} keeps losing its race")

    def _stored(self, commit, append):
        world, name = self._world, self._process.name
        if _stops_in(append):
            for process in world.processes:
                world.tries_left.pop((process.name, append.log.lstrip("~")), None)
        if append.events and append.log.startswith("~~"):
            target = json.loads(append.events[0][1]).get("target")
            world.orders.setdefault((append.log[2:], target), world.position + len(append.events))
            world.note(name, "order", append.log[2:])
        if append.run is not None:
            if not append.expected and append.log in world.deleted:
                world.note(name, "reused id", append.log)
            world.identities[append.log] = append.identity
            for wait in append.opened:
                if world.records.setdefault(wait.id, append.identity) != append.identity:
                    world.fail("approval", f"{wait.id} was the id of a deleted run's record")
        if append.fence is Fence.TAKE:
            world.holders[append.log] = name
        if append.delete and not append.log.startswith("~"):
            world.deleted.add(append.log)
            world.gone.add((append.log, world.identities.pop(append.log)))
            world.note(name, "deleted", append.log)
        if append.events:
            world.position += len(append.events)
            world.stored.append((commit.id, append.log, append.expected, append.events))
            world.last_activity = trio.current_time()
            world.next_commit.set()
            world.next_commit = trio.Event()
            world.writers[commit.id, append.log] = name, world.holders.get(append.log)
            world.note(name, "commit", append.log, append.expected, *(kind for kind, _ in append.events))
            world.on_commit(append)
        if append.ended:
            world.holders.pop(append.log, None)
        elif append.fence is Fence.RELEASE:
            world.holders.pop(append.log, None)
            world.note(name, "release", append.log)

    async def claim(self, where, need, limit):
        return await self._call(self._claim, where, need, limit)

    async def _claim(self, where, need, limit):
        leases = await self._inner.claim(where, need, limit)
        for lease in leases:
            if lease.run_id in self._given_up and lease.run_id in self._process.awake:
                self._world.fail(
                    "one actor", f"{self._process.name} claimed {lease.run_id} for a second actor"
                )
            holder = self._world.holders.get(lease.run_id)
            if any(one.name == holder and one.is_healthy for one in self._world.processes):
                self._world.fail("leases", f"{lease.run_id} was taken from {holder}, which is healthy")
            self._given_up.discard(lease.run_id)
            self._world.holders[lease.run_id] = self._process.name
            self._world.note(self._process.name, "takeover" if lease.taken_over else "claim", lease.run_id)
        return leases

    async def read(self, *args):
        return await self._call(self._inner.read, *args)

    async def snapshot(self, log):
        self._world.note(self._process.name, "snapshot read", log)
        return await self._call(self._inner.snapshot, log)

    async def feed(self, *args):
        return await self._call(self._inner.feed, *args)

    async def position(self):
        return await self._call(self._inner.position)

    async def reuses(self, run_id):
        return await self._call(self._inner.reuses, run_id)

    async def runs(self, where, after, limit):
        return await self._call(self._inner.runs, where, after, limit)

    async def waiting(self, *args):
        return await self._call(self._inner.waiting, *args)

    async def count_waiting(self, *args):
        return await self._call(self._inner.count_waiting, *args)

    async def audit(self, *args):
        return await self._call(self._inner.audit, *args)

    async def figures(self):
        return await self._call(self._inner.figures)

    async def release(self, keep):
        await self._call(self._release, keep)

    async def _release(self, keep):
        world, name = self._world, self._process.name
        await self._inner.release(keep)
        for run_id in [one for one, holder in world.holders.items() if holder == name and one not in keep]:
            del world.holders[run_id]
            world.note(name, "stray lease", run_id)
            self._given_up.add(run_id)
            if run_id in self._process.awake:
                world.fail("one actor", f"{name} gave up the lease of {run_id}, which its actor holds")

    async def heartbeat(self):
        await self._call(self._inner.heartbeat)

    async def due(self, limit):
        return await self._call(self._inner.due, limit)

    async def changes(self):
        logs = await self._inner.changes()
        if self._news_lag:
            await trio.sleep(self._world.pick(0, self._news_lag))
        await self._travel()
        return logs
