import attrs
import pytest

import actors
from actors import events as ev
from actors.messages import Message
from actors.testing import ScriptedModel, assert_promises, call

ONE, TWO = {"cents": 1}, {"cents": 2}
BEGIN = ev.RunStarted(agent="shop", prompt=Message("user", "Pay"))
CALLED = ev.ModelCalled(content=(call("pay", cents=1),))
ASKED = ev.ApprovalRequested(call_id="c1", record_id="a", arguments=ONE)
AMENDED = ev.RecordAmended(record_id="a", arguments=TWO)
DOUBT = ev.ResultRequested(call_id="c1", record_id="d", in_doubt=True)
QUESTION = ev.InputRequested(call_id="c1", record_id="q")
ANSWER = ev.InputDecided(record_id="q", outcome="answered", value=TWO)
CUT = ev.ToolInterrupted(call_id="c1", why="its worker stopped")
RESULT = ev.ToolCompleted(call_id="c1")
CANCEL = ev.CancelRequested()
END = ev.RunCompleted()


def decided(outcome, value=None):
    return ev.ApprovalDecided(record_id="a", outcome=outcome, value=value)


RULES = (
    actors.Approvers(2, roles=["finance"], exclude=["requester"], escalate_after=9, escalate_to=["board"]),
)
TEAM_ASKED, TEAM_DOUBT = (attrs.evolve(event, approvers=RULES) for event in (ASKED, DOUBT))
VOTE = ev.VoteCast(record_id="a", by="first", roles=("finance",))
ESCALATED = ev.RecordEscalated(record_id="a", after=9, at=9000)


def yes(by="second", role="finance", **fields):
    return ev.ApprovalDecided(record_id="a", outcome="approved", by=by, roles=(role,), **fields)


QUORUM = [TEAM_ASKED, VOTE, yes(), ev.ToolStarted(call_id="c1", arguments=ONE, approvers=RULES)]


def start(arguments=ONE, **fields):
    return ev.ToolStarted(call_id="c1", arguments=arguments, **fields)


def history(*events):
    return [attrs.evolve(event, run_id="r", seq=seq) for seq, event in enumerate((BEGIN, CALLED, *events))]


