"""The main job: a run waits for approval, survives a restart, and can be cancelled while it waits."""

import contextlib

import anyio
import pytest
import trio

import actors
from actors.testing import ScriptedModel, call
from tests.runtime.kit import contents, errors, kinds


async def test_a_reviewer_task_approves_a_run_that_lives_in_its_callers_scope(tmp_path):
    refunds = []

    @actors.tool(approval=True)
    async def refund(order: str, cents: int) -> str:
        """Refund an order."""
        refunds.append((order, cents))
        return "refunded"

    model = ScriptedModel(call("refund", order="7", cents=500), "Order 7 is refunded.")
    support = actors.Agent("support", model=model, tools=[refund])

    async def review(runtime):
        async for approval in runtime.approvals():
            with contextlib.suppress(actors.AlreadyDecided, actors.StaleRevision):
                await runtime.approve(approval, by="on-call")

    async with (
        actors.open_runtime(tmp_path / "runs.db", agents=[support]) as runtime,
        trio.open_nursery() as nursery,
    ):
        nursery.start_soon(review, runtime)
        with trio.move_on_after(600):
            state = await runtime.run(support, "Refund order 7")
        nursery.cancel_scope.cancel()
    assert (state.output, refunds) == ("Order 7 is refunded.", [("7", 500)])


async def test_a_gated_tool_runs_once_and_only_after_approval(world, bank):
    agent = bank.agent(call("pay", cents=5))
    async with world.open(agent) as runtime:
        run = await runtime.start(agent, "Pay")
        [approval] = await world.waiting(run)
        assert ((await run.state()).status, bank.paid) == ("awaiting_approval", [])
        await runtime.approve(approval)
        state = await run.wait()
        assert await kinds(run) == [
            "run_started",
            "model_called",
            "approval_requested",
            "approval_decided",
            "tool_started",
            "tool_completed",
            "model_called",
            "run_completed",
        ]
    assert (state.status, state.output, contents(state), bank.paid) == (
        "completed",
        "done",
        ["paid 5 EUR"],
        [5],
    )


async def test_one_runtime_starts_one_without_the_agent_approves_and_a_third_finishes(world, bank):
    agent = bank.agent(call("pay", cents=5))
    async with world.open(agent) as runtime:
        [before] = await world.waiting(await runtime.start(agent, "Pay", run_id="r"))
    async with world.open() as runtime:
        assert await runtime.pending() == [before]
        await runtime.approve(before.id)
    assert bank.paid == []
    async with world.open(agent) as runtime:
        state = await (await runtime.get("r")).wait()
    assert (state.status, bank.paid, len(agent.model.requests)) == ("completed", [5], 2)


async def test_an_approval_from_another_runtime_wakes_the_run(world, bank):
    agent = bank.agent(call("pay", cents=5))
    async with world.open(agent) as worker, world.open() as reviewer:
        run = await worker.start(agent, "Pay")
        await reviewer.approve(await anext(reviewer.approvals()))
        assert (await run.wait()).status == "completed"
    assert bank.paid == [5]


async def test_cancelling_the_scope_around_run_cancels_the_waiting_run_and_leaves_no_task(world, bank):
    agent = bank.agent(call("pay", cents=5))
    returned = []

    async def own(runtime):
        returned.append(await runtime.run(agent, "Pay", run_id="r"))

    async with world.open(agent) as runtime:
        before = await world.tasks()
        async with anyio.create_task_group() as group:
            group.start_soon(own, runtime)
            approval = await anext(runtime.approvals())
            run = await runtime.get("r")
            await world.waiting(run)
            group.cancel_scope.cancel()
        state = await run.state()
        assert (state.status, errors(state)) == ("cancelled", ["Request cancelled while awaiting approval"])
        with pytest.raises(actors.AlreadyDecided) as late:
            await runtime.approve(approval)
        assert late.value.record.status == "cancelled"
        assert await world.tasks() == before
    assert (returned, bank.paid) == ([], [])


async def test_a_waiting_run_keeps_its_task_until_sleep_after_and_then_holds_none(world, bank):
    agent = bank.agent(call("pay", cents=5))
    async with world.open(agent, sleep_after=2) as runtime:
        before = await world.tasks()
        run = await runtime.start(agent, "Pay")
        [approval] = (await run.settle()).pending
        await world.jump(1.9)
        assert await world.tasks() > before
        await world.jump(0.2)
        assert await world.tasks() == before
        await runtime.approve(approval)
        assert (await run.wait()).status == "completed"


async def test_the_world_keeps_a_waiting_run_awake_or_puts_it_to_sleep(world, bank):
    agent = bank.agent(call("pay", cents=5))
    async with world.open(agent) as runtime:
        run = await runtime.start(agent, "Pay")
        await world.waiting(run)
        await world.jump(3600)
        assert world.awake == (set() if world.asleep else {run.id})
