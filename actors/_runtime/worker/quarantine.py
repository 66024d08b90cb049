"""When a run that may be what kills workers is let into this one.

A suspect gets an idle worker to itself, so that a further crash is its own and harms no other run. A worker that
is never idle would keep it waiting for ever, so after the time of a lease it takes one beside its other runs.
Two suspects never work together, so none is blamed for another's crash.
"""

from __future__ import annotations

import math

import trio

from ..._core.data.limits import Limits


class Quarantine:
    def __init__(self, slots: trio.CapacityLimiter, limits: Limits) -> None:
        self._slots = slots
        self._limits = limits
        self._suspect: str | None = None
        #: The time of Trio's clock until which a suspect waits for the worker to fall idle.
        self.patient_until = math.inf

    @property
    def has_room(self) -> bool:
        if self._suspect is not None:
            return False
        is_overdue = trio.current_time() >= self.patient_until
        return not self._slots.borrowed_tokens or (is_overdue and self._slots.available_tokens > 0)

    def one_may_wait(self) -> None:
        self.patient_until = min(self.patient_until, trio.current_time() + self._limits.lease)

    def none_waits(self) -> None:
        self.patient_until = math.inf

    def enter(self, run_id: str) -> None:
        """The suspect has taken its slot. If it is alone, no other run gets one until it leaves."""
        self._suspect = run_id
        if self._slots.borrowed_tokens == 1:
            self._slots.total_tokens = 1

    def leave(self, run_id: str) -> bool:
        """The run has made progress or stopped working. Gives whether it is the suspect, whose isolation then ends."""
        if run_id != self._suspect:
            return False
        self._suspect, self._slots.total_tokens = None, self._limits.awake_runs
        return True