KEPT = {
    "a free call": [start(), RESULT, END],
    "a run that still waits": [ASKED],
    "an approval": [ASKED, decided("approved"), start(), RESULT, END],
    "an edit": [ASKED, decided("approved", TWO), start(TWO)],
    "an amendment": [ASKED, AMENDED, decided("approved"), start(TWO)],
    "a retry": [start(), DOUBT, ev.ResultDecided(record_id="d", outcome="retried"), start()],
    "a read run again": [start(effect="read", key="k"), CUT, start(effect="read")],
    "a write that asked to wait": [start(), QUESTION, ANSWER, start()],
    "an answer that becomes the arguments": [
        *(ASKED, decided("approved"), start()),
        *(attrs.evolve(QUESTION, mode=actors.ResumeMode.PASS_DECISION_TO_TOOL), ANSWER, start(TWO)),
    ],
    "a quorum": QUORUM,
    "an escalation": [TEAM_ASKED, VOTE, ESCALATED, yes(role="board"), start(approvers=RULES)],
    "a cancel": [ASKED, CANCEL, decided("cancelled"), RESULT, ev.RunCancelled()],
}
BROKEN = {
    "approval was pending": [ASKED, start()],
    "approval was denied": [ASKED, decided("denied"), start()],
    "approval was expired": [ASKED, decided("expired"), start()],
    'started on {"cents": 2}, but {"cents": 1} was approved': [ASKED, decided("approved"), start(TWO)],
    'started on {"cents": true}': [ASKED, decided("approved"), start({"cents": True})],
    'event 4, c1 started on {"cents": 1}': [ASKED, decided("approved", TWO), start()],
    'event 5, c1 started on {"cents": 1}': [ASKED, AMENDED, decided("approved"), start()],
    "event 3, a was approved with too few votes": [TEAM_ASKED, yes()],
    "event 4, a was approved with too few votes": [TEAM_ASKED, VOTE, yes("First")],
    "event 5, a was approved with too few votes": [
        TEAM_ASKED,
        VOTE,
        attrs.evolve(AMENDED, by="first", roles=("finance",)),
        yes(),
    ],
    "at event 4, a was approved with too few": [TEAM_ASKED, VOTE, yes(sandbox={"net": False})],
    "at event 5, a was approved with too few": [TEAM_ASKED, VOTE, ev.RunForked(source="s"), yes()],
    "requester is no approver": [TEAM_ASKED, attrs.evolve(VOTE, by="requester")],
    "first is no approver": [TEAM_ASKED, attrs.evolve(VOTE, roles=("board",))],
    "None is no approver of a": [TEAM_ASKED, decided("denied")],
    "None is no approver of d": [*QUORUM, TEAM_DOUBT, ev.ResultDecided(record_id="d", outcome="completed")],
    "d was retried with too few votes": [
        *(*QUORUM, TEAM_DOUBT),
        ev.ResultDecided(record_id="d", outcome="retried", by="first", roles=("finance",)),
    ],
    "d lacks the approvers of its call": [*QUORUM, DOUBT],
    "has approvers, and was remembered": [TEAM_ASKED, VOTE, yes(remembered="key")],
    "escalated before its time": [TEAM_ASKED, attrs.evolve(ESCALATED, at=8999)],
    "went on with too few votes": [ASKED, yes(value=TWO), start(TWO, approvers=RULES)],
    "vote_cast came after the stop": [TEAM_ASKED, CANCEL, VOTE, decided("cancelled")],
    "event 3, c1 may have taken effect": [start(), start()],
    "event 4, c1 may have taken effect": [start(), CUT, start()],
    "event 5, c1 may have taken effect": [
        *(start(), DOUBT, ev.ResultDecided(record_id="d", outcome="completed"), start())
    ],
    "event 6, c1 may have taken effect": [start(), CUT, ASKED, decided("approved"), start()],
    "started again with no retry": [start(), attrs.evolve(QUESTION, position=0), ANSWER, start()],
    "while it was running": [start(effect="read"), start(effect="read")],
    "another idempotency key": [start(effect="read", key="k"), CUT, start(effect="read", key="l")],
    "tool_started came after the stop": [CANCEL, start()],
    "approval_requested came after the stop": [CANCEL, ASKED, decided("cancelled")],
    "model_called came after the stop": [RESULT, CANCEL, ev.ModelCalled()],
    "turn_requested came after the stop": [RESULT, CANCEL, ev.TurnRequested(key="k", model="m")],
    "was approved after the stop": [ASKED, CANCEL, decided("approved")],
    "still waits, though the run is stopped": [ASKED, CANCEL],
    "still waits, though the run is over": [ASKED, RESULT, END],
    "ended as completed, but was stopped as cancelled": [CANCEL, RESULT, END],
    "the run ended while c1 had no result": [END],
    "the model replied while c1 had no result": [ev.ModelCalled()],
    "tool_denied came though c1 had its result": [RESULT, ev.ToolDenied(call_id="c1", reason="no")],
    "tool_started came though c1 had its result": [RESULT, start()],
    "a call that was never made": [ev.ToolCompleted(call_id="c2")],
    "names a, which does not wait": [ASKED, decided("denied"), decided("approved")],
    "opened again": [ASKED, decided("denied"), ASKED],
    "came after the end": [RESULT, END, ev.RunRecovered()],
    "first and only first": [BEGIN],
}


@pytest.mark.parametrize("name", KEPT)
def test_a_history_that_keeps_the_promises_passes(name):
    assert_promises(history(*KEPT[name]))


@pytest.mark.parametrize("finding", BROKEN)
def test_a_doctored_history_breaks_one_promise(finding):
    with pytest.raises(AssertionError) as caught:
        assert_promises(history(*BROKEN[finding]))
    findings, listed = str(caught.value).split("\n\n")
    [found] = findings.splitlines()
    assert finding in found
    assert listed.splitlines()[0].startswith("   0 run_started agent='shop'")


def test_a_gap_and_an_event_of_another_run_are_found():
    events = history(start(), RESULT)
    with pytest.raises(AssertionError, match="at event 3, event 2 was due"):
        assert_promises([*events[:2], events[3]])
    with pytest.raises(AssertionError, match="changes from r to other"):
        assert_promises([*events[:3], attrs.evolve(events[3], run_id="other")])


async def test_a_real_run_passes_and_fails_once_its_approval_is_turned_into_a_denial():
    @actors.tool(approval=True)
    async def pay(cents: int) -> str:
        return "paid"

    agent = actors.Agent("shop", model=ScriptedModel(call("pay", cents=1), "Done"), tools=[pay])
    async with actors.open_runtime() as runtime:
        run = await runtime.start(agent, "Pay")
        await runtime.approve((await run.settle()).pending[0], arguments=TWO)
        await run.wait()
        events = await run.history()
    assert_promises(events)
    doctored = [attrs.evolve(e, outcome="denied") if isinstance(e, ev.ApprovalDecided) else e for e in events]
    with pytest.raises(AssertionError, match="its approval was denied"):
        assert_promises(doctored)
