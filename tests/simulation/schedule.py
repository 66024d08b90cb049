"""One schedule: a storm of faults and decisions, then calm, in which every run must come to its end."""

import contextlib
import functools
import logging
import traceback
from unittest import mock

import trio

from actors._core.decide import change, ending, starting
from actors._core.format import snapshot
from actors._runtime.api import cursors
from actors._runtime.store import deleting, folds, history, interests, pace, reading
from actors._runtime.worker import stopping_trees
from actors.abc import Filter
from actors.journals import _check, memory

from . import checks, people
from .agents import draw_agents
from .journal import FaultyJournal
from .process import CANCEL_GRACE, FAULTS, JOURNAL_TIMEOUT, LEASE, Process, draw_limits
from .seeding import PROCESS, Scheduler, run_seeded, task_names
from .world import Runaway, World

_STORM = 6.0
# Longer than any tool, lease, pause or backoff: after so long with no commit, nothing more will happen.
_QUIET = 12.0
_MOST_STEPS = 100_000
_MOST_ROUNDS = 60
_LATENCIES = ((None,), (None,), (None,), (None, None, 0), (None, None, None, 0, 0.001, 0.01))
_ITERATORS = {"approvals": "approval", "questions": "input", "deferred": "deferred", "in_doubt": "in_doubt"}
_TINY = {
    "SNAPSHOT_FROM": (2, snapshot, _check),
    "FIRST_PAGE": (2, reading, folds),
    "PAGE_ROWS": (3, reading, history, interests, cursors, deleting),
    "RUNS_AT_ONCE": (1, ending, starting, stopping_trees),
    "_SLICE": (5, pace),
    "_FULL": (3, change),
    "_COSTLY": (1, folds),
}


def simulate(seed):
    """Play a seed, and give its `World`. Its `broken` lists what went wrong."""
    schedule = Schedule(World(seed))
    logger, handler = logging.getLogger("actors"), _Complaints(schedule.world)
    logger.addHandler(handler)
    propagate, logger.propagate = logger.propagate, False
    try:
        with _in_its_own_world(schedule.world):
            run_seeded(schedule.play, seed, schedule.scheduler)
    except (Exception, BaseExceptionGroup, Runaway) as error:
        runaway = isinstance(error.__cause__ or error, Runaway)
        schedule.world.fail("liveness" if runaway else "errors", "".join(traceback.format_exception(error)))
    finally:
        logger.removeHandler(handler)
        logger.propagate = propagate
    return schedule.world


@contextlib.contextmanager
def _in_its_own_world(world):
    """A wall clock that can be stepped and, for one seed in three, sizes at which every run counts as large."""
    real_clock = memory.wall_clock

    def wall_clock():
        clock = real_clock()
        return lambda: clock() + world.clock_steps

    with contextlib.ExitStack() as stack:
        stack.enter_context(mock.patch.object(memory, "wall_clock", wall_clock))
        for name, (value, *modules) in _TINY.items() if world.chance(1 / 3) else ():
            for module in modules:
                stack.enter_context(mock.patch.object(module, name, value))
        yield


class _Complaints(logging.Handler):
    """The runtime survives its own bugs and logs them. Here that is a failure."""

    def __init__(self, world):
        super().__init__(logging.ERROR)
        self._world = world

    def emit(self, record):
        process = PROCESS.get()
        excused = (
            process is not None
            and process.unsure
            and any(words in record.getMessage() for words in ("cannot go on", "cancelled"))
        )
        # One who cancels a run may give up waiting if its worker is at fault, or if the journal has used up
        # the time that it is allowed, as it does when it holds back the cancel of one sub-agent after another.
        is_slow = round(self._world.seconds_held_back(CANCEL_GRACE + JOURNAL_TIMEOUT), 6) >= JOURNAL_TIMEOUT
        if "not seen to end" in record.getMessage():
            excused = is_slow or any(one.unsure for one in self._world.processes)
        # In the same way the time may run out before the cancel is stored, or in a shutdown.
        ran_out = any(words in record.getMessage() for words in ("took too long", "the runtime is closed"))
        excused = excused or (is_slow and ran_out)
        if not excused and not (process is not None and process.dead):
            self._world.fail("errors", f"the runtime logged: {self.format(record)}")


