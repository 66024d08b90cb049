"""Making a run from a copy of another's first events."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from ..data import events as ev
from ..data import wording
from ..data.append_only import Joined
from ..data.errors import InvalidArguments
from ..data.frozen import changed
from ..data.lifecycle import Status
from ..data.messages import Message
from ..fold.history import History, receipts_in, unheard_of
from ..fold.record_ids import next_record_id
from ..fold.session import BackgroundJoined, BackgroundLeft, Granted, RunJoined, RunLeft, SessionSeeded
from ..fold.stages import CLOSING, RUNNING
from .calls import Interrupted
from .change import Change
from .ending import Stop, end_if_due

_FAILURES = (Status.FAILED, Status.BUDGET_EXCEEDED)


def check_seq(run_id: str, length: int, at: object) -> None:
    if isinstance(at, bool) or not isinstance(at, int) or not 0 <= at < length:
        raise InvalidArguments(f"run {run_id} has the events 0 to {length - 1}, not {at!r:.80}")


class Fork:
    """It is drafted an event at a time, since there may be very many. Its logs are new, so it reads none.

    It takes the events through `at`, and on to where the run could have been found. With no `at` it takes them all,
    or those before the run failed or spent its budget.
    """

    def __init__(
        self,
        change: Change,
        run_id: str,
        session_id: str,
        first: ev.Event,
        at: int | None,
        origin: str,
        reuse: int,
    ) -> None:
        assert isinstance(first, ev.RunStarted)
        own = changed(first, session_id=session_id, origins=(origin,), reuse=reuse)
        change.reuses[run_id] = reuse
        self.run = change.create(run_id, changed(own, parent=None, closed=(), queued=False))
        self._first = first
        self._at = at
        self._names: dict[str, str] = {}
        self.has_enough = self._is_past(first)

    def take(self, event: ev.Event) -> None:
        """Offer it the source's next event."""
        if self._at is None and isinstance(event, ev.StopRequested) and event.status in _FAILURES:
            self.has_enough = True
        if not self.has_enough:
            self.run.copy(self._renamed(event))
            self.has_enough = self._is_past(event)

    def _is_past(self, event: ev.Event) -> bool:
        state = self.run.state
        if self._at is None or event.seq < self._at or not state.live or state.calls.having(CLOSING):
            return False
        return bool(state.unanswered) or state.messages[-1].role != "assistant"

    def _renamed(self, event: ev.Event) -> ev.Event:
        if isinstance(event, ev.WaitOpened):
            self._names[event.record_id] = next_record_id(self.run.state, event)
        if isinstance(event, ev.WaitOpened | ev.WaitClosed | ev.WaitChanged):
            event = changed(event, record_id=self._names[event.record_id])
        return changed(event, run_id=self.run.log, identity=self.run.state.identity)

    def finish(self, whole: Sequence[Message], sent: History, grants: Iterable[Granted]) -> None:
        """Put it in a new session, which holds the conversation before it in both forms, and `grants`."""
        run = self.run
        session = run.change.session(run.state.session_id)
        if whole:
            shorter = None if list(sent.messages) == whole else tuple(sent.messages)
            session.emit(SessionSeeded(messages=tuple(whole), sent=shorter))
        session.emit(RunJoined(member=run.log, owner=self._first.owner, copied=len(run.events)))
        for grant in grants:
            session.emit(grant)
        said = Joined(whole, run.state.messages)
        made = receipts_in(said) | {run_id: call.tool for run_id, call in run.state.background.items()}
        for run_id, tool in unheard_of(made, Joined(said, run.state.inbox)).items():
            session.emit(BackgroundJoined(member=run_id, tool=tool))
            session.emit(BackgroundLeft(member=run_id, why=wording.NOT_FORKED))
        if run.state.end is not None:
            session.emit(RunLeft(member=run.log, compacted=run.state.compacted_at > 0))
            return
        run.emit(ev.RunForked(source=self._first.run_id))
        for call in run.state.at_stage(RUNNING):
            Interrupted(call.call_id, call.attempt, "the run was forked").decide(run)
        if run.state.stop is not None:
            Stop(run.state.stop, lambda state: True).decide(run)
            run.change.unattended.clear()
        end_if_due(run)
