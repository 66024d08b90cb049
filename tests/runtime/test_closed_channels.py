"""`close_approvals` and `close_input`: nobody is there to decide."""

import actors
from actors.testing import call
from tests.runtime.kit import errors, scripted

NO_APPROVALS, NO_INPUT = "Approval channel closed", "User input channel closed"


@actors.tool
async def inside(ctx: actors.ToolContext) -> object:
    return await ctx.ask("Well?")


@actors.tool
async def render() -> object:
    return actors.NeedsResult()


async def test_closing_approvals_ends_those_that_wait_now_and_later(world, bank):
    agent = bank.agent(call("pay", cents=1), [call("pay", cents=2), call("look")])
    async with world.open(agent) as runtime:
        run = await runtime.start(agent, "Pay")
        [approval] = await world.waiting(run)
        await runtime.close_approvals()
        states = [await run.wait(), await runtime.run(agent, "Pay")]
        assert (await runtime.record(approval.id)).status == "cancelled"
    for state in states:
        assert (state.status, errors(state)) == ("completed", [NO_APPROVALS, NO_APPROVALS, None])
    assert bank.paid == []


async def test_closing_input_ends_the_questions_that_wait_now_and_later(world):
    both = [call("ask_user", question="?"), call("inside")]
    agent = scripted(both, both, tools=[actors.ask_user, inside])
    async with world.open(agent) as runtime:
        run = await runtime.start(agent, "Go")
        questions = await world.waiting(run)
        await runtime.close_input()
        state = await run.wait()
        assert [(await runtime.record(one.id)).status for one in questions] == ["cancelled"] * 2
    assert (state.status, errors(state)) == ("completed", [NO_INPUT] * 4)


async def test_each_channel_closes_its_own_kind_of_wait_and_neither_an_outside_result(world, bank):
    calls = [call("pay", cents=1), call("ask_user", question="?"), call("render")]
    agent = bank.agent(calls, tools=[actors.ask_user, render])
    for close, left in (
        ("close_input", {"approval", "deferred"}),
        ("close_approvals", {"input", "deferred"}),
    ):
        async with world.open(agent) as runtime:
            run = await runtime.start(agent, "Go")
            await world.waiting(run)
            await getattr(runtime, close)()
            assert {record.kind for record in await world.waiting(run)} == left


async def test_closing_reaches_only_runs_that_this_runtime_started_or_resumed_by_id(world, bank):
    agent = bank.agent(call("pay", cents=1), call("pay", cents=2))
    async with world.open(agent) as runtime:
        for run_id in ("resumed", "started again", "worked on"):
            await world.waiting(await runtime.start(agent, "Pay", run_id=run_id))
    async with world.open(agent) as runtime:
        resumed = await runtime.get("resumed")
        await resumed.resume()
        await runtime.close_approvals()
        assert errors(await resumed.wait()) == [NO_APPROVALS] * 2
        assert errors(await runtime.run(agent, "Pay", run_id="started again")) == [NO_APPROVALS] * 2
        await runtime.approve("approval_worked on_c1")
        assert (await (await runtime.get("worked on")).settle()).status == "awaiting_approval"


async def test_a_closed_channel_stays_closed_for_its_runs_in_any_runtime(world, bank):
    agent = bank.agent(call("render"), call("pay", cents=1), tools=[render])
    async with world.open(agent) as runtime:
        [asked] = await world.waiting(await runtime.start(agent, "Pay", run_id="r"))
        await runtime.close_approvals()
    async with world.open(agent) as runtime:
        await runtime.resolve(asked)
        assert errors(await (await runtime.get("r")).settle()) == [None, NO_APPROVALS]


async def test_closing_reaches_sub_agents_now_and_later(world, bank):
    child = bank.agent(
        call("pay", cents=1), lambda request: request.messages[-1].tool_results[0].text, name="child"
    )
    parent = scripted(*[call("child", prompt="Pay")] * 2, tools=[child.as_tool()])
    async with world.open(parent) as runtime:
        run = await runtime.start(parent, "Go")
        await world.waiting(run)
        await runtime.close_approvals()
        state = await run.settle()
    assert (state.status, repr(state.messages).count(NO_APPROVALS), bank.paid) == ("completed", 2, [])


async def test_a_grant_still_applies_once_approvals_are_closed(world, bank):
    agent = bank.agent(call("pay", cents=1))
    async with world.open(agent) as runtime:
        run = await runtime.start(agent, "Pay", session="s")
        await runtime.approve(*await world.waiting(run), remember=True)
        await run.wait()
        await runtime.close_approvals()
        await runtime.run(agent, "Pay", session="s")
    assert bank.paid == [1, 1]


async def test_a_reader_that_goes_away_closes_nothing(world, bank):
    agent = bank.agent([call("pay", cents=1), call("ask_user", question="?")], tools=[actors.ask_user])
    async with world.open(agent) as runtime:
        run = await runtime.start(agent, "Pay")
        for reader in (runtime.approvals(), runtime.questions()):
            await anext(reader)
            await reader.aclose()
        assert len(await world.waiting(run)) == 2
