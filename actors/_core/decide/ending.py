"""Giving a call its result, and ending a run: with what that means for its session and its parent.

A run cannot simply be ended from outside, since a tool may be at work in some other process. So a cancel, a
`Halt`, a spent budget and a failure all take the same two steps. `Stop` records the request, ends every wait and
gives a result to each call that has not started. From then on nothing can start. `Finish` comes from whoever
knows that the run's effects are over, and gives the remaining results and the end. If nothing is in flight, both
are in one commit.

A small, quiet tree of runs is stopped in one commit too. Any other gets an order (`orders.py`), which `heeded`
turns into the first step for each run as soon as anyone decides anything on it.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence

import attrs

from ..data import events as ev
from ..data import wording
from ..data.errors import DamagedLog, NotFound
from ..data.excerpts import cut
from ..data.frozen import changed
from ..data.lifecycle import Status
from ..data.limits import MAX_NAME, MAX_REMARK
from ..data.log_names import stop_log, with_ancestors
from ..data.messages import NO_USAGE, Usage
from ..data.values import Json, JsonObject
from ..fold.call import Call, Wait
from ..fold.need import in_flight
from ..fold.session import RunLeft, Session
from ..fold.stages import DELEGATED, HELD, READY, RUNNING, UNTAKEN, WAITING
from ..fold.state import State, TooBrief
from . import outcomes
from .change import Busy, Change, NotAtHand, RunDraft
from .orders import from_above, order_stop, ordered_stop, relative

#: How many runs one commit stops, at most, for each run above them.
RUNS_AT_ONCE = 16


def error_result(call_id: str, message: str, *, cancelled: bool = False, ms: int = 0) -> ev.ToolCompleted:
    return ev.ToolCompleted(
        call_id=call_id, content={"error": message}, is_error=True, cancelled=cancelled, ms=ms
    )


def denial(call: Call, reason: str, arguments: JsonObject | None = None) -> ev.ToolDenied:
    """With `arguments`, identical calls are denied too."""
    return ev.ToolDenied(
        call_id=call.call_id, reason=reason, arguments=arguments, attempted=call.may_have_acted
    )


def cut_off(call: Call, why: str) -> str:
    """Why a call has no result of its own. Only a body that was never entered surely did nothing."""
    return wording.interrupted(why) if call.attempt else wording.never_started(why)


def cancel_waits(
    run: RunDraft, waits: Sequence[Wait], reason: str | None = None, by: str | None = None
) -> None:
    for wait in waits:
        closing = ev.CLOSING[wait.face]
        run.emit(closing(record_id=wait.id, call_id=wait.call_id, outcome="cancelled", reason=reason, by=by))


def give_result(run: RunDraft, result: ev.ToolCompleted | ev.ToolDenied) -> None:
    """Record a call's one result. Questions that it left open are cancelled."""
    cancel_waits(run, run.state.calls[result.call_id].waits)
    run.emit(result)
    end_if_due(run)


def end_if_due(run: RunDraft) -> None:
    """End the run if it is due to end and nothing can be in flight."""
    state = run.state
    if state.unanswered or state.end is not None:
        return
    if state.stop is not None:
        if not state.stopped_mid_model and not state.turn_open:
            end(run, _end_of(state.stop))
    elif state.batch:
        end(run, ev.RunCompleted())


def _end_of(stop: ev.StopRequested, streamed: str = "") -> ev.RunEnded:
    reason = stop.reason or ""
    match stop.status:
        case Status.CANCELLED:
            return ev.RunCancelled(reason=stop.reason, by=stop.by, streamed=streamed)
        case Status.BUDGET_EXCEEDED:
            return ev.BudgetExceeded(reason=reason, code=stop.code)
        case Status.COMPLETED:
            return ev.RunCompleted(output=reason, guardrail=stop.guardrail, code=stop.code)
        case _:
            return ev.RunFailed(error=reason, code=stop.code, policy=stop.policy, streamed=streamed)


def end(run: RunDraft, event: ev.RunEnded) -> None:
    """Record the last event, let the session's next run in, and answer the parent's call."""
    run.emit(event)
    state, change = run.state, run.change
    if state.member:
        leave_session(change, state.session_id, state.run_id, state)
    if state.parent is None:
        return
    if state.parent.in_background:
        if state.stop is not None and state.stop.status is Status.FAILED and state.stop.policy:
            _halt_if_live(change, state.parent.run_id, state.stop)
        outcomes.hold(change, state.session_id, outcomes.ending_of(change, state))
    elif parent := awaiting(change, state.parent.run_id, state.parent.call_id):
        result = _child_result(state, state.parent.call_id, parent.state)
        give_result(parent, _with_spending(result, state))


