"""When a run that may be what kills workers is let into this one."""

from __future__ import annotations

from collections.abc import Callable

from .environment import Environment
from .slots import Slots


class Quarantine:
    """A suspect gets an idle worker to itself. A worker that is never idle takes one beside its other runs.

    Two suspects never work together, so none is blamed for another's crash.
    """

    def __init__(self, env: Environment, slots: Slots, on_room: Callable[[], None]) -> None:
        self._env = env
        self._slots = slots
        self._on_room = on_room
        self._occupied = False
        self._overdue = False
        self._alarm: int | None = None

    @property
    def has_room(self) -> bool:
        return not self._occupied and (not self._slots.in_use or (self._overdue and self._slots.free > 0))

    def await_room(self) -> None:
        """A suspect may be waiting. Give the worker the time of a lease to fall idle."""
        if self._alarm is None:
            self._alarm = self._env.alarms.set(
                self._env.clock() + self._env.limits.lease, self._lose_patience
            )

    def _lose_patience(self) -> None:
        self._overdue = True
        self._on_room()

    def none_waits(self) -> None:
        if self._alarm is not None:
            self._env.alarms.clear(self._alarm)
        self._alarm, self._overdue = None, False

    def enter(self) -> bool:
        """Take a slot for a suspect. False if the worker has stopped being idle since it had room."""
        idle = not self._slots.in_use
        if not idle and not self._overdue:
            return False
        self._occupied = True
        self._slots.overdraw()
        self._slots.pause(idle)
        return True

    def leave(self) -> None:
        self._occupied = False
        self._slots.pause(False)
