"""One worker of a trial: the points that it passes, and the fault that it meets at one of them.

A fault is a cancel of the run, or a crash of the worker. No process is killed for a crash. The worker's tasks are
cancelled, and from then on its journal and its effects refuse to act, so the next worker finds what a kill would leave.
"""

from __future__ import annotations

import contextlib
import contextvars
import logging
from collections.abc import Iterator
from typing import Literal, TypeAlias

import trio

from ..._define.host import Host
from .orders import Order
from .points import Course, Point
from .witness import Witness

Fault: TypeAlias = Literal["cancel", "crash"]

# The course that the current task belongs to.
_COURSE: contextvars.ContextVar[Course | None] = contextvars.ContextVar("actors.testing.course", default=None)

# There is no run to cancel yet.
_TOO_EARLY = "before committing run_started"


class Killed(Exception):
    """Ends an effect that a dead worker was about to perform."""


class Worker(Course):
    has_runtime = True

    def __init__(
        self,
        target: str | None,
        timeout: float,
        order: Order | None,
        *,
        fault: Fault,
        witness: Witness,
        host: Host,
    ) -> None:
        super().__init__(target, timeout, order)
        self.fault = fault
        self.witness = witness
        self.host = host
        #: How many of the points came before the run first got further.
        self.recovery: int | None = None
        self.in_commit = False
        #: Cancelled by a crash.
        self.scope = trio.CancelScope()
        #: Set when the target is reached, and when the fault has been dealt.
        self.struck = trio.Event()
        self.landed = trio.Event()

    @property
    def dead(self) -> bool:
        return self.hit and self.fault == "crash"

    def worth_trying(self, *, is_first: bool) -> list[Point]:
        points = self.points if is_first else self.points[: self.recovery]
        return [point for point in points if point.name != _TOO_EARLY or self.fault == "crash"]

    def strike(self) -> None:
        self.struck.set()
        if self.dead:
            self.scope.cancel()
            self.landed.set()

    async def take_fault(self) -> None:
        """Return once the worker is dead or the cancel is stored, even if that cancels the caller."""
        self.strike()
        # The trial sets `landed` at the latest when the trial's time is up.
        with trio.CancelScope(shield=True):
            await self.landed.wait()


def is_from_a_live_worker(record: logging.LogRecord) -> bool:
    """A log filter: a killed process says nothing more."""
    worker = _COURSE.get()
    return not isinstance(worker, Worker) or not worker.dead


@contextlib.contextmanager
def watching_spawns(course: Course, tasks: set[trio.lowlevel.Task]) -> Iterator[None]:
    """Add to `tasks` each Trio task that the block starts, directly or not."""

    class Watcher(trio.abc.Instrument):
        def task_spawned(self, task: trio.lowlevel.Task) -> None:
            if task.context.get(_COURSE) is course:
                tasks.add(task)

    with contextlib.ExitStack() as stack:
        stack.callback(_COURSE.reset, _COURSE.set(course))
        if trio.lowlevel.in_trio_task():
            trio.lowlevel.add_instrument(watcher := Watcher())
            stack.callback(trio.lowlevel.remove_instrument, watcher)
        yield
