"""Giving a call its result, and ending a run: with what that means for its session and its parent.

A run cannot simply be ended from outside, since a tool may be at work in some other process. So a cancel, a
`Halt`, a spent budget and a failure all take the same two steps. `Stop` records the request, ends every wait and
gives a result to each call that has not started. From then on nothing can start. `Finish` comes from whoever
knows that the run's effects are over, and gives the remaining results and the end. If nothing is in flight, both
are in one commit.
"""

from __future__ import annotations

from collections.abc import Callable

import attrs

from ..data import events as ev
from ..data import wording
from ..data.frozen import changed
from ..data.lifecycle import Status
from ..data.limits import MAX_NAME, MAX_REMARK
from ..data.messages import NO_USAGE, Usage
from ..data.values import Json, JsonObject
from ..fold.need import in_flight
from ..fold.session import RunLeft
from ..fold.stages import HELD, READY, RUNNING, WAITING
from ..fold.state import Call, State, Wait
from .change import RunDraft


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


def cancel_waits(run: RunDraft, waits: list[Wait], reason: str | None = None) -> None:
    for wait in waits:
        closing = ev.CLOSING[wait.face]
        run.emit(closing(record_id=wait.id, call_id=wait.call_id, outcome="cancelled", reason=reason))


def give_result(run: RunDraft, result: ev.ToolCompleted | ev.ToolDenied) -> None:
    """Record a call's one result. Questions that it left open are cancelled."""
    if run.state.waits:
        cancel_waits(run, run.state.waits_of(result.call_id))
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
            return ev.RunCancelled(reason=stop.reason, streamed=streamed)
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
        session = change.session(state.session_id)
        session.emit(RunLeft(member=state.run_id))
        if (
            session.state.active
            and (following := change.run(session.state.active[0])).state.queued
            and following.state.end is None
        ):
            following.emit(ev.RunAdmitted())
    if state.parent is not None:
        parent = change.run(state.parent.run_id)
        result = _child_result(state, state.parent.call_id, parent.state)
        give_result(parent, _with_spending(result, state))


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
            status=Status.FAILED, reason=str(error)[:MAX_REMARK], code=str(code)[:MAX_NAME], policy=policy
        )
    )


@attrs.frozen
class Stop:
    """The first step of a cancel or a failure: record it and end every wait, in the whole tree of runs.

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
        if self.run_id is not None:
            run = run.change.run(self.run_id)
        if run.state.live:
            _request(run, self.request)
        for child_id in run.state.live_children():
            below = Stop(
                ev.CancelRequested(reason="its parent run stopped"), self.unattended, orphaned=self.orphaned
            )
            below.decide(run.change.run(child_id))
        if self.unattended is not None and in_flight(run.state) and self.unattended(run.state):
            mid_model = run.state.stopped_mid_model
            run.change.unattended[run.log] = self.orphaned or not mid_model
            Finish(cost_usd=None if self.orphaned and mid_model else 0.0).decide(run)


def _request(run: RunDraft, request: ev.StopRequested) -> None:
    before = run.state
    run.emit(request)
    if before.waits:
        cancel_waits(run, list(before.waits.values()), _why(request))
    for call in before.calls.values():
        if call.stage in (READY, HELD, WAITING):
            run.emit(stopped_result(run.state, call, before.waits_of(call.call_id)))
    end_if_due(run)


def stopped_result(state: State, call: Call, waits: list[Wait]) -> ev.ToolCompleted:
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


def _questions_cut(state: State, call: Call) -> list[Wait]:
    """The questions that the call had open when the stop came."""
    assert state.stop is not None
    asked = (state.closed_waits[record_id] for record_id in call.asks.values())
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
            run.emit(stopped_result(run.state, call, _questions_cut(run.state, call)))
        if not run.state.unanswered:
            if run.state.turn_open:
                run.emit(ev.TurnClosed(known=False, cost_usd=None))
            end(run, changed(_end_of(stop, self.streamed), usage=self.usage, cost_usd=self.cost_usd))
