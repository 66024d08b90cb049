"""What a caller can do wrong, and what a journal can fail at."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .records import Record


class ActorsError(Exception):
    """The base of every error that the runtime raises on purpose."""


class NotFound(ActorsError):
    """No run, record, session, grant or agent has that name."""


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


class InvalidArguments(ActorsError, ValueError):
    """A value does not fit what it is for: an edit, an answer, an id, a prompt."""


class LimitExceeded(ActorsError):
    """Input is past one of the runtime's `Limits`."""


class SessionBusy(ActorsError):
    """The session has a run that has not ended. `run_id` names it."""

    def __init__(self, run_id: str, detail: str = "has not ended") -> None:
        super().__init__(run_id, detail)
        self.run_id = run_id

    def __str__(self) -> str:
        return f"the session is busy: its run {self.run_id} {self.args[1]}"


class JournalError(ActorsError):
    """The journal could not be opened, read or written, or holds something damaged."""


class DamagedLog(JournalError):
    """One log cannot be read or folded. The others are not affected."""
