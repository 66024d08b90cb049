"""A run's stop log: an order to stop it and every run below it, kept until each has the stop in its own log.

A stop must not race the work that it stops. A run's own log is written by that work, and by the end of each of its
children, so an append to it may lose any number of times. Only stops write to a stop log. Every decision on a run
names its stop log and those of its ancestors, so nothing commits after an order without having obeyed it.
"""

from __future__ import annotations

import attrs

from ..data import events as ev
from ..data.errors import DamagedLog
from ..data.lifecycle import Status


@attrs.frozen(slots=False, kw_only=True)
class StopOrdered(ev.StopRequested):
    """`target` is the identity of the run that is meant, or None if that could not be read."""

    kind = "stop_ordered"
    target: int | None = None

    @classmethod
    def of(cls, request: ev.StopRequested, target: int | None) -> StopOrdered:
        return cls(target=target, **{name: getattr(request, name) for name in _ASKED})

    def request(self) -> ev.StopRequested:
        """The event for the run's own log."""
        kind = ev.CancelRequested if self.status is Status.CANCELLED else ev.StopRequested
        return kind(**{name: getattr(self, name) for name in _ASKED})


_ASKED = ("status", "reason", "code", "policy", "guardrail", "by")


@attrs.frozen(slots=False, kw_only=True)
class StopLog:
    """Only its latest order counts. An earlier one was for another run with the same id."""

    next_seq: int = 0
    identity: int = 0
    order: StopOrdered | None = None


NO_ORDERS = StopLog()


def apply_to_stop_log(log: StopLog | None, event: ev.Event) -> StopLog:
    if not isinstance(event, StopOrdered):
        raise DamagedLog(f"{event.run_id}: {event.kind} does not belong in a stop log")
    return StopLog(next_seq=event.seq + 1, identity=event.identity, order=event)
