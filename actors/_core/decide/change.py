"""A `Change`: the events that one decision adds to one or more logs, before they are committed.

Whatever is asked of a run, or happens to it, is a command: a frozen value with a `decide` method. That looks at
logs through a `Change`, and drafts events or raises a refusal. Each `Draft` folds its new events at once, so one
command can call another and see its outcome. Nothing is stored here. The runtime commits the whole change on
condition that no log which it looked at has moved, and otherwise makes a new one and decides again.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, Generic, Protocol, TypeVar

from ..data.errors import DamagedLog
from ..data.events import Event, ModelCalled, RunStarted
from ..data.frozen import changed
from ..data.log_names import is_run_log, session_log, stop_log
from ..fold.run import apply
from ..fold.session import NO_SESSION, Session, apply_to_session
from ..fold.state import State, existing
from ..fold.stop_log import NO_ORDERS, StopLog, apply_to_stop_log

S = TypeVar("S", State, Session, StopLog)
T_co = TypeVar("T_co", covariant=True)

# A change is drafted in one go, so one that could take in any number of runs stops at about this many events.
_FULL = 128


class NotAtHand(Exception):
    """A decision looked at a log that has to be read first."""


class Busy(NotAtHand):
    """A decision looked at a log that has a commit on its way."""


class Draft(Generic[S]):
    """One log's part of a change. `state` already has the new `events` folded in."""

    __slots__ = ("_apply", "before", "before_reply", "change", "deleted", "events", "log", "reuses", "state")

    def __init__(
        self, change: Change, log: str, before: S | None, state: S, apply: Callable[[S, Event], S]
    ) -> None:
        self.change = change
        self.log = log
        self.before: S | None = before
        self.state: S = state
        self.events: list[Event] = []
        #: The state just before the last of those events that is a model's reply, from which a snapshot is made.
        self.before_reply: S | None = None
        self.deleted = False
        #: For a new run, its entry in `Change.reuses`.
        self.reuses: int | None = None
        self._apply: Callable[[S, Event], S] = apply

    def emit(self, event: Event) -> None:
        """Add a copy of an event that has its place and its time."""
        seq = self.state.next_seq
        identity = self.state.identity if seq else self.change.id
        self.copy(changed(event, run_id=self.log, seq=seq, at=self.change.now, identity=identity))
        self.change.writes = True

    def delete(self) -> None:
        self.deleted = self.change.writes = True

    def copy(self, event: Event) -> None:
        """Add an event that already has its place and time."""
        if type(event) is ModelCalled:
            self.before_reply = self.state
        self.state = self._apply(self.state, event)
        self.change.size += 1
        self.events.append(event)


RunDraft = Draft[State]


class Command(Protocol[T_co]):
    """Something that was asked or that happened. Deciding it adds events, or raises a refusal."""

    def decide(self, run: RunDraft, /) -> T_co: ...


