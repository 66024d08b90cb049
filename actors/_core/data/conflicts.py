"""The errors that carry records as they now stand: a decision that is refused, and a call that still waits."""

from __future__ import annotations

from collections.abc import Iterable

from .errors import ActorsError
from .records import Record


class AlreadyDecided(ActorsError):
    """Another decision came first. `record` shows it."""

    def __init__(self, record: Record) -> None:
        super().__init__(record)
        self.record = record

    def __str__(self) -> str:
        return f"{self.record.id} is already {self.record.status}"


class StaleRevision(ActorsError):
    """The record changed after the decision's maker saw it. `record` is the current one."""

    def __init__(self, record: Record, seen: int) -> None:
        super().__init__(record, seen)
        self.record = record
        self.seen = seen

    def __str__(self) -> str:
        return (
            f"{self.record.id} is at revision {self.record.revision}, not {self.seen}: "
            "read it again before you decide"
        )


class NotAllowed(ActorsError):
    """That person may not decide that `record`, by its `Approvers`. `reason` says why."""

    def __init__(self, record: Record, reason: str) -> None:
        super().__init__(record, reason)
        self.record = record
        self.reason = reason

    def __str__(self) -> str:
        return f"{self.record.id} cannot be decided so: {self.reason}"


class StillWaiting(ActorsError):
    """The `wait=` of `runtime.guard` ran out. `records` go on waiting. With none, another caller has the call."""

    def __init__(self, records: Iterable[Record]) -> None:
        self.records = list(records)
        super().__init__(self.records)

    def __str__(self) -> str:
        names = ", ".join(record.id for record in self.records)
        return f"the call still waits for {names or 'another caller, who is running it'}"