class Schedule:
    def __init__(self, world):
        self.world = world
        pick, rng = world.pick, world.rng
        self.scheduler = Scheduler(rng, pick(0, 0, 0.1, 0.4), self._before_step)
        self._agents = draw_agents(world)
        self._limits = draw_limits(world)
        self._make_journal = functools.partial(
            FaultyJournal,
            latencies=pick(*_LATENCIES),
            news_lag=pick(0, 0.05, 0.7),
            delays_cancels=world.chance(0.4),
        )
        if world.chance(0.15):
            self._make_journal = functools.partial(FaultyJournal, latencies=(None,))
        self._claims = [
            "all",
            *(pick("all", "all", "own", "none") for _ in range(pick(0, 0, 1, 1, 1, 1, 1, 2))),
        ]
        # Faults are placed by step and meddling by commit, so both fall where the work is.
        size = 8 if world.reached["wide tree"] or world.reached["deep tree"] else 1
        self._faults = {
            rng.randrange(15, size * pick(60, 120, 300)): pick(*FAULTS) for _ in range(pick(0, 1, 2, 3, 4))
        }
        self._meddling = {
            rng.randrange(size * pick(4, 12)): pick(*people.MEDDLING)
            for _ in range(pick(0, 1, 1, 2) + (size > 1))
        }
        self._steps = self._commits = 0
        self._listeners = []
        self._task_counts = set()
        self._over = False
        world.on_commit = self._committed

    def _before_step(self, process):
        self._steps += 1
        if self._steps > _MOST_STEPS:
            raise Runaway("the tasks never come to rest")
        if self._steps in self._faults and not self.world.calm:
            fault = self._faults.pop(self._steps)
            if not self._is_worth_hitting(process):
                self._faults[self._steps + 1] = fault
            else:
                process.suffer(fault)

    def _is_worth_hitting(self, process):
        if process is None or process.dead or process.paused:
            return False
        return process.name in self.world.holders.values() or self.world.chance(0.05)

    def _committed(self, append):
        world = self.world
        if world.calm or append.run is None:
            return
        if (errand := self._meddling.get(self._commits)) is not None:
            self._send_anyone(errand, world.pick(append.log, append.log.partition("~")[0]))
        self._commits += 1
        if append.ended and append.run.parent_id is None and world.chance(0.15):
            self._send_anyone(people.delete, self._agents["top"], append.log, append.run.session_id)
        if any(kind == "tool_detached" for kind, _ in append.events) and world.chance(0.3):
            self._send_anyone(
                people.stop_the_next_turn, self._agents["top"], append.log, append.run.session_id
            )
        for wait in append.opened:
            for _ in range(world.pick(1, 2, 3) if world.is_teamwork else world.pick(0, 1, 1, 1, 2)):
                self._send_anyone(people.review, wait.id)

    def _send_anyone(self, errand, *args):
        if able := [process for process in self.world.processes if process.runtime is not None]:
            self.world.pick(*able).do(errand, *args)

    async def _keep_running(self, letter, claim):
        world, lives = self.world, 0
        while not self._over:
            lives += 1
            process = Process(world, f"{letter}{lives}", self.scheduler)
            world.processes.append(process)
            options = {"agents": [self._agents["top"]], "claim": claim, "limits": self._limits}
            await process.live(self._make_journal, self._opened, **options)
            world.last_activity = trio.current_time()
            await trio.sleep(world.pick(0, 0.05, 1))

    def _opened(self, process):
        if not process.dead and self.world.chance(0.2):
            kind, heard = self.world.pick(*_ITERATORS), set()
            self._listeners.append((process, _ITERATORS[kind], heard))
            process.do(people.listen, kind, heard)

    async def play(self):
        world = self.world
        async with world.journal.connect(lease=LEASE) as self._journal, trio.open_nursery() as world.nursery:
            for letter, claim in zip("ABC", self._claims, strict=False):
                world.nursery.start_soon(self._keep_running, letter, claim)
            await self._storm()
            world.calm = True
            world.note("", "calm")
            await self._see_through()
            await self._prompt_once_more()
            await checks.check_all(world, self._agents, self._limits, self._journal)
            await self._close()

    async def _storm(self):
        world = self.world
        session = world.pick(None, "shared", "shared")
        await trio.sleep(0.05)
        for number in range(world.pick(1, 1, 1, 1, 1, 2, 2, 3)):
            for _ in range(2 if world.chance(0.1) else 1):
                self._send_anyone(people.start, self._agents["top"], f"r{number}", session)
            await trio.sleep(world.pick(0, 0, 0.01, 1))
        calls = [call for call in self._agents["top"].model.calls() if "n" in call.arguments]
        for _ in range(world.pick(1, 2, 3) if calls and world.chance(0.25) else 0):
            self._send_anyone(people.guard, self._agents["top"], calls[0], "guarded", session)
        await trio.sleep(_STORM)

    async def _see_through(self):
        """Nobody nudges the runtimes here, so a lost wake-up shows as a run that stands still."""
        world = self.world
        for _ in range(_MOST_ROUNDS):
            world.last_activity = trio.current_time()
            while trio.current_time() < world.last_activity + _QUIET:
                await trio.sleep_until(world.last_activity + _QUIET)
            if world.clock_steps < 0 and (await self._journal.due(1)).run_ids:
                # A clock that was put back may have moved a deadline to this very moment.
                await trio.sleep(_QUIET)
            waits = [wait for _, wait in await self._journal.waiting(Filter(), None, 0, 1000)]
            await self._check_at_rest(waits)
            runs = [run for _, run in await self._journal.runs(Filter(), 0, 10_000)]
            untaken = [run for run in runs if checks.is_left_for_its_caller(world, self._journal, run)]
            if not (waits or untaken) or world.broken:
                break
            for run in untaken:
                self._send_anyone(people.cancel, run.run_id)
            for wait in waits:
                self._send_anyone(people.review, wait.id)
        for process in world.processes:
            if left := [errand for errand in process.errands if errand != "listen"]:
                world.fail("liveness", f"{left} never returned in {process.name}")

    async def _prompt_once_more(self):
        world = self.world
        world.is_ending = True
        runs = [run for _, run in await self._journal.runs(Filter(), 0, 10_000)]
        # The run of a background call is the only one that has its parent's agent.
        calls = [run for run in runs if run.parent_id is not None and run.agent == "top"]
        for session in dict.fromkeys(run.session_id for run in calls):
            self._send_anyone(people.prompt_once_more, self._agents["top"], session)
        if calls:
            await self._see_through()

    async def _check_at_rest(self, waits):
        world = self.world
        if not await checks.check_at_rest(world, self._journal, waits):
            live = [process for process in world.processes if process.runtime is not None]
            self._task_counts |= {len(task_names(process)) - len(process.errands) for process in live}
        # The last count is taken when every run has ended.
        if len(self._task_counts) > 1:
            world.fail("waits", f"runs that sleep hold tasks: idle runtimes had {sorted(self._task_counts)}")
        for process, kind, heard in self._listeners:
            missed = [wait.id for wait in waits if wait.kind == kind and wait.id not in heard]
            if missed and process.runtime is not None:
                world.fail("liveness", f"the iterator in {process.name} never gave {missed}")

    async def _close(self):
        self._over = True
        for process in self.world.processes:
            if process.runtime is not None:
                process.suffer(self.world.pick("graceful shutdown", "abrupt shutdown"))
        for process in self.world.processes:
            with trio.move_on_after(100):
                await process.gone.wait()
            if not process.gone.is_set():
                self.world.fail("liveness", f"{process.name} never left its runtime: {task_names(process)}")
        self.world.nursery.cancel_scope.cancel()
