"""The errors of a decision that is refused. Each carries the record as it now stands."""

from __future__ import annotations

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
