"""Which runs a runtime continues."""

import anyio
import pytest

from actors.abc import EventRow
from actors.testing import call
from tests.runtime.faults import Faulty
from tests.runtime.kit import Slow, scripted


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


async def test_a_decision_that_wakes_a_run_reads_its_log_once(world, bank, monkeypatch):
    agent, decoded = bank.agent(call("look"), call("pay", cents=1)), []
    async with world.open(agent) as runtime:
        [approval] = await world.waiting(await runtime.start(agent, "Pay"))

    def decode(row, original=EventRow.event):
        decoded.append(row.seq)
        return original(row)

    monkeypatch.setattr(EventRow, "event", decode)
    async with world.open(agent) as runtime:
        await runtime.approve(approval)
        assert list((await statuses(world, runtime)).values()) == ["completed"]
    assert decoded == list(range(6))


@pytest.mark.worlds("trio")
async def test_a_claimed_run_starts_nothing_on_a_state_from_before_its_cancel(world):
    slow, journal, queued = Slow(), Faulty(world.journal), scripted(name="queued")
    busy = scripted(call("slow"), tools=[slow.tool])
    async with world.open(journal=journal, awake_runs=1) as runtime, anyio.create_task_group() as group:
        await runtime.start(busy, "Go")
        await slow.entered.wait()
        run = await runtime.start(queued, "Go", session="shop")
        group.start_soon(run.wait)  # keeps the run's state at hand
        await world.idle()
        journal.deaf = True
        async with world.open(claim="none") as other:
            await other.start(scripted(name="next"), "Go", session="shop", if_busy="replace")
        slow.release.set()
        await runtime.start(scripted(name="new"), "Go")  # a new agent makes the runtime look for work
        assert (await run.wait()).status == "cancelled"
    assert not queued.model.requests


@pytest.mark.worlds("trio")
@pytest.mark.parametrize("approved", [True, False])
async def test_a_run_that_took_a_deleted_ones_id_is_not_mistaken_for_it(world, bank, approved):
    agent, journal = bank.agent(), Faulty(world.journal)
    async with (
        world.open(agent, journal=journal, sleep_after=0) as runtime,
        world.open(claim="none") as other,
    ):
        run = await runtime.start_tools(agent, [call("pay", cents=100)], run_id="r")
        await run.settle()
        await world.idle()
        claims = journal.held_before["claim"] = anyio.Event()
        await runtime.approve("approval_r_c1")
        await world.until(lambda: claims.statistics().tasks_waiting)
        await (await other.get("r")).cancel()
        await other.delete_session("r")
        again = await other.start_tools(agent, [call("pay", cents=7)], run_id="r")
        if approved:  # as long a log as the first, where otherwise it is shorter
            async with world.open(agent, sleep_after=0):
                await again.settle()
            await other.approve(*await other.pending())
        claims.set()
        assert (await again.settle()).status == ("completed" if approved else "awaiting_approval")
    assert bank.paid == [7] * approved