class Change:
    """The logs that a decision has looked at. The commit holds only if none of them has moved since.

    A decision may be made any number of times, so it must have no effect but on its change.
    """

    __slots__ = (
        "_peek",
        "_read",
        "drafts",
        "has_missed",
        "id",
        "identities",
        "is_contested",
        "now",
        "reuses",
        "size",
        "unattended",
        "writes",
    )

    def __init__(
        self,
        read: Callable[[str], Any],
        now: int,
        id: int,
        *,
        peek: Callable[[str], Any] | None = None,
        is_contested: bool = False,
        reuses: dict[str, int] | None = None,
    ) -> None:
        #: Gives a log's fold, or None if it does not exist. May raise `NotAtHand` or `DamagedLog`.
        self._read = read
        #: The same, but it never raises `Busy`, so the fold may be about to move.
        self._peek = peek or read
        self.now = now
        #: The id of the commit. It becomes the identity of each log that this change begins.
        self.id = id
        self.drafts: dict[str, Draft[Any]] = {}
        #: Runs of which the decision needs only that they are still the same runs, however they have moved.
        self.identities: dict[str, int] = {}
        #: For an id that it gives to a new run, how many deleted runs are taken to have had it. The commit holds
        #: only if there were no more.
        self.reuses = {} if reuses is None else reuses
        #: Whether the same decision has lost a race already, or keeps finding commits in its way.
        self.is_contested = is_contested
        #: Whether a run that it needed was not there. No append checks that, so it must rest on a fresh read.
        self.has_missed = False
        self.size = 0
        self.writes = False
        #: Runs that the decision takes to have no live worker, and whether each may have a dead one.
        self.unattended: dict[str, bool] = {}

    @property
    def is_full(self) -> bool:
        """Whether it should take in no further run: that would take long, or make it lose its race again."""
        return self.is_contested or self.size >= _FULL

    def fetch(self, logs: Iterable[str], *, for_a_glance: bool = False) -> None:
        """Ask for all of these before any is missed, so that they are read together."""
        missed: NotAtHand | None = None
        for log in logs:
            try:
                (self._peek if for_a_glance else self._read)(log)
            except NotAtHand as error:
                missed = missed if isinstance(missed, Busy) else error
            except DamagedLog:
                pass
        if missed is not None:
            raise missed

    def identity_of(self, run_id: str) -> int:
        """The commit holds only if the run is still that run."""
        identity = self.glance(run_id).identity
        if run_id not in self.drafts:
            self.identities[run_id] = identity
        return identity

    def glance(self, run_id: str) -> State:
        """Unlike `run`, this does not make the commit race the run's own work."""
        draft = self.drafts.get(run_id)
        return existing(run_id, self._peek(run_id) if draft is None else draft.state)

    def glance_at_session(self, session_id: str) -> Session:
        draft = self.drafts.get(log := session_log(session_id))
        return (self._peek(log) if draft is None else draft.state) or NO_SESSION

    def run(self, run_id: str, identity: int | None = None) -> RunDraft:
        """Raises `NotFound` if there is no such run, or if `identity` is that of another with its id."""
        draft = self.drafts.get(run_id)
        if draft is None:
            found = self._read(run_id) if is_run_log(run_id) else None
            self.has_missed = self.has_missed or found is None
            state = existing(run_id, found, identity)
            draft = self.drafts[run_id] = Draft(self, run_id, state, state, apply)
        return draft

    def find(self, run_id: str) -> RunDraft | None:
        is_there = run_id in self.drafts or (is_run_log(run_id) and self._read(run_id) is not None)
        return self.run(run_id) if is_there else None

    def create(self, run_id: str, event: RunStarted) -> RunDraft:
        """Begin a new run's log."""
        event = changed(event, run_id=run_id, seq=0, at=event.at or self.now, identity=self.id)
        draft = self.drafts[run_id] = Draft(self, run_id, None, apply(None, event), apply)
        draft.reuses = self.reuses.get(run_id)
        draft.events.append(event)
        self.writes = True
        return draft

    def session(self, session_id: str) -> Draft[Session]:
        log = session_log(session_id)
        draft = self.drafts.get(log)
        if draft is None:
            state = self._read(log)
            draft = self.drafts[log] = Draft(self, log, state, state or NO_SESSION, apply_to_session)
        return draft

    def create_session(self, session_id: str) -> Draft[Session]:
        """Take a session for new without reading its log. The commit holds only if it is."""
        log = session_log(session_id)
        draft = self.drafts[log] = Draft(self, log, None, NO_SESSION, apply_to_session)
        return draft

    def stop_log(self, run_id: str) -> Draft[StopLog]:
        log = stop_log(run_id)
        draft = self.drafts.get(log)
        if draft is None:
            state = self._read(log)
            draft = self.drafts[log] = Draft(self, log, state, state or NO_ORDERS, apply_to_stop_log)
        return draft
