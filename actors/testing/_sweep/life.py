"""One worker's life in a trial: the points that it passes, and the blow that it takes at one of them."""

from __future__ import annotations

import contextvars
import logging
from collections import Counter
from collections.abc import Collection
from typing import Literal, TypeAlias

import trio

from ..._define.host import Host
from .witness import Witness

Blow: TypeAlias = Literal["cancel", "crash"]

#: The life that the current task belongs to.
LIFE: contextvars.ContextVar[Life | None] = contextvars.ContextVar("actors.testing.life", default=None)


class Killed(Exception):
    """Ends an effect that a dead worker was about to perform."""


class Life:
    def __init__(self, blow: Blow, target: str | None, witness: Witness, host: Host) -> None:
        self.blow = blow
        self.witness = witness
        self.host = host
        self._target = target
        #: Every point that was passed, and how many of them came before the run first got further.
        self.points: list[str] = []
        self.recovery: int | None = None
        self.hit = False
        self.in_commit = False
        #: Cancelled by a crash.
        self.scope = trio.CancelScope()
        #: Set when the target is reached, and when the blow has been dealt.
        self.struck = trio.Event()
        self.landed = trio.Event()
        self._counts = Counter[str]()

    @property
    def dead(self) -> bool:
        return self.hit and self.blow == "crash"

    def numbered(self, name: str) -> str:
        """Points are named for what happens there, not counted, so that a name holds in any schedule."""
        self._counts[name] += 1
        return name if self._counts[name] == 1 else f"{name} #{self._counts[name]}"

    def passes(self, point: str, aliases: Collection[str] = ()) -> bool:
        """Note a point, from any thread or loop. True if it is the target, and the caller is to `strike`."""
        if self.hit:
            return False
        self.points.append(point)
        self.hit = self._target == point or self._target in aliases
        return self.hit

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
    life = LIFE.get()
    return life is None or not life.dead
