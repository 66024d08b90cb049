"""The table of a call's statuses, and the entries that `state.tool_calls` shows."""

import itertools
import json

import attrs
import pytest

from actors import CallStatus, ResumeMode, RunState
from actors import events as ev
from actors._core.fold.call import Call
from actors._core.fold.step import Step
from actors.messages import Message, ToolCall

ENDS = {"succeeded", "failed", "cancelled"}
ALLOWED = {
    "new": {"running", "suspended", "resuming", *ENDS},
    "running": {"suspended", *ENDS},
    "suspended": {"resuming", "cancelled"},
    "resuming": {"running", "suspended", *ENDS},
    **{end: set() for end in ENDS},
}


def entry(status, at, call_id="c1"):
    return Call(call_id, "echo", "", {}, {}, at, CallStatus(status))


def after(*statuses, calls=None, call_id="c1"):
    """The entries once each status has been put, at the times 1, 2, ..."""
    calls = calls or Step([entry("new", 0, call_id)])
    for at, status in enumerate(statuses, 1):
        calls = calls.put(entry(status, at, call_id))
    return calls


def test_the_statuses_are_those_of_the_table_and_only_results_are_terminal():
    assert set(CallStatus) == set(ALLOWED)
    assert {status for status in CallStatus if status.is_terminal} == ENDS


@pytest.mark.parametrize("status", sorted(ALLOWED))
def test_a_call_with_no_entry_may_take_any_status(status):
    assert after(status) == {"c1": entry(status, 1)}


@pytest.mark.parametrize(("old", "new"), list(itertools.product(sorted(ALLOWED), repeat=2)))
def test_a_put_follows_the_table_or_is_logged_and_leaves_the_entry_and_its_time_alone(old, new, caplog):
    allowed = new == old or new in ALLOWED[old]
    assert after(old, new) == {"c1": entry(new, 2) if allowed else entry(old, 1)}
    assert caplog.messages == ([] if allowed else [f"call c1 cannot go from {old} to {new}: skipped"])


@pytest.mark.parametrize(
    ("path", "ends_as", "at"),
    [
        ("running suspended resuming", "resuming", 3),
        ("running suspended cancelled", "cancelled", 3),
        ("running suspended resuming running succeeded", "succeeded", 5),
        ("running suspended succeeded", "suspended", 2),
        ("running succeeded running", "succeeded", 2),
        ("running failed running", "failed", 2),
    ],
)
def test_a_path_ends_at_its_last_valid_put(path, ends_as, at):
    assert after(*path.split()) == {"c1": entry(ends_as, at)}


def test_each_call_has_a_lifecycle_of_its_own_and_a_put_changes_no_earlier_map():
    first = after("running", "succeeded", calls=Step([entry("new", 0, name) for name in ("c1", "c2", "c3")]))
    second = after("running", "failed", calls=first, call_id="c2")
    third = after("running", "suspended", "resuming", "running", "succeeded", calls=second, call_id="c3")
    assert [call.status for call in third.values()] == ["succeeded", "failed", "succeeded"]
    assert (first["c2"].status, second["c3"].status) == ("new", "new")


def state_after(*events):
    """Each event comes at the time of its number, times 100."""
    started = ev.RunStarted(agent="a", prompt=Message("user", "go"))
    numbered = enumerate([started, *events])
    return RunState.from_events(attrs.evolve(one, run_id="r", seq=seq, at=seq * 100) for seq, one in numbered)


SEARCH = ev.ModelCalled(content=(ToolCall("search", {"query": "test"}),))
STARTED = ev.ToolStarted(call_id="c1", arguments={"query": "test"})
FINISHED = ev.ToolCompleted(call_id="c1", content="found")
ASKED = ev.ApprovalRequested(call_id="c1", record_id="approval_r_c1", request="it costs money")
BASE = {
    "call_id": "c1",
    "tool_name": "search",
    "arguments": {"query": "test"},
    "resume_mode": "replay_tool_call",
}


def decided(outcome, **fields):
    return ev.ApprovalDecided(record_id="approval_r_c1", call_id="c1", outcome=outcome, **fields)


def test_a_new_run_has_no_entries():
    assert state_after().tool_calls == {"calls": {}}


def test_an_entry_keeps_the_tool_and_its_arguments_and_leaves_out_what_is_not_set():
    state = state_after(SEARCH, STARTED)
    assert state.tool_calls == {"calls": {"c1": {**BASE, "status": "running", "updated_at": 200}}}
    assert state.map["__runtime.tool_call_states"] == state.tool_calls


def test_an_entry_follows_a_call_through_a_wait():
    events = [SEARCH, STARTED, ASKED, decided("approved"), STARTED, FINISHED]
    entries = [state_after(*events[:count]).tool_calls["calls"]["c1"] for count in range(1, 7)]
    statuses = ["new", "running", "suspended", "resuming", "running", "succeeded"]
    assert [(one["status"], one["updated_at"]) for one in entries] == list(
        zip(statuses, range(100, 700, 100), strict=True)
    )
    assert entries[-1]["resume_input"]["action"] == "resume"


def test_a_denied_call_ends_cancelled_and_keeps_its_suspension_and_the_decision_as_plain_json():
    denial = decided("denied", decision_id="d1", reason="too dear")
    state = state_after(SEARCH, ASKED, denial, ev.ToolDenied(call_id="c1", reason="too dear"))
    assert json.loads(json.dumps(state.tool_calls)) == state.tool_calls
    assert state.tool_calls["calls"]["c1"] == {
        **BASE,
        "status": "cancelled",
        "updated_at": 400,
        "suspension_id": "approval_r_c1",
        "suspension_reason": "it costs money",
        "resume_input": {
            "decision_id": "d1",
            "action": "cancel",
            "result": {"approved": False},
            "reason": "too dear",
            "updated_at": 300,
        },
    }


@pytest.mark.parametrize(("given", "kept"), [("  padded\n", "padded"), (" \t", None), ("", None)])
def test_a_suspensions_id_and_reason_are_trimmed_and_blank_means_none(given, kept):
    shown = state_after(SEARCH, attrs.evolve(ASKED, record_id=given, request=given)).tool_calls["calls"]["c1"]
    assert (shown.get("suspension_id"), shown.get("suspension_reason")) == (kept, kept)


@pytest.mark.parametrize("mode", ResumeMode)
def test_an_entry_has_the_resume_mode_of_its_wait(mode):
    assert (
        state_after(SEARCH, attrs.evolve(ASKED, mode=mode)).tool_calls["calls"]["c1"]["resume_mode"] == mode
    )


def test_the_entries_are_cleared_at_the_next_step_and_the_same_call_may_come_again():
    assert state_after(SEARCH, STARTED, FINISHED, ev.ModelCalled()).tool_calls == {"calls": {}}
    again = state_after(SEARCH, STARTED, FINISHED, SEARCH, attrs.evolve(STARTED, call_id="c2"))
    assert {name: one["status"] for name, one in again.tool_calls["calls"].items()} == {"c2": "running"}
