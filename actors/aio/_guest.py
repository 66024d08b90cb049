"""From asyncio to Trio: jobs, and the one guest run that a thread has for as long as it has jobs.

The runtime is written for Trio, which can run as a guest of another loop, in the same thread. So nothing needs a
lock: a call from asyncio becomes a job, a Trio task for which the caller waits on a future. The guest starts with
the first job and ends with the last, so a host has nothing to set up or shut down.
"""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
import sys
import threading
from collections import deque
from collections.abc import Awaitable, Callable, Iterator
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import trio

from ._ctrl_c import CtrlC

if TYPE_CHECKING:
    from trio.testing import MockClock

T = TypeVar("T")


class _Thread(threading.local):
    guest: _Guest | None = None


_thread = _Thread()


def running_loop() -> asyncio.AbstractEventLoop:
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        raise RuntimeError("actors.aio needs an asyncio loop: under Trio, use actors.open_runtime") from None


async def stay_awake() -> None:
    """Let asyncio take a turn before Trio sleeps, as it often has more for Trio at once.

    A guest sleeps in another thread, and waking it from there costs more than a short call does.
    """
    await trio.lowlevel.cancel_shielded_checkpoint()


class Waker:
    """Wakes one asyncio task, from either side. It does nothing once that task's loop is closed."""

    def __init__(self) -> None:
        self.loop = running_loop()
        self._woken: asyncio.Future[None] | None = None

    def wake(self) -> None:
        if self._woken is not None and not self.loop.is_closed():
            # Asking first whether it is done would not do: under `asyncio.run`, Ctrl-C can cancel it in between.
            with contextlib.suppress(asyncio.InvalidStateError):
                self._woken.set_result(None)
            self._woken = None

    def woken(self) -> asyncio.Future[None]:
        """What the next `wake` completes."""
        self._woken = self.loop.create_future()
        return self._woken


class Job(Waker, Generic[T]):
    """A Trio task that is started from asyncio, with the context variables of the task that starts it."""

    def __init__(self, function: Callable[[], Awaitable[T]], clock: MockClock | None = None) -> None:
        super().__init__()
        self.clock = clock
        self.context = contextvars.copy_context()
        self.error: BaseException | None = None
        self._function = function
        self._scope = trio.CancelScope()
        self._value: T
        self._done = False
        _admit(self)

    async def run(self) -> None:
        try:
            with self._scope:
                self._value = await self._function()
        except BaseException as error:
            self.error = error

    def cancel(self) -> None:
        self._scope.cancel()

    def finish(self) -> None:
        self._done = True
        self.wake()

    async def wait(self) -> None:
        """Until it ends or `wake` is called. Cancelling this cancels the job, and waits until it has ended."""
        try:
            if not self._done:
                await self.woken()
        except asyncio.CancelledError:
            await self.stop()
            raise

    async def result(self) -> T:
        """Wait, and give what it returned or raise what it raised."""
        await self.wait()
        if self.error is None:
            return self._value
        try:
            raise self.error
        finally:
            self.error = None  # its traceback now leads back here

    async def stop(self) -> None:
        """Cancel the job and wait until it has ended. A cancel that comes meanwhile is raised afterwards."""
        if self.loop.is_closed():
            return  # the garbage collector is closing the coroutine that waited, and nothing can wait any more
        self.cancel()
        cancel: asyncio.CancelledError | None = None
        with _shielded_from_anyio():
            while not self._done:
                try:
                    await self.woken()
                except asyncio.CancelledError as error:
                    cancel = error
        if cancel is not None:
            raise cancel


def _shielded_from_anyio() -> contextlib.AbstractContextManager[object]:
    """A cancelled anyio scope cancels its task again on each turn of the loop, which would spin the CPU."""
    anyio = sys.modules.get("anyio")
    return contextlib.nullcontext() if anyio is None else anyio.CancelScope(shield=True)


@contextlib.contextmanager
def woken_if_abandoned(wake: Callable[[], None]) -> Iterator[None]:
    """For a Trio task that waits for a callback of the host's loop, which never comes once that loop is closed."""
    assert _thread.guest is not None
    waiting = _thread.guest.waiting_for_loop
    waiting.add(wake)
    try:
        yield
    finally:
        waiting.discard(wake)


