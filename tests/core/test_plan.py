"""The plan is a function of its arguments, so the loser of a race can ask it again."""

import pytest

from actors import Budget, Limits
from actors import events as ev
from actors._core.decide.calls import AskApproval
from actors._core.decide.change import Change
from actors._core.decide.ending import Stop
from actors._core.decide.plan import NO_LINE, Capacity, Cleared, Ruling, plan
from actors.messages import Message, ToolCall

CLEARED = Cleared(arguments={}, effect="write", alone=False, key="k")


def with_two_calls():
    run = Change({}.get, 0, 1).create("r", ev.RunStarted(agent="a", prompt=Message("user", "Go")))
    run.emit(ev.ModelCalled(content=(ToolCall("pay", {}, "a"), ToolCall("pay", {}, "b"))))
    return run.state


def ask(state, verdicts=(), first=None, **capacity):
    """The kinds of the drafted events, and the plan."""
    run = Change({"r": state}.get, 0, 2).run("r")
    if first is not None:
        first.decide(run)
    rulings = {
        call.call_id: Ruling(call, one) for call, one in zip(state.calls.values(), verdicts, strict=False)
    }
    planned = plan(run, rulings, NO_LINE, Capacity(Limits(), Budget(), **capacity))
    return [event.kind for event in run.events], planned


@pytest.mark.parametrize(("has_gate", "asked"), [(False, ["c1", "c2"]), (True, [])])
def test_nothing_moves_before_it_is_ruled_on_and_one_gate_rules_on_all(has_gate, asked):
    kinds, planned = ask(with_two_calls(), tool_slots=2, has_gate=has_gate)
    assert (kinds, [call.call_id for call in planned.ask_gate], planned.start_tools) == ([], asked, [])


def test_asking_again_gives_the_same_plan_and_leaves_the_state_as_it_was():
    state, approval = with_two_calls(), AskApproval(ev.ApprovalRequested(call_id="c1", arguments={}), None)
    kinds, planned = first = ask(state, [approval, CLEARED], tool_slots=1)
    assert (kinds, planned.start_tools) == (["approval_requested", "tool_started"], ["c2"])
    assert ask(state, [approval, CLEARED], tool_slots=1) == first
    assert state == with_two_calls()


def test_no_more_calls_start_than_there_are_slots():
    kinds, planned = ask(with_two_calls(), [CLEARED] * 2, tool_slots=1)
    assert (kinds, planned.start_tools, planned.lacks_tool_slot) == (["tool_started"], ["c1"], True)


def test_a_cleared_call_does_not_start_after_a_cancel():
    kinds, planned = ask(with_two_calls(), [CLEARED] * 2, Stop(ev.CancelRequested()), tool_slots=2)
    assert (kinds[-1], "tool_started" in kinds, planned.start_tools) == ("run_cancelled", False, [])
