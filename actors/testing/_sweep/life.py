"""One worker's life in a trial: the points that it passes, and the blow that it takes at one of them."""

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

Blow: TypeAlias = Literal["cancel", "crash"]

# The course that the current task belongs to.
_COURSE: contextvars.ContextVar[Course | None] = contextvars.ContextVar("actors.testing.course", default=None)

# There is no run to cancel yet.
_TOO_EARLY = "before committing run_started"


class Killed(Exception):
    """Ends an effect that a dead worker was about to perform."""


class Life(Course):
    has_runtime = True

    def __init__(
        self,
        target: str | None,
        timeout: float,
        order: Order | None,
        *,
        blow: Blow,
        witness: Witness,
        host: Host,
    ) -> None:
        super().__init__(target, timeout, order)
        self.blow = blow
        self.witness = witness
        self.host = host
        #: How many of the points came before the run first got further.
        self.recovery: int | None = None
        self.in_commit = False
        #: Cancelled by a crash.
        self.scope = trio.CancelScope()
        #: Set when the target is reached, and when the blow has been dealt.
        self.struck = trio.Event()
        self.landed = trio.Event()

    @property
    def dead(self) -> bool:
        return self.hit and self.blow == "crash"

    def worth_trying(self, *, is_first: bool) -> list[Point]:
        points = self.points if is_first else self.points[: self.recovery]
        return [point for point in points if point.name != _TOO_EARLY or self.blow == "crash"]

    def strike(self) -> None:
        self.struck.set()
        if self.dead:
            self.scope.cancel()
            self.landed.set()

    async def take_blow(self) -> None:
        """Return once the worker is dead or the cancel is stored, even if that cancels the caller."""
        self.strike()
        # Whoever runs the life sets `landed` at the latest when the trial's time is up.
        with trio.CancelScope(shield=True):
            await self.landed.wait()


def from_the_living(record: logging.LogRecord) -> bool:
    """A log filter: a killed process says nothing more."""
    life = _COURSE.get()
    return not isinstance(life, Life) or not life.dead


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
