"""Leaving `open_runtime` is not a cancel."""

import asyncio
import math

import anyio
import pytest

import actors
from actors.testing import call
from tests.runtime.faults import Crash, Faulty
from tests.runtime.kit import Slow, contents, scripted


async def state_of(world, run_id):
    async with world.open(claim="none") as runtime:
        return await (await runtime.get(run_id)).state()


async def test_a_normal_exit_waits_until_each_run_has_ended_or_waits(world, bank):
    agent = bank.agent(call("look"), call("pay", cents=5))
    async with world.open(agent, awake_runs=2) as runtime:
        for number in range(5):
            await runtime.start(agent, "Go", run_id=f"r{number}")
    assert bank.looks == 5
    async with world.open(agent, awake_runs=2) as runtime:
        for record in await runtime.pending():
            await runtime.approve(record)
    assert bank.paid == [5] * 5
    assert (await state_of(world, "r4")).output == "done"


async def test_a_normal_exit_sees_sub_agents_and_a_queued_run_through(world, bank):
    child = bank.agent(call("look"), name="child")
    agent = scripted(call("child", prompt="Look"), tools=[child.as_tool()])
    async with world.open(agent) as runtime:
        for name in ("first", "second"):
            await runtime.start(agent, "Go", run_id=name, session="s", if_busy="queue")
    assert ((await state_of(world, "second")).output, bank.looks) == ("done", 2)


async def leave(world, agent, slow, how, done, **options):
    with anyio.CancelScope() as scope:
        try:
            async with world.open(agent, **options) as runtime:
                await runtime.start(agent, "Go", run_id="r")
                await slow.entered.wait()
                if how == "exception":
                    raise Crash
                if how == "cancel":
                    scope.cancel()
                    await anyio.sleep_forever()
        except Crash:
            done.append("the exception, as itself")
    done.append("left")


@pytest.mark.parametrize("how", ["exception", "cancel"])
async def test_an_abrupt_exit_lets_a_running_tool_finish_and_starts_nothing_new(world, bank, how):
    slow, done = Slow(), []
    agent = bank.agent(call("slow"), call("look"), tools=[slow.tool])
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(leave, world, agent, slow, how, done)
        await slow.entered.wait()
        await world.jump(9)
        assert done == []
        slow.release.set()
    assert done == ["the exception, as itself"] * (how == "exception") + ["left"]
    assert (len(agent.model.requests), contents(await state_of(world, "r"))) == (1, ["slow finished"])
    async with world.open(agent) as runtime:
        assert contents(await (await runtime.get("r")).wait()) == ["slow finished", "looked"]


@pytest.mark.parametrize("how", ["exception", "normal"])
async def test_a_tool_that_outlasts_the_exit_is_cancelled_and_left_in_doubt(world, how):
    slow, done = Slow(), []
    agent = scripted(call("slow"), tools=[slow.tool])
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(lambda: leave(world, agent, slow, how, done, drain_timeout=20))
        await slow.entered.wait()
        if how == "normal":
            await world.jump(20)
        await world.jump(9)
        assert slow.outcomes == []
        world.clock.jump(2)
    assert slow.outcomes == ["cancelled"]
    assert [record.kind for record in (await state_of(world, "r")).pending] == ["in_doubt"]


@pytest.mark.worlds("trio", "memory")
async def test_an_exit_that_cuts_an_expiry_short_raises_nothing_of_its_own(world, bank):
    journal, slow = Faulty(world.journal), Slow()
    agent = bank.agent(call("pay", cents=5), approval_expires_in=15)
    with pytest.raises(Crash):
        async with world.open(agent, journal=journal, shutdown_grace=0, mailbox=2) as runtime:
            for number in range(8):
                await world.waiting(await runtime.start(agent, "Go", run_id=f"r{number}"))
            # The exit waits 30 s for the journal to store this tool's end, and the approvals expire meanwhile.
            # Those in the writer's mailbox then fail, while the others are cancelled.
            await runtime.start(scripted(call("slow"), name="busy", tools=[slow.tool]), "Go")
            await slow.entered.wait()
            journal.held_before["append"], world.clock.autojump_threshold = anyio.Event(), 0
            raise Crash
    world.clock.autojump_threshold = math.inf
    async with world.open(agent) as runtime:
        assert ((await (await runtime.get("r0")).wait()).output, bank.paid) == ("done", [])


async def test_a_run_inside_run_is_cancelled_with_its_caller(world, bank):
    agent = bank.agent(call("pay", cents=5))
    with anyio.CancelScope() as scope:
        async with world.open(agent) as runtime, anyio.create_task_group() as tasks:
            await runtime.start(agent, "Go", run_id="started")
            tasks.start_soon(lambda: runtime.run(agent, "Go", run_id="owned"))
            await world.until(lambda: _waiting(runtime, 2))
            scope.cancel()
    assert (await state_of(world, "owned")).status == "cancelled"
    assert (await state_of(world, "started")).status == "awaiting_approval"


async def _waiting(runtime, count):
    return len(await runtime.pending()) == count


async def test_a_closed_runtime_says_so_and_its_cursors_end(world, bank):
    agent = bank.agent(call("pay", cents=5))
    async with world.open(agent) as runtime:
        run = await runtime.start(agent, "Go")
        [record] = await world.waiting(run)
        cursor = runtime.questions()
    for attempt in (run.wait, run.cancel, runtime.pending, lambda: runtime.approve(record)):
        with pytest.raises(actors.JournalError, match="closed"):
            await attempt()
    with pytest.raises(actors.JournalError, match="closed"):
        await runtime.start(agent, "Go")
    assert [question async for question in cursor] == []


async def test_a_tool_that_exits_the_interpreter_fails_its_call_alone(world):
    @actors.tool
    def leave() -> str:
        raise SystemExit(3)

    agent = scripted(call("leave"), tools=[leave])
    async with world.open(agent) as runtime:
        assert contents(await runtime.run(agent, "Go")) == [{"error": "The tool raised SystemExit."}]


def test_opening_on_asyncio_names_the_cure():
    with pytest.raises(RuntimeError, match=r"actors\.aio"):
        asyncio.run(actors.open_runtime().__aenter__())
