"""Which runs a runtime continues."""

import pytest

from actors.testing import call
from tests.runtime.kit import scripted


async def approved_while_no_worker_ran(world, agent, *run_ids):
    async with world.open(agent) as runtime:
        for run_id in run_ids:
            await world.waiting(await runtime.start(agent, "Pay", run_id=run_id))
    async with world.open() as runtime:
        for approval in await runtime.pending():
            await runtime.approve(approval)


async def statuses(world, runtime):
    await world.idle()
    return {run.run_id: run.status for run in await runtime.runs()}


async def test_a_runtime_continues_the_runs_of_its_agents_and_leaves_the_others(world, bank):
    mine, theirs = (bank.agent(call("pay", cents=1), name=name) for name in ("mine", "theirs"))
    await approved_while_no_worker_ran(world, mine, "a")
    await approved_while_no_worker_ran(world, theirs, "b")
    async with world.open(mine) as runtime:
        assert await statuses(world, runtime) == {"a": "completed", "b": "running"}


async def test_a_runtime_that_claims_its_own_continues_only_what_it_starts_or_resumes(world, bank):
    agent = bank.agent(call("pay", cents=1))
    await approved_while_no_worker_ran(world, agent, "resumed", "restarted", "looked at")
    async with world.open(agent, claim="own") as runtime:
        await (await runtime.get("resumed")).resume()
        await runtime.start(agent, "Pay", run_id="restarted")
        await (await runtime.get("looked at")).state()
        await runtime.approve(*await world.waiting(await runtime.start(agent, "Pay", run_id="new")))
        found = await statuses(world, runtime)
    assert found == {
        "resumed": "completed",
        "restarted": "completed",
        "looked at": "running",
        "new": "completed",
    }


async def test_a_runtime_that_claims_nothing_only_records_and_a_worker_does_the_rest(world, bank):
    agent = bank.agent(call("pay", cents=1))
    async with world.open(agent, claim="none") as front:
        run = await front.start(agent, "Pay")
        await run.resume()
        await world.idle()
        assert agent.model.requests == []
        async with world.open(agent):
            await front.approve(*(await run.settle()).pending)
            assert (await run.wait()).status == "completed"


async def test_an_unknown_way_to_claim_is_refused(world):
    with pytest.raises(ValueError, match="claim"):
        async with world.open(scripted(), claim="mine"):
            pass
