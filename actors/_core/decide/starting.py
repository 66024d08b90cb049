"""Making runs, in sessions or from other runs, and removing them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple, TypeAlias

import attrs

from ..data import events as ev
from ..data.errors import InvalidArguments, LimitExceeded, NotFound, SessionBusy
from ..data.frozen import changed
from ..data.lifecycle import Status
from ..data.limits import MAX_NESTING, Limits
from ..data.messages import Message
from ..data.values import plain, same
from ..fold.record_ids import next_record_id
from ..fold.run import apply
from ..fold.session import RunJoined, RunLeft, Session, SessionSeeded
from ..fold.stages import CLOSING, RUNNING
from ..fold.state import State
from .calls import Interrupted
from .change import Change, Draft, RunDraft
from .ending import Stop, end_if_due

IfBusy: TypeAlias = Literal["reject", "queue", "replace"]

_UNSEEN = "is not among those in seen="


class Started(NamedTuple):
    identity: int
    is_new: bool
    #: The runs that it replaces, and whose stop has been recorded.
    replaced: tuple[str, ...] = ()


@attrs.frozen
class StartRun:
    """Make a run, or find the one that was made by the same request with this id."""

    run_id: str
    started: ev.RunStarted
    #: A generated id is new, so nothing need be read to know that.
    generated: bool
    #: Whether the caller gave any. One that picks a run up again need not repeat it.
    has_metadata: bool
    history: tuple[Message, ...]
    if_busy: IfBusy
    limits: Limits
    #: The identity of each run that the caller has checked and may join, or None if it may join any.
    seen: Mapping[str, int] | None = None

    def decide(self, change: Change, closed: tuple[ev.Channel, ...]) -> Started:
        started = changed(self.started, closed=closed) if closed else self.started
        if not self.generated:
            if (existing := change.find(self.run_id)) is not None:
                self._check_seen(existing.state)
                self._check_same(existing.state, change)
                return Started(existing.state.identity, False)
            if started.session_id is None and change.session(self.run_id).before is not None:
                raise InvalidArguments(f"the run id {self.run_id!r} is the name of a session")
        if started.session_id is None and not self.history:
            end_if_due(change.create(self.run_id, started))
            return Started(change.id, True)
        session_id = started.session_id or self.run_id
        session = open_session(change, session_id)
        self._check_session(session, session_id)
        self._seed(session, session_id)
        replaced = self._make_way(session)
        session.emit(RunJoined(member=self.run_id, owner=started.owner))
        queued = len(session.state.active) > 1
        end_if_due(change.create(self.run_id, changed(started, session_id=session_id, queued=queued)))
        return Started(change.id, True, replaced)

    def _check_seen(self, state: State) -> None:
        if self.seen is not None and self.seen.get(state.run_id) != state.identity:
            raise SessionBusy(state.run_id, _UNSEEN)

    def _check_session(self, session: Draft[Session], session_id: str) -> None:
        runs = session.state.runs
        if runs and self.seen is not None:
            # A session is deleted whole, so its first run shows whether it is the one that was seen.
            self._check_seen(session.change.run(runs[0]).state)
            if unseen := [run_id for run_id in runs if run_id not in self.seen]:
                raise SessionBusy(unseen[0], _UNSEEN)
        if runs and session.state.owner != self.started.owner:
            raise InvalidArguments(f"the session {session_id} exists, and has another owner=")

    def _check_same(self, state: State, change: Change) -> None:
        started = self.started
        # The owner comes first, so that a stranger learns nothing else of the run.
        if state.owner != started.owner:
            raise InvalidArguments(f"run {self.run_id} exists, and has another owner=")
        if state.agent != started.agent:
            raise InvalidArguments(f"run {self.run_id} exists, and belongs to the agent {state.agent!r}")
        if not same(plain(state.messages[0], MAX_NESTING), plain(started.prompt, MAX_NESTING)):
            raise InvalidArguments(
                f"run {self.run_id} exists, with {'other calls' if state.batch else 'another prompt'}"
            )
        if started.session_id not in (None, state.session_id):
            raise InvalidArguments(f"run {self.run_id} exists, in another session")
        if self.has_metadata and not same(state.metadata, started.metadata or {}):
            raise InvalidArguments(f"run {self.run_id} exists, with other metadata")
        if self.history and self.history != change.session(state.session_id).state.seed:
            raise InvalidArguments(f"run {self.run_id} exists, with another history=")

    def _seed(self, session: Draft[Session], session_id: str) -> None:
        if session.state.next_seq >= self.limits.events_per_run:
            raise LimitExceeded(f"the session {session_id} is full (Limits.events_per_run)")
        if self.history:
            if session.state.runs:
                raise InvalidArguments(f"history= seeds an empty session, and {session_id} already has runs")
            session.emit(SessionSeeded(messages=self.history))

    def _make_way(self, session: Draft[Session]) -> tuple[str, ...]:
        active, change = session.state.active, session.change
        if not active:
            return ()
        if self.if_busy == "reject":
            raise SessionBusy(active[0])
        if self.if_busy == "queue":
            if len(active) > self.limits.queued_runs:
                raise LimitExceeded(
                    f"{len(active) - 1} runs queue in the session already (Limits.queued_runs)"
                )
            return ()
        if _in_doubt(change.run(active[0])):
            raise SessionBusy(active[0], "has a call in doubt: resolve or retry that first")
        for run_id in reversed(active):
            Stop(ev.CancelRequested(reason=f"replaced by the run {self.run_id}")).decide(change.run(run_id))
        return session.state.active


def _in_doubt(run: RunDraft) -> bool:
    return any(wait.in_doubt for wait in run.state.waits.values()) or any(
        _in_doubt(run.change.run(child)) for child in run.state.live_children()
    )


def open_session(change: Change, session_id: str) -> Draft[Session]:
    """A session's log. A run that named no session is its own, and is entered there once another joins."""
    session = change.session(session_id)
    own = None if session.state.runs else change.find(session_id)
    if own is not None and own.state.session_id == session_id:
        session.emit(RunJoined(member=session_id, owner=own.state.owner))
        if own.state.end is None:
            own.emit(ev.SessionOpened())
        else:
            session.emit(RunLeft(member=session_id))
    return session


