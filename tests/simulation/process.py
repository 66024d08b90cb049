"""A simulated process: one runtime, which can be killed, paused and shut down."""

import contextlib

import trio

import actors
from actors.abc import Observer

from .seeding import PROCESS

LEASE = 3.0
JOURNAL_TIMEOUT = 2
CANCEL_GRACE = 1
FAULTS = (
    *("crash", "crash", "power cut", "pause", "pause past the lease", "pause past the lease"),
    *("graceful shutdown", "abrupt shutdown", "outage", "clock step"),
    *("failed commit", "lost reply", "lost reply and outage", "stalled reply"),
)


def draw_limits(world):
    pick = world.pick
    return actors.Limits(
        lease=LEASE,
        journal_timeout=JOURNAL_TIMEOUT,
        cancel_grace=CANCEL_GRACE,
        shutdown_grace=pick(0, 1),
        drain_timeout=pick(0.5, 6),
        sleep_after=pick(0, 0.01, 1),
        awake_runs=pick(1, 2, 100, 100),
        concurrent_tools=pick(1, 2, 100, 100),
        concurrent_models=pick(1, 100),
        mailbox=pick(1, 2, 100, 100),
        background_calls=pick(1, 100, 100),
        outcome_chain=pick(1, 2),
        events_per_run=pick(*[1000] * 15, 8),
    )


class Process(Observer):
    def __init__(self, world, name, scheduler):
        self.world = world
        self.name = name
        self.runtime = None
        self.dead = False
        self.paused = False
        #: Whether it may have lost a lease without knowing.
        self.unsure = False
        #: What its host is in the middle of.
        self.errands = []
        self.gone = trio.Event()
        self._scheduler = scheduler
        self._journal = None
        self._host = None
        self._leave = trio.Event()
        self._scope = trio.CancelScope()
        self._hung_up = trio.Event()

    async def live(self, make_journal, on_open, **options):
        """Return once the journal has seen its connection close."""
        async with self.world.journal.connect(lease=LEASE) as connection:
            self._journal = make_journal(self, connection)
            self.world.nursery.start_soon(self._main, on_open, options)
            await self._hung_up.wait()

    async def _main(self, on_open, options):
        PROCESS.set(self)
        self.world.note(self.name, "open", options["claim"])
        # Only a runtime with no observer decides on a snapshot.
        observer = self.world.pick(self, None)
        with self._scope:
            async with (
                actors.open_runtime(self._journal, observer=observer, **options) as runtime,
                trio.open_nursery() as self._host,
            ):
                self.runtime = None if self.dead else runtime
                on_open(self)
                try:
                    await self._leave.wait()
                finally:
                    self.runtime = None
                self._host.cancel_scope.cancel()
        self.gone.set()
        if not self.dead:
            self.world.note(self.name, "closed")
            self._hung_up.set()

    @property
    def is_healthy(self):
        return self.runtime is not None and not self.unsure

    @property
    def awake(self):
        """The runs that have an actor here. No public name tells."""
        return () if self.runtime is None else self.runtime._supervisor.actors

    def do(self, errand, *args):
        """Have the process's host do something."""
        self._host.start_soon(self._do, self.runtime, errand, args)

    async def _do(self, runtime, errand, args):
        PROCESS.set(self)
        self.errands.append(errand.__name__)
        try:
            await errand(self, runtime, *args)
        except actors.JournalError as error:
            if not (self.unsure or self.dead):
                self.world.fail("errors", f"{errand.__name__} in {self.name} raised {error!r} with no fault")
        except actors.NotFound:
            if not self.world.deleted:
                raise
        finally:
            self.errands.remove(errand.__name__)

    def begins(self, what, run_id, *details):
        """A tool's body or a model call begins."""
        world = self.world
        world.note(self.name, what, run_id, *details)
        world.last_activity = trio.current_time()
        if self.unsure:
            return
        if world.holders.get(run_id) != self.name:
            world.fail("fencing", f"{self.name} began a {what} of {run_id} without its lease")
        cancelled = [one for one, identity in world.cancelled if world.identities.get(one) == identity]
        if any(run_id == one or run_id.startswith(one + "~") for one in cancelled):
            world.fail("cancel wins", f"{self.name} began a {what} of {run_id} after cancel() had returned")

    def suffer(self, fault, times=None):
        world = self.world
        self.unsure = self.unsure or not ("shutdown" in fault or fault == "clock step")
        if fault in FAULTS[-4:]:
            self._journal.faults += [fault] * (times or world.pick(1, 1, 4))
            return
        world.note(self.name, fault)
        match fault:
            case "crash":
                self.crash()
            case "power cut":
                self.crash(noticed=False)
            case "pause":
                self._pause(world.pick(0.005, 0.7))
            case "pause past the lease":
                self._pause(LEASE + world.pick(0.1, 2))
            case "graceful shutdown":
                self._leave.set()
            case "abrupt shutdown":
                self._scope.cancel()
            case "clock step":
                world.clock_steps += world.pick(-3600, -10, 10, 3600)
            case "outage":
                self._journal.down_until = trio.current_time() + world.pick(0.001, 0.3, LEASE + 1)

    def crash(self, *, noticed=True):
        """From now on nothing that its tasks do reaches the journal or the world."""
        self.dead, self.runtime = True, None
        self._scope.cancel()
        self._resume()
        if noticed:
            self._hung_up.set()
        else:
            self._after(LEASE + 2, self._hung_up.set)

    def _pause(self, seconds):
        self.paused = True
        self._after(seconds, self._resume)

    def _resume(self):
        if self.paused:
            self.paused = False
            self.world.note(self.name, "resume")
            self._scheduler.let_go()

    def _after(self, seconds, action):
        async def later():
            await trio.sleep(seconds)
            action()

        # With no context of its own, it belongs to no process and is not paused with this one.
        self.world.outside.run(self.world.nursery.start_soon, later)

    def committed(self, state, events):
        if not self.dead:
            self.world.states.append(state)

    def trace(self, run_id):
        return None

    def working(self, state, call_id):
        return contextlib.nullcontext()
