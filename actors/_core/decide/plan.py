"""The plan: what a run should do next, as a pure function of its state, the gate's rulings and its capacity.

The run actor knows how to start a task and how to commit, but not when. It asks `plan`, inside a transaction.
`plan` drafts the events to record, such as a request for approval or a tool's start, and names the effects to
start once those are stored. It takes no slot and calls no user code: whatever needs either has been done
beforehand, and comes in as an argument. So when another process wins the race to the log, the actor can throw
the plan away and ask again.

A call that is `READY` needs a ruling, so the plan names it for the gate. A step's calls are ruled on together, and
so their approvals are committed together. A ruling is either a command, which is decided here, or `Cleared`.
Cleared calls join a `Line`, and start in the order of the calls as far as slots, `alone` and the budget allow. One
that has to wait is ruled on again when its turn comes, since a policy's answer may have changed meanwhile.

A step of many calls takes many plans. So each looks only at the calls that move, and at the head of the line.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import NamedTuple, TypeAlias

import attrs

from ..data import events as ev
from ..data import wording
from ..data.append_only import EMPTY_MAP, AppendOnlyMap
from ..data.approvers import Approvers
from ..data.lifecycle import CallStatus
from ..data.limits import Budget, Limits
from ..data.log_names import RESERVED
from ..data.values import JsonObject
from ..fold.call import Call
from ..fold.need import SOLITUDE, has_outbox, has_tool_at_work, need, turn_to_close, wants_reply
from ..fold.stages import DELEGATED, DONE, HELD, READY, RUNNING
from ..fold.state import State
from ..fold.step import CallSet
from . import outcomes
from .background import Detach, ListBackground
from .budget import overrun, share
from .calls import AskApproval, Delegation, DenyCall, FailCall, Hold, Interrupted, Permit, Start
from .change import RunDraft
from .ending import Finish, Stop, failure
from .steps import CutOff
from .waits import Expire


@attrs.frozen(slots=False, kw_only=True)
class Cleared:
    """The gate lets a call run on `arguments`. `key` becomes its idempotency key, if it has none."""

    arguments: JsonObject
    effect: ev.Effect
    alone: bool
    key: str
    approvers: tuple[Approvers, ...] = ()
    #: The agent that does its work, if it is a sub-agent, and the names of all the step's tools that are.
    sub_agent: str | None = None
    sub_agent_tools: frozenset[str] = frozenset()


Verdict: TypeAlias = Cleared | FailCall | DenyCall | AskApproval | Permit | Detach | ListBackground | Stop


@attrs.frozen(slots=False)
class Ruling:
    """What the gate said."""

    call: Call
    verdict: Verdict

    def holds_for(self, call: Call | None) -> bool:
        """Whether the call is exactly as it was ruled on. It is another object only if its run was folded again."""
        return call is self.call or call == self.call


class Line(NamedTuple):
    """The calls that have been cleared and wait for their turn. Only their actor knows of it."""

    calls: CallSet = 0
    #: The gate's last word on each, which tells when its turn has come.
    verdicts: AppendOnlyMap[Cleared] = EMPTY_MAP

    def still_waiting(self, state: State) -> Line:
        """Without the calls that have started or ended, as one has whose start was stored but reported as failed."""
        waiting = self.calls and self.calls & (state.calls.having(READY) | state.calls.having(HELD))
        return Line(waiting, self.verdicts) if waiting else NO_LINE


NO_LINE = Line()
#: How many calls from the head of the line go back to the gate at once.
HEAD_OF_LINE = 8


class Capacity(NamedTuple):
    """What the run's actor has at work, and what more it may start."""

    limits: Limits
    budget: Budget
    #: The calls that have a tool actor. Any other that is `RUNNING` was cut off with an earlier worker.
    tools: Collection[str] = ()
    has_model: bool = False
    has_gate: bool = False
    #: False while its runtime shuts down, and for a guarded call that has no caller here.
    may_start: bool = True
    #: Whether it holds one of the slots for runs at work, and whether it was let in as a suspect of crashes.
    has_run_slot: bool = True
    is_isolated: bool = False
    tool_slots: int = 0
    #: What its last model call left unrecorded.
    cut_off: CutOff | None = None


