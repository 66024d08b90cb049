"""Making a run, and giving it its place in a session.

A host may send the same start twice, after a crash or a timeout. So a start that names an id first looks for that
run, and picks it up if it was asked for in the same way. A run that names no session and brings no history is a
session by itself, with no log for that, since most runs are never followed by another. Any other joins its
session's log in the commit that makes it, and that is where two starts in one session meet: the second is refused,
queues, or stops the first.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Literal, NamedTuple, TypeAlias

import attrs

from ..data import events as ev
from ..data.errors import InvalidArguments, LimitExceeded, SessionBusy
from ..data.frozen import changed
from ..data.limits import Limits
from ..data.log_names import session_log
from ..data.messages import Message
from ..data.values import same
from ..fold.session import RunJoined, RunLeft, Session, SessionOwned, SessionSeeded
from ..fold.state import State
from .change import Change, Draft
from .ending import RUNS_AT_ONCE, Stop, end_if_due
from .orders import relative

IfBusy: TypeAlias = Literal["reject", "queue", "replace"]

_UNSEEN = "is not among those in seen="


class Started(NamedTuple):
    identity: int
    is_new: bool
    #: The runs that it replaces, and whose stop has been recorded.
    replaced: tuple[str, ...] = ()


@attrs.frozen(kw_only=True)
class StartRun:
    """Make a run, or find the one that was made by the same request with this id."""

    run_id: str
    started: ev.RunStarted
    #: A generated id is new, so nothing need be read to know that.
    generated: bool = False
    #: Whether the caller gave any. One that picks a run up again need not repeat it.
    has_metadata: bool = False
    history: tuple[Message, ...] = ()
    if_busy: IfBusy
    limits: Limits
    #: The identity of each run that the caller has checked and may join, or None if it may join any.
    seen: Mapping[str, int] | None = None
    #: A run that was found to have a call in doubt, or a sub-agent with one, and so must not be replaced.
    in_doubt: str | None = None
    #: Who cancels the runs that it replaces.
    by: str | None = None

    def decide(self, change: Change, closed: tuple[ev.Channel, ...]) -> Started | None:
        """None means that a long queue is only partly replaced, and so it must be decided again."""
        started = changed(self.started, closed=closed) if closed else self.started
        session_id = started.session_id or self.run_id
        if not self.generated:
            # For a session that has no runs, `open_session` looks for a run of its name.
            namesake = [session_id] if started.take_within else []
            change.fetch([self.run_id, session_log(session_id), *namesake], for_a_glance=True)
            if (existing := change.find(self.run_id)) is not None:
                self._check_seen(self.run_id, existing.state.identity)
                self._check_same(existing.state, change)
                return Started(existing.state.identity, False)
            # Few ids are used twice, so the count is read only once a commit has been refused.
            if reuse := change.reuses.setdefault(self.run_id, 0):
                started = changed(started, reuse=reuse)
            if started.session_id is None and change.session(self.run_id).before is not None:
                raise InvalidArguments(f"the run id {self.run_id!r} is the name of a session")
        if started.session_id is None and not self.history:
            end_if_due(change.create(self.run_id, started))
            return Started(change.id, True)
        is_new = self.generated and started.session_id is None
        session = change.create_session(session_id) if is_new else open_session(change, session_id)
        self._check_session(session, session_id)
        if started.take_within is not None:
            _give_owner(session, started.owner)
            change.create(self.run_id, started)
            return Started(change.id, True)
        self._seed(session, session_id)
        if (replaced := self._make_way(session)) is None:
            return None
        session.emit(
            RunJoined(member=self.run_id, owner=started.owner, batch=started.prompt.role == "assistant")
        )
        queued = len(session.state.active) > 1
        end_if_due(change.create(self.run_id, changed(started, session_id=session_id, queued=queued)))
        return Started(change.id, True, replaced)

    def _check_seen(self, run_id: str, identity: int) -> None:
        if self.seen is not None and self.seen.get(run_id) != identity:
            raise SessionBusy(run_id, _UNSEEN)

    def _check_session(self, session: Draft[Session], session_id: str) -> None:
        runs = session.state.runs
        if runs and self.seen is not None:
            # A session is deleted whole, so its first run shows whether it is the one that was seen.
            self._check_seen(runs[0], session.change.identity_of(runs[0]))
            if unseen := [run_id for run_id in runs if run_id not in self.seen]:
                raise SessionBusy(unseen[0], _UNSEEN)
        if session.state.has_owner and session.state.owner != self.started.owner:
            raise InvalidArguments(f"the session {session_id} exists, and has another owner=")

    def _check_same(self, state: State, change: Change) -> None:
        started = self.started
        # The owner comes first, so that a stranger learns nothing else of the run.
        if state.owner != started.owner:
            raise InvalidArguments(f"run {self.run_id} exists, and has another owner=")
        if state.agent != started.agent:
            raise InvalidArguments(f"run {self.run_id} exists, and belongs to the agent {state.agent!r}")
        if state.is_guarded != (started.take_within is not None):
            raise InvalidArguments(
                f"run {self.run_id} exists, and is {'' if state.is_guarded else 'not '}a guarded call"
            )
        first, prompt = state.messages[0], started.prompt
        if first != prompt or not same(
            *([call.arguments for call in one.tool_calls] for one in (first, prompt))
        ):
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

    def _make_way(self, session: Draft[Session]) -> tuple[str, ...] | None:
        """Gives the runs that it replaces and that have yet to end, or None if more remain to be stopped."""
        active, change = session.state.active, session.change
        if not active:
            return ()
        # The user could not know that an outcome had started a run, so a prompt waits behind that one.
        if self.if_busy == "reject" and active != (session.state.by_outcome,):
            raise SessionBusy(active[0])
        if self.if_busy != "replace":
            if len(active) > self.limits.queued_runs:
                raise LimitExceeded(
                    f"{len(active) - 1} runs queue in the session already (Limits.queued_runs)"
                )
            return ()
        if active[0] == self.in_doubt:
            raise SessionBusy(active[0], "has a call in doubt: resolve or retry that first")
        stop = Stop(ev.CancelRequested(reason=f"replaced by the run {self.run_id}", by=self.by))
        change.fetch(active[-RUNS_AT_ONCE:])
        for run_id in reversed(active[1:][-RUNS_AT_ONCE:]):
            if (queued := relative(change, run_id)) is not None:
                stop.decide(queued)
            else:
                session.emit(RunLeft(member=run_id))
        if len(session.state.active) > 1:
            return None
        stop.from_outside(change, active[0])
        return session.state.active


def _give_owner(session: Draft[Session], owner: str | None) -> None:
    """A guarded call does not join its session, but may be the first to say whose that is."""
    if not session.state.has_owner:
        session.emit(SessionOwned(owner=owner))


def open_session(change: Change, session_id: str) -> Draft[Session]:
    """A session's log. A run that named no session is its own, and is entered there once another joins."""
    session = change.session(session_id)
    own = None if session.state.runs else change.find(session_id)
    if own is None or own.state.session_id != session_id:
        return session
    if own.state.is_guarded:
        _give_owner(session, own.state.owner)
        return session
    session.emit(RunJoined(member=session_id, owner=own.state.owner))
    if own.state.end is None:
        own.emit(ev.SessionOpened())
    else:
        session.emit(RunLeft(member=session_id))
    return session
