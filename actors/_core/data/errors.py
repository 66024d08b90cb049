"""What a caller can do wrong, what a journal can fail at, and what a tool can raise on purpose."""

from __future__ import annotations


class ActorsError(Exception):
    """The base of every error that the runtime raises on purpose."""


class NotFound(ActorsError):
    """No run, record, session, grant or agent has that name."""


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

    #: That log's identity, where it is known.
    identity: int | None = None


class ToolError(ActorsError):
    """Raise this in a tool to give the model an error result. No other exception's text reaches the model."""


class OutcomeUnknown(ActorsError):
    """Raise this in a tool that cannot tell whether its effect happened. The call is then in doubt.

    Its text is stored for the person who must find out. The model is not told it.
    """
