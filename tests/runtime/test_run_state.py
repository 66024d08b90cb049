"""A run's state is the fold of its events."""

import attrs
import pytest

import actors
from actors.messages import Image, Message, Text, Usage
from actors.testing import ScriptedModel, call
from tests.runtime.kit import Slow, scripted


async def eventful_run(world, runtime, bank):
    """A run with a free call, an approval, a denial and a question."""
    agent = bank.agent(
        ["Let me see.", call("look"), call("pay", cents=1), call("pay", cents=2)],
        call("ask_user", question="More?"),
        tools=[actors.ask_user],
    )
    run = await runtime.start(agent, "Go", run_id="r", metadata={"tenant": "a"})
    first, second = await world.waiting(run)
    live = [await run.state()]
    for decide in (
        lambda: runtime.deny(second),
        lambda: runtime.approve(first),
        lambda: runtime.answer("input_r_c4", "no"),
    ):
        await decide()
        await world.waiting(run)
        live.append(await run.state())
    return run, live


async def test_any_prefix_of_the_events_folds_to_the_state_that_the_run_had(world, bank):
    async with world.open() as runtime:
        run, live = await eventful_run(world, runtime, bank)
        events = await run.history()
        for state in live:
            assert actors.RunState.from_events(events[: state.next_seq]) == state
            assert await run.state(at=state.next_seq - 1) == state
        for at in (-1, len(events), "0"):
            with pytest.raises(actors.InvalidArguments):
                await run.state(at=at)
    assert [(event.run_id, event.seq) for event in events] == [("r", seq) for seq in range(len(events))]
    assert [actors.events.load(actors.events.dump(event)) for event in events] == events
    assert [(one.status, one.steps, len(one.messages), len(one.pending), one.approvals) for one in live] == [
        ("awaiting_approval", 1, 2, 2, {}),
        ("awaiting_approval", 1, 2, 1, {"c3": False}),
        ("awaiting_input", 2, 4, 1, {"c2": True, "c3": False}),
        ("completed", 3, 6, 0, {"c2": True, "c3": False}),
    ]
    assert [[each.id for each in one.open_calls] for one in live] == [["c2", "c3"], ["c2"], ["c4"], []]


async def test_a_run_gives_the_same_events_awake_and_asleep(world, bank):
    async def events(**options):
        async with world.open(**options) as runtime:
            run, _ = await eventful_run(world, runtime, bank)
            return [(event.kind, getattr(event, "call_id", None)) for event in await run.history()]

    elsewhere = actors.journals.MemoryJournal()
    assert await events() == await events(journal=elsewhere, sleep_after=0)


async def test_a_new_run_has_its_prompt_and_nothing_else(world):
    agent = scripted()
    async with world.open(claim="none") as runtime:
        state = await (await runtime.start(agent, "Hello", run_id="r")).state()
    assert (state.run_id, state.agent, state.session_id, state.status) == ("r", "clerk", "r", "running")
    assert list(state.messages) == [Message("user", "Hello")]
    assert (state.steps, state.usage, state.cost_usd, state.next_seq) == (0, Usage(), 0, 1)
    assert (state.output, state.structured_output, state.error, state.error_code) == (None,) * 4
    assert (state.pending, state.open_calls, state.approvals, state.finish_rejections) == ([], [], {}, 0)
    assert state.map == {"__runtime.tool_call_states": {"calls": {}}}


@pytest.mark.worlds("trio", "memory", "awake")
async def test_no_events_fold_to_nothing_and_events_out_of_order_to_an_error(world, bank):
    async with world.open() as runtime:
        events = await (await eventful_run(world, runtime, bank))[0].history()
    assert actors.RunState.from_events([]) is None
    for wrong in (
        events[1:],
        events[:3] + events[4:],
        events[:3] + events[2:],
        [*events[:2], events[3], events[2]],
        [events[0], attrs.evolve(events[0], seq=1)],
        [events[0], attrs.evolve(events[1], run_id="another")],
        [*events, attrs.evolve(events[1], seq=len(events))],
        [*events, attrs.evolve(events[-1], seq=len(events))],
    ):
        with pytest.raises(actors.JournalError):
            actors.RunState.from_events(wrong)


@pytest.mark.parametrize(("price", "total"), [(0.25, 0.5), (0.0, 0.0), (None, None)])
async def test_usage_and_cost_add_up_and_an_unknown_price_is_not_zero(world, bank, price, total):
    model = ScriptedModel(call("look"), "done", usage=Usage(10, 2, 3, 4), cost_usd=price)
    async with world.open() as runtime:
        state = await runtime.run(actors.Agent("a", model=model, tools=[bank.look]), "Go")
    assert (state.steps, state.usage, state.cost_usd) == (2, Usage(20, 4, 6, 8), total)


