"""A sweep sees a trial through its background calls, its timers and the runs that their outcomes start."""

import attrs
import pytest

import actors
from actors._core.decide import ending, outcomes
from actors._core.fold.session import BackgroundLeft, OutcomesTaken, RunLeft
from actors.testing import ScriptedModel, call, cancel_sweep, crash_sweep

both_sweeps = pytest.mark.parametrize("sweep", [cancel_sweep, crash_sweep])


@actors.tool(approval=True, background=True)
async def refund() -> str:
    return "refunded"


@actors.tool(effect="read", background=True)
async def follow_up(days: int) -> actors.NeedsTime:
    return actors.NeedsTime(after=days * 86_400)


def reply(request):
    said = request.messages[-1].text
    if said == "Refund":
        return call("refund")
    return call("follow_up", days=3) if "refunded" in said else "Any trouble?" if "woke_at" in said else "ok"


SUPPORT = actors.Agent("support", model=ScriptedModel(reply), tools=[refund, follow_up])


def answers(trial):
    ends = (history[-1] for run_id, history in trial.histories.items() if "~" not in run_id)
    return [getattr(end, "output", None) for end in ends]


@pytest.mark.parametrize("options", [{}, {"session": "ann"}])
async def test_a_cancel_falls_on_each_run_of_the_conversation_and_on_each_background_call(options):
    trials = await cancel_sweep(SUPPORT, "Refund", **options)
    assert (answers(trials[0]), trials[0].entered) == (
        ["ok", "ok", "Any trouble?"],
        {"refund": 1, "follow_up": 1},
    )
    ends = [[history[-1].kind for history in trial.histories.values()] for trial in trials]
    assert {kinds.index("run_cancelled") for kinds in ends if "run_cancelled" in kinds} == set(range(5))


async def test_after_any_crash_the_conversation_gets_to_its_end():
    def check(trial):
        was_in_doubt = any(getattr(event, "outcome", "") == "failed" for event in trial.histories["sweep~c1"])
        assert trial.entered["refund"] == 1 or was_in_doubt
        assert answers(trial)[-1] == ("ok" if was_in_doubt else "Any trouble?")

    trials = await crash_sweep(SUPPORT, "Refund", crashes=1, check=check)
    assert any("timer_ended" in trial.point for trial in trials)


@both_sweeps
async def test_timers_are_fired_in_the_order_of_their_times_and_are_not_offered_to_decide(sweep):
    nap = attrs.evolve(follow_up, background=False)
    model = ScriptedModel([call("follow_up", days=3), call("follow_up", days=1)], "Done")
    agent = actors.Agent("sleeper", model=model, tools=[nap])
    [trial] = await sweep(agent, "Go", only="undisturbed", decide=lambda runtime, record: 1 / 0)
    assert [event.call_id for event in trial.history if event.kind == "timer_ended"] == ["c2", "c1"]


@both_sweeps
async def test_an_outcome_that_waits_for_the_next_prompt_is_not_lost(sweep):
    [trial] = await sweep(attrs.evolve(SUPPORT, outcomes="with_next_prompt"), "Refund", only="undisturbed")
    assert (answers(trial), trial.entered) == (["ok"], {"refund": 1})


@both_sweeps
@pytest.mark.parametrize(
    ("name", "bug"),
    [
        ("hold", lambda change, session_id, left: None),
        ("start_run_if_idle", lambda session: None),
        ("start_run_if_idle", lambda session: session.emit(OutcomesTaken(count=len(session.state.held)))),
    ],
    ids=["never held", "held for ever", "taken by no run"],
)
async def test_a_lost_outcome_is_found(sweep, name, bug, monkeypatch):
    monkeypatch.setattr(outcomes, name, bug)
    with pytest.raises(AssertionError, match="the outcome of sweep~c1 was lost"):
        await sweep(SUPPORT, "Refund")


@both_sweeps
async def test_an_outcome_that_comes_again_in_a_later_run_is_found(sweep, monkeypatch):
    take, earlier = outcomes._take, []

    def with_the_earlier(session):
        arrivals = take(session)
        if arrivals[0].result.name == "refund":
            earlier[:] = arrivals
            return arrivals
        return [earlier.pop(), *arrivals] if earlier else arrivals

    monkeypatch.setattr(outcomes, "_take", with_the_earlier)
    with pytest.raises(AssertionError, match="the outcome of sweep~c1 came 2 times"):
        await sweep(SUPPORT, "Refund")


async def test_a_cancelled_call_whose_outcome_starts_a_run_is_found(monkeypatch):
    monkeypatch.setattr(
        outcomes, "ending_of", lambda change, call: BackgroundLeft(member=call.run_id, may_start_run=True)
    )
    with pytest.raises(AssertionError, match="the outcome of sweep~c1 started a run after a cancel"):
        await cancel_sweep(SUPPORT, "Refund")


async def test_a_cancelled_agent_that_an_outcome_starts_again_is_found(monkeypatch):
    def two_calls(request):
        is_first = request.messages[-1].text == "Go"
        return [call("refund"), call("follow_up", days=3)] if is_first else "ok"

    monkeypatch.setattr(ending, "_leaving", lambda session, run_id, state: RunLeft(member=run_id))
    with pytest.raises(AssertionError, match="started a run after a cancel"):
        await cancel_sweep(attrs.evolve(SUPPORT, model=ScriptedModel(two_calls)), "Go")
