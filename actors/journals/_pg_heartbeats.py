"""When the other connections to a PostgreSQL journal count as dead.

A heartbeat is dated by the server's clock, the only one that all machines share. But that clock may be stepped,
or give way to a standby's, and the server has no steady one to offer. So each connection keeps the others'
remaining lives by its own steady clock, and believes a date only while the two clocks have kept pace. A heartbeat
whose date cannot be believed counts from the moment when it was first seen, which errs on the side of life.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable
from typing import NamedTuple

import attrs

#: Two sound clocks may drift apart by this many seconds between two looks.
_DRIFT = 0.05


class ClockReading(NamedTuple):
    """The server's clock showed `server_time` at some moment between `began` and `ended` of the steady clock."""

    server_time: float
    began: float
    ended: float

    def keeps_pace_with(self, earlier: ClockReading) -> bool:
        passed = self.server_time - earlier.server_time
        return self.began - earlier.ended - _DRIFT <= passed <= self.ended - earlier.began + _DRIFT


@attrs.define
class _Heartbeat:
    #: As the table has it. The other times are by the steady clock.
    expires_at: int
    is_dated: bool
    ends_at: float
    not_before: float


class Heartbeats:
    def __init__(self) -> None:
        self._heartbeats: dict[str, _Heartbeat] = {}
        self.last_look: ClockReading | None = None

    def note(
        self, heartbeats: Iterable[tuple[str, int, int]], look: ClockReading, connected: Collection[str]
    ) -> None:
        """Take in the table's rows.

        The first look cannot tell whether the clock was stepped just before it. It believes the dates of all but
        the `connected`, since a worker that has no session with the server is not a healthy one.
        """
        earlier, known, self._heartbeats = self.last_look, self._heartbeats, {}
        was_stepped = earlier is not None and not look.keeps_pace_with(earlier)
        for worker, expires_at, lease_ms in heartbeats:
            heartbeat, lease = known.get(worker), lease_ms / 1000
            if heartbeat is None or heartbeat.expires_at != expires_at:
                # Whatever its date, it came after the last look.
                not_before = -math.inf if earlier is None else earlier.began + lease
                heartbeat = _Heartbeat(expires_at, worker not in connected, look.ended + lease, not_before)
            heartbeat.is_dated = heartbeat.is_dated and not was_stepped
            if heartbeat.is_dated:
                heartbeat.ends_at = min(heartbeat.ends_at, look.ended + expires_at / 1000 - look.server_time)
            self._heartbeats[worker] = heartbeat
        self.last_look = look

    def spare_until(self, moment: float) -> None:
        """Take none of those who are known now for dead before then."""
        for heartbeat in self._heartbeats.values():
            heartbeat.not_before = max(heartbeat.not_before, moment)

    def ends(self) -> list[tuple[float, str, int]]:
        """When each life ends, with its id and the `expires_at` that this rests on."""
        return [
            (max(one.ends_at, one.not_before), name, one.expires_at) for name, one in self._heartbeats.items()
        ]

    def forget(self, worker: str) -> None:
        del self._heartbeats[worker]