async def test_starting_again_with_the_same_id_and_prompt_gives_the_same_run(world, bank):
    agent = bank.agent(call("pay", cents=1))
    async with world.open(agent) as runtime:
        [approval] = await world.waiting(await runtime.start(agent, "Pay", run_id="r", session="s"))
    async with world.open(agent) as runtime:
        run = await runtime.start(agent, "Pay", run_id="r", session="s")
        assert await world.waiting(run) == [approval]
        for other, prompt in ((agent, "Pay more"), (scripted(name="other"), "Pay")):
            with pytest.raises(actors.InvalidArguments, match="r"):
                await runtime.start(other, prompt, run_id="r", session="s")
        await runtime.approve(approval)
        assert await run.wait() == await runtime.run(agent, "Pay", run_id="r", session="s")
        assert len(await runtime.runs()) == 1
    assert bank.paid == [1]


async def test_a_prompt_may_hold_images(world):
    agent, image = scripted(), Image("https://example.com/a.png")
    async with world.open(agent) as runtime:
        await runtime.run("clerk", ["What is this?", image])
    assert agent.model.requests[0].messages[0].content == (Text("What is this?"), image)


async def test_a_start_that_makes_no_sense_makes_no_run(world):
    agent = scripted()
    async with world.open(agent) as runtime:
        for prompt, options in (
            (None, {}),
            (Message("assistant", [call("pay")]), {}),
            ("Go", {"run_id": ""}),
            ("Go", {"run_id": 7}),
            ("Go", {"run_id": "a~c1"}),
            ("Go", {"session": ""}),
            ("Go", {"metadata": ["a"]}),
            ("Go", {"metadata": {"a": object()}}),
            ("Go", {"if_busy": "wait"}),
            ("Go", {"history": [{"role": "user"}]}),
        ):
            with pytest.raises(actors.InvalidArguments):
                await runtime.start(agent, prompt, **options)
        for misfit in (actors.Agent("modelless"), scripted("another clerk")):
            with pytest.raises(actors.InvalidArguments, match=misfit.name):
                await runtime.start(misfit, "Go")
        for missing in (runtime.get, lambda name: runtime.start(name, "Go")):
            with pytest.raises(actors.NotFound, match="nobody"):
                await missing("nobody")
        assert await runtime.runs() == []


async def test_a_calls_entry_follows_it_through_its_lifecycle(world):
    slow = Slow(approval=True)
    policy = lambda call, state: actors.NeedsApproval("  it is slow \n")  # noqa: E731
    agent = scripted(call("slow"), tools=[slow.tool], policy=policy)
    async with world.open(agent) as runtime:
        run = await runtime.start(agent, "Go", run_id="r")
        [approval] = await world.waiting(run)
        await world.jump(1)
        await runtime.approve(approval, reason="fine", decision_id="d")
        await world.jump(1)
        slow.release.set()
        end = await run.wait()
        states = [await run.state(at=at) for at in range(1, 6)]
    assert all(state.map["__runtime.tool_call_states"] == state.tool_calls for state in states)
    entries = [state.tool_calls["calls"]["c1"] for state in states]
    began = round(end.created_at.timestamp() * 1000)
    assert [(entry["status"], entry["updated_at"] - began) for entry in entries] == [
        ("new", 0),
        ("suspended", 0),
        ("resuming", 1000),
        ("running", 1000),
        ("succeeded", 2000),
    ]
    assert entries[2] == {
        "call_id": "c1",
        "tool_name": "slow",
        "arguments": {},
        "status": "resuming",
        "updated_at": began + 1000,
        "resume_mode": "replay_tool_call",
        "suspension_id": "approval_r_c1",
        "suspension_reason": "it is slow",
        "resume_input": {
            "decision_id": "d",
            "action": "resume",
            "result": entries[2]["resume_input"]["result"],
            "reason": "fine",
            "updated_at": began + 1000,
        },
    }
    assert end.tool_calls == {"calls": {}}


async def test_entries_end_by_how_their_calls_did_and_are_cleared_at_the_next_step(world, bank):
    @actors.tool
    async def blank() -> object:
        return actors.NeedsApproval(" \t")

    step = [call("look"), call("nothing"), call("pay", cents=1), call("blank")]
    agent = bank.agent(step, call("pay", cents=2), tools=[blank])
    async with world.open(agent) as runtime:
        run = await runtime.start(agent, "Go", run_id="r")
        await world.waiting(run)
        await runtime.deny("approval_r_c3", reason="no")
        entries = (await run.settle()).tool_calls["calls"]
        await runtime.deny("approval_r_c4")
        assert list((await run.settle()).tool_calls["calls"]) == ["c5"]
    assert [entry["status"] for entry in entries.values()] == [
        "succeeded",
        "failed",
        "cancelled",
        "suspended",
    ]
    assert (entries["c3"]["resume_input"]["action"], entries["c3"]["resume_input"]["reason"]) == (
        "cancel",
        "no",
    )
    assert entries["c4"].get("suspension_reason") is None


async def test_one_runs_failure_never_reaches_another(world, bank):
    def turn(request):
        if request.run_id == "bad":
            raise RuntimeError
        return "done" if request.step else call("pay", cents=1)

    agent = bank.agent(turn)
    async with world.open(agent) as runtime:
        good = await runtime.start(agent, "Go")
        bad = await runtime.run(agent, "Go", run_id="bad")
        await runtime.approve(*await world.waiting(good))
        assert (await good.wait()).status == "completed"
    assert (bad.status, bad.output) == ("failed", None) and "RuntimeError" in bad.error and bad.error_code
