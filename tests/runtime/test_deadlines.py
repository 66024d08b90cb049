"""Records that expire."""

import datetime

import pytest

import actors
from actors.testing import call
from tests.runtime.kit import errors, may_have_taken_effect, scripted

EXPIRED = "The tool call was not approved (expired), so it did not run."


async def test_a_record_has_no_deadline_by_default(world, bank):
    agent = bank.agent(call("pay", cents=5))
    async with world.open(agent) as runtime:
        run = await runtime.start(agent, "Pay")
        [approval] = await world.waiting(run)
        await world.jump(10 * 365 * 86400)
        await runtime.approve(approval)
        await run.wait()
    assert bank.paid == [5]


@pytest.mark.parametrize(
    "options",
    [
        {"approval_expires_in": 60},
        {"approval_expires_in": 5, "policy": lambda call, state: actors.NeedsApproval(expires_in=60)},
    ],
    ids=["agent", "verdict"],
)
async def test_an_approval_expires_at_its_deadline_and_the_run_goes_on(world, bank, options):
    agent = bank.agent(call("pay", cents=5), **options)
    async with world.open(agent) as runtime:
        run = await runtime.start(agent, "Pay")
        [approval] = await world.waiting(run)
        assert approval.expires_at == approval.created_at + datetime.timedelta(seconds=60)
        await world.jump(59)
        assert await world.waiting(run) == [approval]
        await world.jump(2)
        state = await run.wait()
        with pytest.raises(actors.AlreadyDecided) as late:
            await runtime.approve(approval)
    assert (late.value.record.status, late.value.record.revision) == ("expired", 2)
    assert (state.status, errors(state), bank.paid) == ("completed", [EXPIRED], [])


async def test_a_deadline_holds_while_nothing_runs(world, bank):
    agent = bank.agent(call("pay", cents=5), approval_expires_in=60)
    async with world.open(agent) as runtime:
        [approval] = await world.waiting(await runtime.start(agent, "Pay", run_id="r"))
    await world.jump(61)
    async with world.open(claim="none") as runtime:
        assert await runtime.pending() == []
        for late in (runtime.approve, lambda record: runtime.amend(record, expires_in=600)):
            with pytest.raises(actors.AlreadyDecided):
                await late(approval)
    async with world.open(agent) as runtime:
        assert errors(await (await runtime.get("r")).wait()) == [EXPIRED]
    assert bank.paid == []


async def test_a_deadline_fires_in_a_runtime_that_opened_after_it_was_set(world, bank):
    agent = bank.agent(call("pay", cents=5), approval_expires_in=60)
    async with world.open(agent) as runtime:
        await world.waiting(await runtime.start(agent, "Pay", run_id="r"))
    async with world.open(agent) as runtime:
        await world.jump(61)
        assert errors(await (await runtime.get("r")).wait()) == [EXPIRED]


async def test_an_approval_given_in_time_holds_though_the_worker_comes_after_the_deadline(world, bank):
    agent = bank.agent(call("pay", cents=5), approval_expires_in=60)
    async with world.open(agent) as runtime:
        [approval] = await world.waiting(await runtime.start(agent, "Pay", run_id="r"))
    async with world.open() as runtime:
        await runtime.approve(approval)
    await world.jump(600)
    async with world.open(agent) as runtime:
        await (await runtime.get("r")).wait()
    assert bank.paid == [5]


async def test_amending_moves_one_deadline_either_way(world, bank):
    agent = bank.agent([call("pay", cents=n) for n in range(3)], approval_expires_in=60)
    async with world.open(agent) as runtime:
        run = await runtime.start(agent, "Pay")
        sooner, same, later = await world.waiting(run)
        await runtime.amend(sooner, expires_in=10)
        later = await runtime.amend(later, expires_in=600)
        await world.jump(11)
        assert (await run.state()).pending == [same, later]
        await world.jump(50)
        assert (await run.state()).pending == [later]
        await runtime.approve(later)
        assert errors(await run.wait()) == [EXPIRED, EXPIRED, None]


async def test_questions_and_outside_results_expire_too(world):
    @actors.tool
    async def returned() -> object:
        return actors.NeedsInput("Well?", expires_in=60)

    @actors.tool
    async def inside(ctx: actors.ToolContext) -> object:
        return await ctx.ask("Well?", expires_in=60)

    @actors.tool
    async def render() -> object:
        return actors.NeedsResult(expires_in=60)

    agent = scripted([call("returned"), call("inside"), call("render")], tools=[returned, inside, render])
    async with world.open(agent) as runtime:
        run = await runtime.start(agent, "Go")
        waits = sorted(await world.waiting(run), key=lambda record: record.call_id)
        await world.jump(61)
        state = await run.wait()
        ended = [await runtime.record(record.id) for record in waits]
    assert [record.status for record in ended] == ["expired", "expired", "cancelled"]
    assert ended[2].metadata["outcome"] == "expired"
    assert all("expired" in error and "did not run" not in error for error in errors(state))
    assert may_have_taken_effect(errors(state)[2])
