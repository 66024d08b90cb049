"""A new run from another's first events."""

import pytest

import actors
from actors._runtime.api import forking
from actors.abc import ModelError
from actors.testing import assert_promises, call
from tests.runtime.kit import Slow, contents, kinds, scripted


async def seq_of(run, kind):
    return (await kinds(run)).index(kind)


async def approved_run(runtime, agent, **decision):
    run = await runtime.start(agent, "Pay", run_id="r", session="s")
    await runtime.approve(await anext(runtime.approvals()), **decision)
    await run.wait()
    return run


@pytest.mark.parametrize("kind", ["model_called", "approval_requested", "approval_decided"])
async def test_a_fork_inherits_neither_an_approval_nor_a_grant_for_a_call_that_had_not_run(world, bank, kind):
    agent = bank.agent(call("pay", cents=5))
    async with world.open(agent) as runtime:
        run = await approved_run(runtime, agent, remember=True)
        fork = await runtime.fork("r", at=await seq_of(run, kind), new_id="f")
        [record] = await world.waiting(fork)
        assert (record.run_id, record.session_id, bank.paid) == ("f", "f", [5])
        assert await runtime.grants("f") == []
        await runtime.approve(record)
        assert contents(await fork.wait()) == ["paid 5 EUR"]
        assert_promises(await fork.history())
    assert bank.paid == [5, 5]


async def test_a_call_that_was_running_is_in_doubt_and_keeps_its_key(world):
    keys = []

    @actors.tool
    async def send(ctx: actors.ToolContext) -> str:
        keys.append(ctx.idempotency_key)
        return "sent"

    agent = scripted(call("send"), tools=[send])
    async with world.open(agent) as runtime:
        await runtime.run(agent, "Go", run_id="r")
        fork = await runtime.fork("r", at=await seq_of(await runtime.get("r"), "tool_started"))
        [record] = await world.waiting(fork)
        assert (record.kind, len(keys)) == ("in_doubt", 1)
        await runtime.retry(record)
        await fork.wait()
    assert keys == [keys[0]] * 2


async def test_a_fork_at_any_event_repeats_no_finished_effect_and_can_end(world, bank):
    @actors.tool
    async def order() -> actors.NeedsResult:
        orders.append(1)
        return actors.NeedsResult()

    orders = []
    agent = bank.agent([call("pay", cents=5), call("order")], tools=[order])
    async with world.open(agent) as runtime:
        run = await runtime.start(agent, "Go", run_id="r")
        approval, deferred = await world.waiting(run)
        await runtime.deny(approval)
        await runtime.resolve(deferred, "shipped")
        await run.wait()
        for at in range(await seq_of(run, "tool_started"), len(await run.history())):
            fork = await runtime.fork("r", at=at)
            await fork.settle()
            assert (await fork.cancel()).open_calls == []
    assert (orders, bank.paid) == ([1], [])


async def test_a_failed_run_is_forked_just_before_its_failure(world, bank):
    broken = [True]

    def answer(request):
        if broken:
            raise ModelError("down")
        return "done"

    agent = bank.agent(call("look"), answer)
    async with world.open(agent) as runtime:
        assert (await runtime.run(agent, "Go", run_id="r")).status == "failed"
        broken.clear()
        state = await (await runtime.fork("r")).wait()
        assert (state.output, bank.looks) == ("done", 1)
        assert (await (await runtime.get("r")).state()).status == "failed"


async def test_a_fork_has_the_history_of_its_session_in_a_session_of_its_own(world):
    agent = scripted()
    async with world.open(agent) as runtime:
        for name in ("one", "two", "three"):
            await runtime.run(agent, name, run_id=name, session="s")
        fork = await runtime.fork("two", new_id="f")
        assert (await fork.state()).output == "done"
        await runtime.run(agent, "other", session="f")
        said = [message.text for message in await runtime.session_messages("f")]
        assert said == ["one", "done", "two", "done", "other", "done"]
        assert len(await runtime.session_messages("s")) == 6


async def test_a_fork_does_not_share_a_running_sub_agent(world):
    slow = Slow()
    child = scripted(call("slow"), name="child", tools=[slow.tool])
    agent = scripted(call("child", prompt="Work"), tools=[child.as_tool()])
    async with world.open(agent) as runtime:
        run = await runtime.start(agent, "Go", run_id="r")
        await slow.entered.wait()
        fork = await runtime.fork("r")
        [record] = await world.waiting(fork)
        assert record.kind == "in_doubt"
        await runtime.retry(record)
        slow.release.set()
        assert contents(await run.wait()) == contents(await fork.wait()) == ["done"]


async def test_a_bad_point_or_a_taken_id_makes_nothing(world):
    agent = scripted()
    async with world.open(agent) as runtime:
        await runtime.run(agent, "Go", run_id="r")
        for options in ({"at": 99}, {"at": -1}, {"at": "1"}, {"new_id": "r"}):
            with pytest.raises(actors.InvalidArguments):
                await runtime.fork("r", **options)
        with pytest.raises(actors.NotFound):
            await runtime.fork("nobody")
        assert len(await runtime.runs()) == 1


@pytest.mark.worlds("trio")
async def test_a_fork_whose_source_is_deleted_meanwhile_is_not_found(world, bank, monkeypatch):
    runs_before = forking.runs_before

    async def deleted_first(*args):
        await runtime.delete_session("s")
        return await runs_before(*args)

    async with world.open() as runtime:
        await approved_run(runtime, bank.agent(call("pay", cents=5)))
        monkeypatch.setattr(forking, "runs_before", deleted_first)
        with pytest.raises(actors.NotFound, match="no run 'r'"):
            await runtime.fork("r")
        assert await runtime.runs() == []