@attrs.define
class Plan:
    """The effects to start once the drafted events are stored, and what to keep or get for the next plan."""

    #: The calls whose start was drafted, and that need a tool actor each.
    start_tools: list[str] = attrs.Factory(list)
    ask_gate: list[Call] = attrs.Factory(list)
    call_model: bool = False
    line: Line = NO_LINE
    #: The tool slots to keep while the gate rules again on calls whose turn has come.
    keep_tool_slots: int = 0
    lacks_tool_slot: bool = False
    #: The run has been blamed for crashes, so this worker must leave it to be claimed in isolation.
    needs_isolation: bool = False


def plan(run: RunDraft, rulings: Mapping[str, Ruling], line: Line, capacity: Capacity) -> Plan:
    """Draft what is to be recorded, and say what is to be started. The rulings are used now or never."""
    planned = Plan(line=line.still_waiting(run.state))
    if run.state.is_guarded:
        # No supervisor may have looked at its deadline yet, and an approval must not be used past that.
        Expire().decide(run)
    if run.state.live:
        _advance(run, rulings, capacity, planned)
    state, cut_off = run.state, capacity.cut_off
    if state.live:
        return planned
    if not (capacity.tools or capacity.has_model or turn_to_close(state)):
        (cut_off.finish if cut_off is not None and cut_off.step == state.steps else Finish()).decide(run)
    return Plan()


def _advance(run: RunDraft, rulings: Mapping[str, Ruling], capacity: Capacity, planned: Plan) -> None:
    if run.state.next_seq >= (limit := capacity.limits.events_per_run):
        failure(f"the run reached {limit} events (Limits.events_per_run)", "limit_exceeded").decide(run)
        return
    if run.state.calls.having(RUNNING).bit_count() != len(capacity.tools):
        for call in run.state.at_stage(RUNNING):
            if call.call_id not in capacity.tools:
                Interrupted(call.call_id, call.attempt, wording.WORKER_STOPPED).decide(run)
    if run.state.takeovers and not capacity.is_isolated and not capacity.tools:
        planned.needs_isolation = need(run.state) is SOLITUDE
    if planned.needs_isolation or not capacity.may_start or not capacity.has_run_slot:
        return
    if run.state.unanswered and not capacity.has_gate:
        _move_calls(run, rulings, capacity, planned)
    if run.state.live and not capacity.has_model:
        planned.call_model = _prepare_model_call(run, capacity.budget)


def _prepare_model_call(run: RunDraft, budget: Budget) -> bool:
    """Whether to call the model, or to send a remote loop the results that it waits for."""
    state = run.state
    if not wants_reply(state):
        return has_outbox(state)
    held = [] if state.turn_open else outcomes.are_held_for(run)
    stop = overrun(state, budget, before_model=True)
    # A run whose budget is spent leaves outcomes to the next, unless one may give back a share that it had lent.
    if held and (
        stop is None or any(state.background[one].has_share for one in held if one in state.background)
    ):
        outcomes.take(run)
        stop = overrun(run.state, budget, before_model=True)
    if stop is not None:
        stop.decide(run)
        return False
    if run.state.inbox and not state.turn_open:
        run.emit(ev.MessagesDelivered())
    return True


def _move_calls(run: RunDraft, rulings: Mapping[str, Ruling], capacity: Capacity, planned: Plan) -> None:
    calls = run.state.calls
    if not (calls.having(READY) or calls.having(HELD)):
        return
    # A batch that has begun is seen through, so the budget is checked only before any of its calls has moved.
    is_new = calls.having(READY).bit_count() == len(calls) and all(
        call.status is CallStatus.NEW for call in calls.each(calls.having(READY))
    )
    if is_new and (stop := overrun(run.state, capacity.budget, before_model=False)) is not None:
        stop.decide(run)
        return
    # The gate's tasks may have finished in any order.
    ruled = sum(calls.only(name) for name, one in rulings.items() if one.holds_for(calls.get(name)))
    cleared = _follow_rulings(run, [rulings[call.call_id] for call in calls.each(ruled)], planned)
    if not run.state.live:
        return
    due = _start_in_order(run, cleared, capacity, planned)
    calls, planned.line = run.state.calls, planned.line.still_waiting(run.state)
    planned.ask_gate = list(calls.each(due | calls.having(READY) & ~planned.line.calls))


