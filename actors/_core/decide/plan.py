"""The plan: what a run should do next, as a pure function of its state, the gate's rulings and its capacity.

The run actor knows how to start a task and how to commit, but not when. It asks `plan`, inside a transaction.
`plan` drafts the events to record, such as a request for approval or a tool's start, and names the effects to
start once those are stored. It takes no slot and calls no user code: whatever needs either has been done
beforehand, and comes in as an argument. So when another process wins the race to the log, the actor can throw
the plan away and ask again.

A call that is `READY` needs a ruling. If one is missing, the plan only names the calls for the gate, and the
step's calls move together once it has ruled. A ruling is either a command, which is decided here, or `Cleared`.
Cleared calls start in the order of the calls, as far as slots, `alone` and the budget allow. One that has to wait is
ruled on again when its turn comes, since a policy's answer may have changed meanwhile.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import NamedTuple, TypeAlias

import attrs

from ..data import events as ev
from ..data import wording
from ..data.frozen import changed
from ..data.lifecycle import CallStatus
from ..data.limits import Budget, Limits
from ..data.log_names import RESERVED
from ..data.values import JsonObject
from ..fold.need import SOLITUDE, need, outbox, turn_to_close, wants_reply
from ..fold.stages import DELEGATED, DONE, READY, RUNNING
from ..fold.state import Call, State
from .budget import overrun, share
from .calls import AskApproval, Delegation, DenyCall, FailCall, Hold, Interrupted, Permit, Start
from .change import RunDraft
from .ending import Finish, Stop, failure
from .steps import CutOff


@attrs.frozen(slots=False, kw_only=True)
class Cleared:
    """The gate lets a call run on `arguments`. `key` becomes its idempotency key, if it has none."""

    arguments: JsonObject
    effect: ev.Effect
    alone: bool
    key: str
    #: The agent that does its work, if it is a sub-agent, and the names of all the step's tools that are.
    sub_agent: str | None = None
    sub_agent_tools: frozenset[str] = frozenset()


Verdict: TypeAlias = Cleared | FailCall | DenyCall | AskApproval | Permit | Stop


@attrs.frozen(slots=False)
class Ruling:
    """What the gate said. It holds only for the call exactly as it was ruled on."""

    call: Call
    verdict: Verdict
    #: False once a cleared call has had to wait.
    is_fresh: bool = True


class Capacity(NamedTuple):
    """What the run's actor has at work, and what more it may start."""

    limits: Limits
    budget: Budget
    #: The calls that have a tool actor. Any other that is `RUNNING` was cut off with an earlier worker.
    tools: Collection[str] = ()
    has_model: bool = False
    has_gate: bool = False
    #: False while its runtime shuts down.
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
    #: The rulings on the calls that have yet to move.
    rulings: dict[str, Ruling] = attrs.Factory(dict)
    #: The tool slots to keep while the gate rules again on calls whose turn has come.
    keep_tool_slots: int = 0
    lacks_tool_slot: bool = False
    #: The run has been blamed for crashes, so this worker must leave it to be claimed in isolation.
    needs_isolation: bool = False


def plan(run: RunDraft, rulings: Mapping[str, Ruling], capacity: Capacity) -> Plan:
    """Draft what is to be recorded, and say what is to be started."""
    planned = Plan()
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
    for call in run.state.at_stage(RUNNING):
        if call.call_id not in capacity.tools:
            Interrupted(call.call_id, call.attempt, wording.WORKER_STOPPED).decide(run)
    if run.state.takeovers and not capacity.is_isolated and not capacity.tools:
        planned.needs_isolation = need(run.state) is SOLITUDE
    if planned.needs_isolation or not capacity.may_start or not capacity.has_run_slot:
        return
    if run.state.unanswered:
        _move_calls(run, rulings, capacity, planned)
    if run.state.live and not capacity.has_model:
        planned.call_model = _prepare_model_call(run, capacity.budget)


def _prepare_model_call(run: RunDraft, budget: Budget) -> bool:
    """Whether to call the model, or to send a remote loop the results that it waits for."""
    state = run.state
    if not wants_reply(state):
        return bool(outbox(state))
    if (stop := overrun(state, budget, before_model=True)) is not None:
        stop.decide(run)
        return False
    if state.inbox and not state.turn_open:
        run.emit(ev.MessagesDelivered())
    return True


