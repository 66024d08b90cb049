"""`call_tools` and `start_tools`: the gate alone, for a host with its own model loop."""

import anyio
import pytest

import actors
from actors.messages import ToolCall
from actors.testing import call
from tests.runtime.kit import did_not_run, errors

BATCH = [ToolCall("pay", '{"cents": 1}', "call_a"), ToolCall("look", "", "call_b")]


@pytest.fixture
def desk(bank):
    return actors.Agent("desk", tools=[bank.pay, bank.look, actors.ask_user])


async def test_a_batch_gives_one_result_for_each_call_in_order_under_the_hosts_ids(world, bank, desk):
    async def review(runtime):
        async for approval in runtime.approvals():
            await (runtime.approve if approval.call_id == "c1" else runtime.deny)(approval, reason="no")

    async with world.open() as runtime, anyio.create_task_group() as group:
        group.start_soon(review, runtime)
        results = await runtime.call_tools(
            desk, [*BATCH, call("pay", cents=2), ToolCall("nothing", "{", "call_b")]
        )
        group.cancel_scope.cancel()
    assert [(one.id, one.name, one.is_error) for one in results] == [
        ("call_a", "pay", False),
        ("call_b", "look", False),
        ("", "pay", True),
        ("call_b", "nothing", True),
    ]
    assert [one.content for one in results[:3]] == ["paid 1 EUR", "looked", {"error": "tool call denied: no"}]
    assert bank.paid == [1]


async def test_an_empty_batch_has_no_results(world, desk):
    async with world.open() as runtime:
        assert await runtime.call_tools(desk, []) == []


async def test_a_handler_returns_while_a_batch_waits_and_picks_it_up_after_a_restart(world, bank, desk):
    async with world.open(desk) as runtime:
        run = await runtime.start_tools(desk, BATCH, run_id="r", metadata={"tenant": "a"})
        [approval] = await world.waiting(run)
        assert [one.content for one in (await run.state()).results] == ["looked"]
    async with world.open() as runtime:
        assert await runtime.pending(metadata={"tenant": "a"}) == [approval]
        await runtime.approve(approval)
    for _ in range(2):
        async with world.open(claim="own") as runtime:
            results = await runtime.call_tools(desk, BATCH, run_id="r")
        assert [one.content for one in results] == ["paid 1 EUR", "looked"]
    assert (bank.paid, bank.looks) == ([1], 1)


async def test_other_calls_under_the_same_id_are_refused_and_the_batch_still_waits(world, desk):
    async with world.open(desk) as runtime:
        run = await runtime.start_tools(desk, BATCH, run_id="r")
        waiting = await world.waiting(run)
        for other in (BATCH[:1], BATCH[::-1], [ToolCall("pay", '{"cents": 9}', "call_a"), BATCH[1]]):
            with pytest.raises(actors.InvalidArguments):
                await runtime.call_tools(desk, other, run_id="r")
        with pytest.raises(actors.InvalidArguments):
            await runtime.call_tools(desk, [{"name": "pay"}])
        with pytest.raises(actors.InvalidArguments):
            await run.send("There is no model to read this")
        assert await world.waiting(run) == waiting


async def test_cancelling_the_scope_around_a_batch_cancels_it(world, bank, desk):
    async with world.open(desk) as runtime:
        async with anyio.create_task_group() as group:
            group.start_soon(runtime.call_tools, desk, BATCH)
            run = await runtime.get((await anext(runtime.approvals())).run_id)
            await world.waiting(run)
            group.cancel_scope.cancel()
        state = await run.state()
    assert (state.status, errors(state)) == ("cancelled", ["Request cancelled while awaiting approval", None])


async def test_a_batch_that_someone_else_cancels_still_gives_every_result(world, desk):
    async def cancel(runtime):
        run = await runtime.get((await anext(runtime.approvals())).run_id)
        await world.waiting(run)
        await run.cancel()

    async with world.open(desk) as runtime, anyio.create_task_group() as group:
        group.start_soon(cancel, runtime)
        assert [one.is_error for one in await runtime.call_tools(desk, BATCH)] == [True, False]


@pytest.mark.parametrize(
    "options",
    [{"policy": lambda call, state: actors.Halt("Stop")}, {"budget": actors.Budget(tool_calls=1)}],
    ids=["halt", "budget"],
)
async def test_a_batch_that_is_stopped_gives_every_result(world, bank, options):
    async with world.open() as runtime:
        results = await runtime.call_tools(
            actors.Agent("desk", tools=[bank.pay, bank.look], **options), BATCH
        )
    assert [did_not_run(one.content["error"]) for one in results] == [True, True]


async def test_batches_of_one_session_share_its_grants(world, bank, desk):
    async with world.open(desk) as runtime:
        run = await runtime.start_tools(desk, BATCH, session="s")
        await runtime.approve(*await world.waiting(run), remember=True)
        await run.wait()
        await runtime.call_tools(desk, BATCH, session="s")
    assert bank.paid == [1, 1]


async def test_a_batch_does_not_call_its_agents_model(world, bank):
    agent = bank.agent()
    async with world.open(agent) as runtime:
        await runtime.call_tools(agent, [call("look")])
    assert (bank.looks, agent.model.requests) == (1, [])


async def test_a_model_can_go_on_with_a_session_that_holds_a_batch(world, bank, desk):
    agent = bank.agent()
    async with world.open() as runtime:
        await runtime.call_tools(desk, [call("look")], session="s")
        assert (await runtime.run(agent, "And?", session="s")).status == "completed"