def check_seq(events: Sequence[ev.Event], at: object) -> None:
    if isinstance(at, bool) or not isinstance(at, int) or not 0 <= at < len(events):
        raise InvalidArguments(
            f"run {events[0].run_id} has the events 0 to {len(events) - 1}, not {at!r:.80}"
        )


def fork_point(events: Sequence[ev.Event], at: int | None) -> Sequence[ev.Event]:
    """The events that a fork copies: through `at`, and on to where the run could have been found."""
    if at is None:
        failures = (Status.FAILED, Status.BUDGET_EXCEEDED)
        stops = (one.seq for one in events if isinstance(one, ev.StopRequested) and one.status in failures)
        return events[: next(stops, len(events))]
    check_seq(events, at)
    state = None
    for event in events:
        state = apply(state, event)
        answered = not state.unanswered and state.end is None and state.messages[-1].role == "assistant"
        if event.seq >= at and state.live and not state.at_stage(CLOSING) and not answered:
            return events[: event.seq + 1]
    return events


@attrs.frozen
class Fork:
    """Make a run from a copy of another's first events, in a new session that holds `history`."""

    run_id: str
    events: Sequence[ev.Event]
    history: tuple[Message, ...]
    origin: str
    reuse: int

    def decide(self, change: Change) -> State:
        session = change.session(self.run_id)
        if change.find(self.run_id) is not None or session.before is not None:
            raise InvalidArguments(f"the id {self.run_id!r} is taken")
        first, *rest = self.events
        assert isinstance(first, ev.RunStarted)
        own = changed(first, session_id=self.run_id, origins=(self.origin,), reuse=self.reuse)
        run = change.create(self.run_id, changed(own, parent=None, closed=(), queued=False))
        names: dict[str, str] = {}
        for event in rest:
            run.copy(self._renamed(event, run.state, names))
        if self.history:
            session.emit(SessionSeeded(messages=self.history))
        session.emit(RunJoined(member=self.run_id, owner=first.owner))
        if run.state.end is not None:
            session.emit(RunLeft(member=self.run_id))
            return run.state
        run.emit(ev.RunForked(source=first.run_id))
        for call in run.state.at_stage(RUNNING):
            Interrupted(call.call_id, call.attempt, "the run was forked").decide(run)
        if run.state.stop is not None:
            Stop(run.state.stop, lambda state: True).decide(run)
            change.unattended.clear()
        end_if_due(run)
        return run.state

    def _renamed(self, event: ev.Event, state: State, names: dict[str, str]) -> ev.Event:
        if isinstance(event, ev.WaitOpened):
            names[event.record_id] = next_record_id(state, event)
        if isinstance(event, ev.WaitOpened | ev.WaitClosed | ev.RecordAmended):
            event = changed(event, record_id=names[event.record_id])
        return changed(event, run_id=self.run_id, identity=state.identity)


@attrs.frozen
class DeleteSession:
    """Remove a session's log, its runs and their descendants."""

    session_id: str

    def decide(self, change: Change) -> None:
        session = change.session(self.session_id)
        generation = list(session.state.runs) or [self.session_id]
        while generation:
            found = change.find_all(generation)
            runs = [run for run in found if run.state.session_id == self.session_id]
            for run in runs:
                if run.state.end is None:
                    raise SessionBusy(run.log)
                run.delete()
            generation = [child for run in runs for child in run.state.children]
        if session.before is not None:
            session.delete()
        if not change.writes:
            raise NotFound(f"there is no session {self.session_id!r}")