def _admit(job: Job[Any]) -> None:
    if _thread.guest is None:
        _thread.guest = _Guest(job.loop, job.clock)
    if _thread.guest.loop.is_closed():
        _thread.guest.wind_up_on(job.loop)
    if _thread.guest.loop is not job.loop:
        raise RuntimeError(
            "a runtime is still open on another asyncio loop of this thread: leave it, or close that loop, first"
        )
    _thread.guest.admit(job)


class _Guest:
    """The last job is finished only once Trio has, so that nothing is left on a loop that then closes.

    A host may close its loop all the same. Trio allows a thread one run, and that can only be ended by running
    it. So the thread's next loop takes the guest over, and winds it up before it starts its own.
    """

    def __init__(self, loop: asyncio.AbstractEventLoop, clock: MockClock | None) -> None:
        self.loop = loop
        self.waiting_for_loop: set[Callable[[], None]] = set()
        self._clock = clock
        self._jobs: set[Job[Any]] = set()
        self._idle = trio.Event()
        #: Jobs that came while Trio was ending, and are for the next guest.
        self._late: list[Job[Any]] = []
        #: Trio's next turn, if it is due. It is kept here, since a loop that closes drops its callbacks.
        self._turns: deque[Callable[[], object]] = deque()
        #: The async generator hooks of the loop that took this guest over. Trio restores the closed loop's.
        self._hooks: tuple[Any, Any] | None = None
        self._ctrl_c = CtrlC()
        self._ctrl_c.install()
        contextvars.Context().run(self._start)

    def _start(self) -> None:
        trio.lowlevel.start_guest_run(
            self._main,
            run_sync_soon_threadsafe=self._soon_from_thread,
            run_sync_soon_not_threadsafe=self._soon,
            done_callback=self._ended,
            host_uses_signal_set_wakeup_fd=True,
            clock=self._clock,
        )

    def _soon(self, turn: Callable[[], object]) -> None:
        self._turns.append(turn)
        self.loop.call_soon(self._take_turn)

    def _soon_from_thread(self, turn: Callable[[], object]) -> None:
        self._turns.append(turn)
        with contextlib.suppress(RuntimeError):  # the loop is closed
            self.loop.call_soon_threadsafe(self._take_turn)

    def _take_turn(self) -> None:
        if self._turns:
            self._turns.popleft()()

    def wind_up_on(self, loop: asyncio.AbstractEventLoop) -> None:
        self.loop, self._hooks, self._late = loop, sys.get_asyncgen_hooks(), []
        for job in self._jobs:
            job.cancel()
        while self.waiting_for_loop:
            self.waiting_for_loop.pop()()
        loop.call_soon(self._take_turn, context=contextvars.Context())

    async def _main(self) -> None:
        with contextlib.nullcontext() if self._clock is None else _woken_by_jumps(self._clock):
            await self._idle.wait()

    def admit(self, job: Job[Any]) -> None:
        if self._idle.is_set() or self._hooks is not None:
            self._late.append(job)
        elif job.clock is not None and job.clock is not self._clock:
            raise RuntimeError("the runtimes that are open on one loop share one clock")
        else:
            trio.lowlevel.spawn_system_task(self._see_through, job, name="actors.aio", context=job.context)
            self._jobs.add(job)

    async def _see_through(self, job: Job[Any]) -> None:
        await job.run()
        if len(self._jobs) == 1:
            self._idle.set()
        else:
            self._jobs.remove(job)
            job.finish()
            await stay_awake()

    def _ended(self, outcome: Any) -> None:
        _thread.guest = None
        self._ctrl_c.remove()
        if self._hooks is not None:
            sys.set_asyncgen_hooks(*self._hooks)
        for job in self._jobs:
            job.error = getattr(outcome, "error", job.error)
            job.finish()
        for job in self._late:
            try:
                _admit(job)
            except Exception as error:
                job.error = error
                job.finish()


@contextlib.contextmanager
def _woken_by_jumps(clock: MockClock) -> Iterator[None]:
    """A guest that sleeps would not notice a jump that is made from outside it."""
    token, jump = trio.lowlevel.current_trio_token(), clock.jump

    def jump_and_wake(seconds: float) -> None:
        jump(seconds)
        token.run_sync_soon(lambda: None)

    vars(clock)["jump"] = jump_and_wake
    try:
        yield
    finally:
        del vars(clock)["jump"]