def _move_calls(run: RunDraft, rulings: Mapping[str, Ruling], capacity: Capacity, planned: Plan) -> None:
    state = run.state
    if not (ready := state.at_stage(READY)):
        return
    # A batch that has begun is seen through, so the budget is checked only before any of its calls has moved.
    is_new = len(ready) == len(state.calls) and all(call.status is CallStatus.NEW for call in ready)
    if is_new and (stop := overrun(state, capacity.budget, before_model=False)) is not None:
        stop.decide(run)
        return
    planned.rulings = _rulings_on(ready, rulings)
    # Nothing moves before all are ruled on, so that the approvals of one step are committed together.
    if len(planned.rulings) == len(ready):
        _follow_rulings(run, capacity, planned)
        ready = run.state.at_stage(READY)
        # A call that a grant has just approved is ready again, and its old ruling no longer holds.
        planned.rulings = _rulings_on(ready, planned.rulings)
    else:
        # These wait for a later gate, which may be slow.
        planned.rulings = {name: changed(one, is_fresh=False) for name, one in planned.rulings.items()}
    if not capacity.has_gate:
        planned.ask_gate = [call for call in ready if call.call_id not in planned.rulings]


def _rulings_on(calls: list[Call], rulings: Mapping[str, Ruling]) -> dict[str, Ruling]:
    found = ((call, rulings.get(call.call_id)) for call in calls)
    return {call.call_id: one for call, one in found if one and (one.call is call or one.call == call)}


def _follow_rulings(run: RunDraft, capacity: Capacity, planned: Plan) -> None:
    rulings = list(planned.rulings.values())
    for ruling in rulings:
        if isinstance(ruling.verdict, Stop):
            ruling.verdict.decide(run)
            return
    cleared = []
    for ruling in rulings:
        if isinstance(ruling.verdict, Cleared):
            cleared.append((ruling, ruling.verdict))
        else:
            ruling.verdict.decide(run)
    if cleared:
        _start_in_order(run, cleared, capacity, planned)


def _start_in_order(
    run: RunDraft, cleared: list[tuple[Ruling, Cleared]], capacity: Capacity, planned: Plan
) -> None:
    """No call overtakes another, so one that runs alone gets its turn."""
    # For each call at work, whether it runs alone. If one does, it is the only one.
    busy = [call.alone for call in run.state.calls.values() if call.stage in (RUNNING, DELEGATED)]
    slots, goes_back = capacity.tool_slots, False
    for index, (ruling, verdict) in enumerate(cleared):
        call_id, needs_slot, part = ruling.call.call_id, verdict.sub_agent is None, None
        if not needs_slot:
            part = share(run.state, capacity.budget, _yet_to_start(run.state, verdict.sub_agent_tools))
        awaits_sibling = (bool(busy) and (verdict.alone or busy[0])) or (not needs_slot and part is None)
        if awaits_sibling or (needs_slot and not slots):
            _keep_waiting(run, [one for one, _ in cleared[index:]], awaits_sibling, planned)
            return
        # A call that has had to wait goes back to the gate now that its turn has come, and so do those behind it.
        if goes_back := goes_back or not ruling.is_fresh:
            del planned.rulings[call_id]
            planned.keep_tool_slots += needs_slot
        elif not _start(run, call_id, verdict, part, capacity.limits):
            continue
        elif needs_slot:
            planned.start_tools.append(call_id)
        busy.append(verdict.alone)
        slots -= needs_slot


def _keep_waiting(run: RunDraft, blocked: list[Ruling], awaits_sibling: bool, planned: Plan) -> None:
    planned.rulings |= {one.call.call_id: changed(one, is_fresh=False) for one in blocked}
    planned.lacks_tool_slot = not awaits_sibling
    busy = [call for call in run.state.calls.values() if call.stage in (RUNNING, DELEGATED)]
    # Held calls let a run sleep, or count as settled, while its other calls only wait.
    if (
        awaits_sibling
        and busy
        and all(one.stage is DELEGATED or run.state.waits_of(one.call_id) for one in busy)
    ):
        for ruling in blocked:
            Hold(ruling.call.call_id).decide(run)


def _start(run: RunDraft, call_id: str, verdict: Cleared, part: ev.Allowance | None, limits: Limits) -> bool:
    """Draft a call's start. False if it gets a result instead."""
    delegation = None
    if verdict.sub_agent is not None and part is not None:
        if run.log.count(RESERVED) >= limits.sub_agent_depth:
            FailCall(call_id, "Sub-agents are nested too deeply, so this one did not run.").decide(run)
            return False
        delegation = Delegation(verdict.sub_agent, verdict.arguments["prompt"], part)
    Start(call_id, verdict.arguments, verdict.effect, verdict.alone, verdict.key, delegation).decide(run)
    return run.state.calls[call_id].stage is not DONE


def _yet_to_start(state: State, tools: frozenset[str]) -> int:
    return sum(call.name in tools and call.stage not in (DELEGATED, DONE) for call in state.calls.values())
