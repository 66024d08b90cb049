"""Whether the logs of one session are sound: each by itself, and with one another.

No run refers to one outside its session, so a session is the unit that `check`, `prune`, exports and imports work on.
Each log is folded, and the folds must then agree on who belongs to the session, who started whom, and where each
background call's outcome is. Damage is collected as problems and never raised, so that the other sessions go on.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import attrs

from .._core.data import inputs
from .._core.data.errors import ActorsError, DamagedLog
from .._core.data.events import Event, ModelCalled
from .._core.data.frozen import changed
from .._core.data.log_names import RESERVED, is_kept_log, is_session_log, is_stop_log, session_log, subject_of
from .._core.data.messages import BackgroundResult
from .._core.fold.audit import copied_events
from .._core.fold.kept_log import NOTHING_KEPT, DecisionKept, KeptLog
from .._core.fold.logs import fold_for
from .._core.fold.record_ids import run_of
from .._core.fold.record_views import moment, record_of
from .._core.fold.session import NO_SESSION, Session
from .._core.fold.stages import DELEGATED
from .._core.fold.state import State
from .._core.fold.stop_log import StopLog, StopOrdered
from .._core.format.audit_rows import AuditRow, kept_row
from .._core.format.rows import Append, EventRow, index_run
from ._traversal import Problem, ReportBuilder


@attrs.define
class SessionLogs:
    """One session's logs. Only those that could be folded are in `events` and `states`."""

    session_id: str
    events: dict[str, Sequence[Event]] = attrs.field(factory=dict)
    states: dict[str, State] = attrs.field(factory=dict)
    session: Session = NO_SESSION
    kept: KeptLog = NOTHING_KEPT
    orders: dict[str, StopLog] = attrs.field(factory=dict)
    #: Each run as it was just before its model's last reply.
    before_reply: dict[str, State] = attrs.field(factory=dict)
    problems: list[Problem] = attrs.field(factory=list)

    @classmethod
    def of_rows(cls, session_id: str, logs: Mapping[str, Sequence[EventRow]]) -> SessionLogs:
        found = cls(session_id)
        for log, rows in logs.items():
            try:
                events = [row.event() for row in rows]
                if not is_stop_log(log):
                    found.add(log, events)
                elif orders := _in_force(events, logs[subject_of(log)]):
                    found.add(log, orders)
            except DamagedLog as error:
                found._add_problem(log, error)
        found.cross_check()
        return found

    def add(self, log: str, events: Sequence[Event]) -> None:
        try:
            self._fold(log, events)
        except Exception as error:  # damage can trip the fold in any way
            self._add_problem(log, error)

    def _add_problem(self, log: str, error: Exception) -> None:
        said = str(error) if isinstance(error, ActorsError) else f"its events do not fold: {error!r:.200}"
        self.problems.append(Problem(log, said.removeprefix(f"run {log}: ").removeprefix(f"{log}: ")))

    def _fold(self, log: str, events: Sequence[Event]) -> None:
        step = fold_for(log)
        state: Any = None
        for event in events:
            if isinstance(event, ModelCalled):
                self.before_reply[log] = state
            state = step(state, event)
            moment(event.at)
            if isinstance(event, DecisionKept):
                moment(event.facts.at)
                moment(event.facts.requested_at)
        if is_session_log(log):
            self.session = state or NO_SESSION
        elif is_kept_log(log):
            self.kept = state or NOTHING_KEPT
        elif is_stop_log(log):
            self.orders[log] = state
        elif state is None:
            raise DamagedLog("it has no events")
        else:
            _check_names(state)
            self.states[log] = state
        self.events[log] = events

    def cross_check(self) -> None:
        """Once every log has been added. Links are not followed to a log that is already known to be damaged."""
        if not self.problems:
            self.problems += [
                Problem(*found) for found in (*self._membership(), *self._family(), *self._outcomes())
            ]

    def check_promises(self) -> None:
        from .._core.data.promises import broken_promises

        for run_id in self.states:
            self.problems += [Problem(run_id, broken) for broken in broken_promises(self.events[run_id])]

    def _membership(self) -> Iterator[tuple[str, str]]:
        log, joined, active = session_log(self.session_id), set(self.session.runs), self.session.active
        for missing in sorted(joined - self.states.keys()):
            yield log, f"it lists the run {missing}, which is missing"
        for run_id, state in self.states.items():
            if state.session_id != self.session_id:
                yield run_id, f"it is indexed under the session {self.session_id}, which is not its own"
            elif state.member and run_id not in joined:
                yield run_id, "its session does not list it"
            elif run_id in joined and (run_id in active) != (state.end is None):
                yield run_id, "it and its session disagree on whether it has ended"
            elif state.end is None and state.queued != (run_id in active[1:]):
                yield run_id, "it and its session disagree on whose turn it is"

    def _family(self) -> Iterator[tuple[str, str]]:
        awaited = {call.child_id for one in self.states.values() for call in one.at_stage(DELEGATED)}
        awaited |= self.session.background.keys()
        # The fork of a run that has ended names its source's sub-agents too.
        parents = {
            child: run_id
            for run_id, state in self.states.items()
            for child in state.children
            if child.rpartition(RESERVED)[0] == run_id
        }
        for child, parent in parents.items():
            if child not in self.states:
                yield parent, f"its sub-agent's run {child} is missing"
        for run_id, state in self.states.items():
            if parents.get(run_id) != (None if state.parent is None else state.parent.run_id):
                yield run_id, "its parent is missing, or did not start it"
            elif state.parent is not None and (run_id in awaited) != (state.end is None):
                yield run_id, "it and its parent disagree on whether it has ended"

    def _outcomes(self) -> Iterator[tuple[str, str]]:
        """The outcome of each background call that has ended is held by the session, or is in one run's messages."""
        calls = [one for one in self.states.values() if one.parent is not None and one.parent.in_background]
        places = Counter(made.member for made, _ in self.session.held)
        for state in self.states.values() if calls else ():
            parts = (part for message in (*state.messages, *state.inbox) for part in message.content)
            places.update(part.run_id for part in parts if isinstance(part, BackgroundResult))
        for call in calls:
            if places[call.run_id] != (call.end is not None):
                yield call.run_id, f"its outcome has come to its session {places[call.run_id]} times"

    def fold_of(self, log: str) -> State | Session | StopLog | KeptLog:
        if is_kept_log(log):
            return self.kept
        return self.states.get(log) or self.orders.get(log) or self.session

    @property
    def is_empty(self) -> bool:
        return not (self.states or self.kept.next_seq)

    def copied(self, log: str) -> int:
        """How many of a log's events a fork copied."""
        joins = self.events.get(session_log(self.session_id), ())
        return copied_events(self.events[log], joins) if log in self.states else 0

    def decisions(self, log: str) -> Sequence[AuditRow]:
        """The entries that a log's events give the audit."""
        if is_kept_log(log):
            return list(map(kept_row, self.events[log]))
        append = Append(log, 0)
        if log in self.states:
            index_run(append, None, self.events[log], self.states[log], self.copied(log))
        return append.decided

    def count(self, findings: ReportBuilder) -> None:
        unfinished = sum(state.end is None for state in self.states.values())
        events = sum(map(len, self.events.values()))
        findings.count(sessions=1, runs=len(self.states), events=events, unfinished=unfinished)


def _in_force(events: Sequence[Event], run: Sequence[EventRow]) -> list[Event]:
    """A run's orders, if the last is meant for it. They lose its identity, since it gets another when imported."""
    if not (events and run and getattr(events[-1], "target", None) in (None, run[0].identity)):
        return []
    return [changed(event, target=None) if isinstance(event, StopOrdered) else event for event in events]


def _check_names(state: State) -> None:
    for name, what in (
        (state.agent, "its agent"),
        (state.root_agent, "its agent"),
        (state.session_id, "its session"),
    ):
        inputs.name(name, f"the name of {what}")
    if state.parent is None:
        inputs.name(state.run_id, "its id")
    elif state.run_id != f"{state.parent.run_id}{RESERVED}{state.parent.call_id}":
        raise DamagedLog("its id is not made of its parent's and the call's")
    for wait in state.open_waits():
        if run_of(record_of(wait).id) != state.run_id:
            raise DamagedLog(f"its record {wait.id} has the id of another run's")