def _halt_if_live(change: Change, run_id: str, halt: ev.StopRequested) -> None:
    """A `Halt` on a background call is meant for the run that made the call."""
    with contextlib.suppress(DamagedLog, NotFound):
        if change.glance(run_id).live:
            Stop(halt).from_outside(change, run_id)


def leave_session(change: Change, session_id: str, run_id: str, state: State | None = None) -> None:
    """`state` is the run at its end, unless that cannot be read."""
    try:
        session = change.session(session_id)
    except DamagedLog:
        return
    was_first = session.state.active[:1] == (run_id,)
    if was_first or run_id in reversed(session.state.active):
        session.emit(_leaving(session.state, run_id, state))
    following = relative(change, session.state.active[0]) if was_first and session.state.active else None
    if following is not None and following.state.queued and following.state.end is None:
        following.emit(ev.RunAdmitted())
    if was_first:
        outcomes.start_run_if_idle(session)


def _leaving(session: Session, run_id: str, state: State | None) -> RunLeft:
    left = RunLeft(member=run_id, compacted=state is not None and state.compacted_at > 0)
    if not (session.background or session.held):
        return left
    if state is None or (state.stop is not None and state.stop.ends_background):
        return changed(left, stopped=True)
    if state.batch:
        # A host's own calls are no prompt, so they change neither.
        return changed(left, stopped=session.is_stopped, denials=session.denials or None)
    if state.is_brief:
        raise TooBrief(run_id)
    return changed(left, denials=dict(state.denials) or None)


def awaiting(change: Change, parent_id: str, call_id: str) -> RunDraft | None:
    """The parent whose call a sub-agent's run is to answer, unless it is damaged or has given that run up."""
    try:
        parent = heeded(change, parent_id)
    except (DamagedLog, NotFound):
        return None
    call = parent.state.calls.get(call_id)
    return parent if call is not None and call.stage is DELEGATED else None


def _with_spending(result: ev.ToolCompleted, child: State) -> ev.ToolCompleted:
    return changed(
        result,
        usage=child.usage,
        cost_usd=child.cost_usd,
        charged_usd=None if child.charged_usd == child.cost_usd else child.charged_usd,
        unpriced_attempts=child.unpriced_attempts,
        steps=child.tree_steps,
        tool_calls=child.tree_calls,
        ms=child.worked_ms,
    )


def _child_result(child: State, call_id: str, parent: State) -> ev.ToolCompleted:
    last = child.end
    if isinstance(last, ev.RunCompleted):
        content = last.output if last.structured is None else last.structured
        return ev.ToolCompleted(call_id=call_id, content=content)
    if parent.stop is not None:
        return error_result(call_id, wording.interrupted(_why(parent.stop)), cancelled=True)
    detail = f": {child.stop.reason}" if child.stop is not None and child.stop.reason else ""
    why = f"the sub-agent ended as {child.status}{detail}"
    return error_result(call_id, wording.interrupted(why))


def _why(stop: ev.StopRequested) -> str:
    match stop.status:
        case Status.CANCELLED:
            return "the run was cancelled"
        case Status.BUDGET_EXCEEDED:
            return "the run's budget was spent"
        case _:
            return "a policy stopped the run" if stop.policy else "the run failed"


def failure(error: str, code: str, *, policy: bool = False) -> Stop:
    return Stop(
        ev.StopRequested(
            status=Status.FAILED, reason=cut(str(error), MAX_REMARK), code=str(code)[:MAX_NAME], policy=policy
        )
    )


