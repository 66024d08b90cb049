"""Any commands, in any order, late and repeated ones too, leave a history that keeps the promises."""

import itertools

from hypothesis import given
from hypothesis import strategies as st

from actors import ActorsError, JournalError, Limits, ResumeMode
from actors._core.data import events as ev
from actors._core.data.promises import broken_promises
from actors._core.decide import calls, ending, steps, waits
from actors._core.decide.change import Change
from actors._core.decide.starting import StartRun
from actors._core.fold.need import need, wants_reply
from actors._core.fold.run import fold
from actors._core.fold.stages import Stage
from actors._core.format.codec import decode_event, encode_event
from actors.abc import Need
from actors.messages import Message, ToolCall

from .histories import quickly

LIMITS = Limits()
SCHEMA = {"type": "object", "properties": {"n": {"type": "integer"}}}
OUTCOMES = {
    "approval": ["approved", "approved", "denied"],
    "input": ["answered", "cancelled"],
    "deferred": ["completed", "failed", "retried"],
}


class Logs:
    """A journal and its store, with no time and no tasks."""

    def __init__(self):
        self.states, self.events, self.now = {}, {}, 0

    def commit(self, decide):
        change = Change(self.states.get, self.now, 1)
        try:
            decide(change)
        except ActorsError as refusal:
            assert not isinstance(refusal, JournalError), refusal
            return
        for log, draft in change.drafts.items():
            if draft.events:
                self.states[log] = draft.state
                stored = [decode_event(log, one.seq, one.kind, encode_event(one)) for one in draft.events]
                self.events.setdefault(log, []).extend(stored)

    def start(self, run_id, if_busy):
        started = ev.RunStarted(agent="a", prompt=Message("user", "go"), session_id="s")
        start = StartRun(run_id=run_id, started=started, if_busy=if_busy, limits=LIMITS)
        self.commit(lambda change: start.decide(change, ()))

    def decide(self, run_id, command):
        self.commit(lambda change: command.decide(change.run(run_id)))

    def runs(self):
        return [state for log, state in self.states.items() if not log.startswith("~")]


def of_the_model(pick, state):
    made = tuple(ToolCall("t", {"n": pick(1, 2)}) for _ in range(pick(0, 1, 2, 2, 3)))
    return steps.Replied(state.steps, ev.ModelCalled(content=made), None if made else steps.Answer("done"))


def of_a_call(pick, state):
    call = pick(*state.calls.values())
    name, attempt, lifetime = call.call_id, call.attempt - pick(0, 0, 0, 1), pick(None, 1)
    effect = call.effect if call.attempt else pick("write", "read")
    delegation = (
        calls.Delegation("b", "go", ev.Allowance()) if not call.attempt and pick(0, 0, 0, 1) else None
    )
    request = pick(ev.ApprovalRequested, ev.InputRequested, ev.ResultRequested)
    asking = {"call_id": name, "arguments": call.arguments, "schema": SCHEMA}
    of_the_gate = (
        calls.Start(name, call.arguments, effect, False, f"key of {name}", delegation=delegation),
        calls.Start(name, pick(call.arguments, {"n": 9}), effect, False, "another key"),
        calls.AskApproval(ev.ApprovalRequested(**asking), lifetime),
        pick(calls.DenyCall(name, "no", call.arguments), calls.FailCall(name, "bad")),
    )
    of_the_body = (
        calls.Returned(attempt, ev.ToolCompleted(call_id=name, content="ok")),
        calls.Suspended(attempt, request(**asking, mode=pick(*ResumeMode)), lifetime),
        calls.Interrupted(name, attempt, "cut"),
        calls.Asked(attempt, ev.InputRequested(call_id=name, request=pick("?", "!"), position=0), lifetime),
        calls.AskAbandoned(name, attempt, 0),
    )
    fitting = of_the_gate if call.stage is Stage.READY else of_the_body
    return pick(*pick(fitting, fitting, fitting, of_the_gate + of_the_body))


def of_a_person(pick, state):
    wait = pick(*pick(state.open_waits() or state.records.values(), state.records.values()))
    revision, value = wait.revision - pick(0, 0, 0, 1), pick({"n": 7}, {"n": 8}, {"n": "bad"})
    outcome = pick(*OUTCOMES[wait.face])
    decision = ev.CLOSING[wait.face](
        outcome=outcome, value=pick(None, value) if outcome == "approved" else value
    )
    decide = waits.Decide(wait.id, wait.face, decision, revision, outcome == "approved" and pick(False, True))
    return pick(decide, decide, decide, waits.Amend(wait.id, revision, pick(None, value), 2, None, (), None))


def of_anyone(pick, state):
    return pick(
        waits.Expire(),
        waits.CloseChannel(pick("approval", "input")),
        steps.Send(Message("user", "and"), LIMITS),
        steps.Recover(),
        ending.Stop(ev.CancelRequested(), pick(None, lambda state: True)),
        ending.failure("broken", "test"),
        ending.Finish(),
    )


def assert_sound(logs):
    for state in logs.runs():
        history = logs.events[state.run_id]
        assert broken_promises(history) == []
        assert state.unanswered == sum(call.result is None for call in state.calls.values())
        assert not state.at_stage(Stage.CLOSING)
        waits_for_something = state.open_waits() or state.queued or state.at_stage(Stage.DELEGATED)
        assert state.end is not None or need(state) is not Need.NOTHING or waits_for_something
    active = [state for state in logs.runs() if state.member and state.end is None]
    assert [state.queued for state in active] == [False, *[True] * len(active)][: len(active)]


@quickly(300)
@given(st.randoms(use_true_random=True))
def test_any_commands_keep_the_promises_and_a_cancel_can_always_end_the_run(rng):
    def pick(*options):
        return rng.choice(options)

    logs, names = Logs(), (f"r{number}" for number in itertools.count())
    for _ in range(40):
        logs.now += pick(0, 0, 600)
        live = [state for state in logs.runs() if state.end is None and not state.queued]
        if not live or rng.random() < 0.03:
            logs.start(next(names), pick("reject", "queue", "replace"))
            continue
        state = pick(*pick(live, live, live, logs.runs()))
        sources = [of_the_model] * 6 * wants_reply(state) + [of_a_call] * 8 * bool(state.calls)
        sources += [of_a_person] * (6 * bool(state.open_waits()) + bool(state.records))
        logs.decide(state.run_id, pick(of_anyone, *sources)(pick, state))
        assert_sound(logs)
    for state in logs.runs():
        logs.decide(state.run_id, ending.Stop(ev.CancelRequested(), lambda state: True))
    assert_sound(logs)
    for state in logs.runs():
        assert state.end is not None
        assert fold(logs.events[state.run_id]) == state