def _follow_rulings(run: RunDraft, rulings: list[Ruling], planned: Plan) -> CallSet:
    """Gives the calls that have been cleared just now, and have joined the line."""
    for ruling in rulings:
        if isinstance(ruling.verdict, Stop):
            ruling.verdict.decide(run)
            return 0
    (waiting, verdicts), cleared, calls = planned.line, 0, run.state.calls
    for ruling in rulings:
        if isinstance(ruling.verdict, Cleared):
            cleared |= calls.only(ruling.call.call_id)
            verdicts = verdicts.plus(ruling.call.call_id, ruling.verdict)
        else:
            # A grant may approve it at once. It is then ready again, and its old ruling no longer holds.
            waiting &= ~calls.only(ruling.call.call_id)
            ruling.verdict.decide(run)
    planned.line = Line(waiting | cleared, verdicts)
    return cleared


def _start_in_order(run: RunDraft, cleared: CallSet, capacity: Capacity, planned: Plan) -> CallSet:
    """No call overtakes another, so one that runs alone gets its turn. Gives those that go back to the gate."""
    calls, line, slots, due = run.state.calls, planned.line, capacity.tool_slots, 0
    # If a call at work runs alone, it is the only one.
    at_work = next(calls.each(calls.having(RUNNING) | calls.having(DELEGATED)), None)
    is_busy, is_taken = at_work is not None, at_work is not None and at_work.alone
    for call in calls.each(line.calls | calls.having(HELD)):
        own, verdict = calls.only(call.call_id), line.verdicts.get(call.call_id)
        if due.bit_count() == HEAD_OF_LINE:
            break
        if verdict is None and not is_taken and not run.state.is_holding:
            # An earlier actor held it, so only the gate can tell whether its turn has come.
            due |= own
            continue
        needs_slot, part = verdict is not None and verdict.sub_agent is None, None
        if verdict is not None and not needs_slot:
            part = share(run.state, capacity.budget, _yet_to_start(run.state, verdict.sub_agent_tools))
        if verdict is None or is_taken or (is_busy and verdict.alone) or not (needs_slot or part):
            if not due:
                _hold(run, line.calls, call)
            break
        if needs_slot and not slots:
            planned.lacks_tool_slot = not due
            break
        # A call that has had to wait goes back to the gate now that its turn has come, and so do those behind it.
        if due or not own & cleared:
            due |= own
            planned.keep_tool_slots += needs_slot
        elif not _start(run, call.call_id, verdict, part, capacity.limits):
            continue
        elif needs_slot:
            planned.start_tools.append(call.call_id)
        is_busy, is_taken, slots = True, verdict.alone, slots - needs_slot
    return due


def _hold(run: RunDraft, line: CallSet, first: Call) -> None:
    """Held calls let a run sleep, or count as settled, while its other calls only wait."""
    if not has_tool_at_work(run.state):
        for call in run.state.calls.each(line & run.state.calls.having(READY)):
            Hold(call.call_id).decide(run)
        if not run.state.is_holding:
            Hold(first.call_id).decide(run)


def _start(run: RunDraft, call_id: str, verdict: Cleared, part: ev.Allowance | None, limits: Limits) -> bool:
    """Draft a call's start. False if it gets a result instead."""
    delegation = None
    if verdict.sub_agent is not None and part is not None:
        if run.log.count(RESERVED) >= limits.sub_agent_depth:
            FailCall(call_id, "Sub-agents are nested too deeply, so this one did not run.").decide(run)
            return False
        delegation = Delegation(verdict.sub_agent, verdict.arguments["prompt"], part)
    Start(
        call_id, verdict.arguments, verdict.effect, verdict.alone, verdict.key, verdict.approvers, delegation
    ).decide(run)
    return run.state.calls[call_id].stage is not DONE


def _yet_to_start(state: State, tools: frozenset[str]) -> int:
    calls = state.calls
    return (calls.named(tools) & ~(calls.having(DELEGATED) | calls.having(DONE))).bit_count()