@attrs.frozen
class Stop:
    """The first step of a cancel or a failure: record it and end every wait, in the run and all below it.

    The second step is taken too for each run that `unattended` picks, on condition that no live worker
    holds it. A worker that died may have left a model call of unknown cost, so a run that may be in one is
    ended as unspent only if nobody holds it at all, and with `orphaned` as unknown.
    `run_id` aims the stop at an ancestor of the run that decides it.
    """

    request: ev.StopRequested
    unattended: Callable[[State], bool] | None = None
    run_id: str | None = None
    orphaned: bool = False

    def decide(self, run: RunDraft) -> None:
        change = run.change
        if self.run_id not in (None, run.log):
            assert self.run_id is not None
            attrs.evolve(self, run_id=None).from_outside(change, self.run_id)
            heeded(change, run.log)
            return
        if run.state.live:
            _request(run, self.request)
        if (children := run.state.stopped_with_it()) and not self._reaches(change, children):
            order_stop(change, run.log, self.request)
        self.finish_if_unattended(run)

    def from_outside(self, change: Change, run_id: str, identity: int | None = None) -> None:
        """Stop a run that may be at work elsewhere. This loses one race against that work at most."""
        try:
            if not change.is_contested:
                self.decide(heeded(change, run_id, identity))
                return
            if identity not in (None, change.identity_of(run_id)):
                raise NotFound(f"there is no run {run_id!r}")
        except DamagedLog as error:
            if identity is not None and error.identity not in (None, identity):
                raise NotFound(f"there is no run {run_id!r}") from None
        order_stop(change, run_id, self.request)

    def _reaches(self, change: Change, children: list[str]) -> bool:
        below = attrs.evolve(self, request=from_above(self.request), run_id=None)
        if change.is_full or len(children) > RUNS_AT_ONCE:
            return False
        try:
            change.fetch(children)
        except Busy:
            return False
        for child_id in children:
            if change.is_full or (child := relative(change, child_id)) is None:
                return False
            below.decide(child)
        return True

    def finish_if_unattended(self, run: RunDraft) -> None:
        state = run.state
        if self.unattended is not None and not state.live and in_flight(state) and self.unattended(state):
            run.change.unattended[run.log] = self.orphaned or not state.stopped_mid_model
            Finish(cost_usd=None if self.orphaned and state.stopped_mid_model else 0.0).decide(run)


def heeded(change: Change, run_id: str, identity: int | None = None) -> RunDraft:
    """A run to decide on, once it has obeyed any order to stop. The commit holds only if no other has come."""
    try:
        run = change.run(run_id, identity)
        request = ordered_stop(change, run_id) if run.state.live else None
    except NotAtHand:
        change.fetch([run_id, *map(stop_log, with_ancestors(run_id))])
        raise
    if request is not None:
        _request(run, request)
    return run


def _request(run: RunDraft, request: ev.StopRequested) -> None:
    before = run.state
    run.emit(request)
    cancel_waits(run, before.open_waits(), _why(request), request.by)
    for call in before.calls.in_order():
        if call.stage in (READY, HELD, UNTAKEN, WAITING):
            run.emit(stopped_result(run.state, call, call.waits))
    end_if_due(run)


def stopped_result(state: State, call: Call, waits: Sequence[Wait]) -> ev.ToolCompleted:
    """The result of a call that the run's stop cut off, while it had `waits` open."""
    assert state.stop is not None
    general = cut_off(call, _why(state.stop))
    content: Json = {"error": general}
    if waits and state.stop.status is Status.CANCELLED and waits[0].face in wording.CANCELLED_DURING:
        content = {"error": wording.CANCELLED_DURING[waits[0].face]}
        if waits[0].inline and call.effect != "read":
            content["note"] = general
        elif waits[0].is_before_a_run and call.may_have_acted:
            content["note"] = wording.EARLIER_ATTEMPT
    return ev.ToolCompleted(call_id=call.call_id, content=content, is_error=True, cancelled=True)


def questions_cut(state: State, call: Call) -> list[Wait]:
    """The questions that the call had open when the stop came."""
    assert state.stop is not None
    asked = (state.records[record_id] for record_id in call.asks.values())
    return [wait for wait in asked if wait.seq > state.stop.seq]


@attrs.frozen
class Finish:
    """The second step of a stop, taken by whoever knows that the run's own effects are over or given up.

    The fields are what a model call that was cut off had written and spent.
    """

    streamed: str = ""
    usage: Usage = NO_USAGE
    cost_usd: float | None = 0.0

    def decide(self, run: RunDraft) -> None:
        stop = run.state.stop
        if stop is None or run.state.end is not None:
            return
        for call in run.state.at_stage(RUNNING):
            run.emit(stopped_result(run.state, call, questions_cut(run.state, call)))
        if not run.state.unanswered:
            if run.state.turn_open:
                run.emit(ev.TurnClosed(known=False, cost_usd=None))
            end(run, changed(_end_of(stop, self.streamed), usage=self.usage, cost_usd=self.cost_usd))
