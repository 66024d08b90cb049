"""A run whose events cannot be read keeps no other from being cancelled or ending, and can be deleted."""

import contextlib
import sqlite3

import pytest

import actors
from actors.testing import call
from tests.runtime.kit import errors, may_have_taken_effect, scripted

pytestmark = pytest.mark.worlds("trio", "sqlite", "asleep")
each_damage = pytest.mark.parametrize(
    "how",
    [
        "UPDATE events SET data = x'7b' WHERE seq = 0",
        "UPDATE events SET kind = 'from_the_future' WHERE seq = 1",
        "DELETE FROM events WHERE seq = 1",
        "DELETE FROM events WHERE seq = 2",
    ],
    ids=["first event", "unknown kind", "gap", "cut short"],
)


def damage(world, how, log):
    with contextlib.closing(sqlite3.connect(world.address)) as database, database:
        changed = database.execute(f"{how} AND log = (SELECT number FROM logs WHERE name = ?)", [log])
        assert changed.rowcount == 1


async def park(world, agent, *run_ids, **options):
    async with world.open(agent) as runtime:
        for run_id in run_ids:
            await (await runtime.start(agent, "Go", run_id=run_id, **options)).settle()


def lead_of(bank):
    helper = bank.agent(call("pay", cents=1), name="helper")
    return scripted([call("helper", prompt="Go")] * 2, name="lead", tools=[helper.as_tool()])


@each_damage
async def test_the_parent_of_a_damaged_run_is_cancelled_and_deleted(world, bank, how):
    await park(world, lead := lead_of(bank), "top")
    damage(world, how, "top~c2")
    async with world.open(lead) as runtime:
        state = await (await runtime.get("top")).cancel()
        assert (state.status, list(map(may_have_taken_effect, errors(state)))) == ("cancelled", [True, True])
        assert (await runtime.pending(), bank.paid) == ([], [])
        await runtime.delete_session("top")
        assert await runtime.runs() == []


@each_damage
async def test_the_sub_agent_of_a_damaged_run_can_be_cancelled(world, bank, how):
    await park(world, lead := lead_of(bank), "top")
    damage(world, how.replace("seq = 2", "seq = 3"), "top")
    async with world.open(lead) as runtime:
        assert (await (await runtime.get("top~c1")).cancel()).status == "cancelled"
        assert [record.run_id for record in await runtime.pending() if record.run_id == "top~c1"] == []


async def test_a_damaged_run_in_a_queue_holds_up_neither_the_one_before_it_nor_the_one_behind(world, bank):
    agent = bank.agent(call("pay", cents=1))
    await park(world, agent, "first", "second", "third", session="s", if_busy="queue")
    damage(world, "UPDATE events SET data = x'7b' WHERE seq = 0", "second")
    async with world.open(agent) as runtime:
        await runtime.approve((await runtime.pending())[0])
        assert (await (await runtime.get("first")).wait()).status == "completed"
        assert (await (await runtime.get("third")).wait()).error_code == "damaged_history"
        assert [run.status for run in await runtime.runs()] == ["completed", "failed", "failed"]


@each_damage
async def test_a_damaged_run_can_be_deleted_and_its_id_used_again(world, bank, how):
    await park(world, agent := bank.agent(call("pay", cents=1)), "r")
    damage(world, how, "r")
    async with world.open(agent) as runtime:
        [old] = await runtime.pending()
        await runtime.delete_session("r")
        run = await runtime.start(agent, "Go", run_id="r")
        [new] = await world.waiting(run)
        await runtime.approve(new)
        assert ((await run.wait()).status, bank.paid, new.id != old.id) == ("completed", [1], True)
    assert (await actors.journals.check(world.journal)).problems == ()


async def test_nobody_waits_for_ever_for_a_run_that_was_written_off(world, bank):
    await park(world, bank.agent(call("pay", cents=1)), "r")
    damage(world, "DELETE FROM events WHERE seq = 2", "r")
    for method in ("cancel", "cancel", "wait", "settle"):
        async with world.open(claim="none") as runtime:
            with pytest.raises(actors.JournalError, match="missing from its end"):
                await getattr(await runtime.get("r"), method)()


async def test_a_wait_for_a_long_run_finds_damage_before_its_snapshot(world, bank):
    await park(world, bank.agent(*[call("look")] * 20, call("pay", cents=1)), "r")
    damage(world, "UPDATE events SET data = x'7b' WHERE seq = 40", "r")
    async with world.open(claim="none") as runtime:
        with pytest.raises(actors.JournalError, match="event 40"):
            await (await runtime.get("r")).wait()


async def test_a_run_with_a_damaged_sub_agent_is_resumed_and_has_its_approvals_closed(world, bank):
    helper = bank.agent(call("pay", cents=1), name="helper").as_tool()
    lead = bank.agent([call("helper", prompt="Go"), call("pay", cents=2)], name="lead", tools=[helper])
    await park(world, lead, "top")
    damage(world, "UPDATE events SET data = x'7b' WHERE seq = 0", "top~c1")
    async with world.open(lead, claim="none") as runtime:
        await (run := await runtime.get("top")).resume()
        await runtime.close_approvals()
        assert (await run.state()).pending == []


async def test_a_run_that_takes_the_id_of_a_damaged_one_has_its_deadline(world, bank):
    await park(world, agent := bank.agent(call("pay", cents=1), approval_expires_in=10), "r")
    damage(world, "UPDATE events SET data = x'7b' WHERE seq = 0", "r")
    async with world.open(agent) as runtime:
        await world.jump(11)
        await runtime.delete_session("r")
        await world.waiting(run := await runtime.start(agent, "Go", run_id="r"))
        await world.jump(11)
        assert ((await run.wait()).status, bank.paid) == ("completed", [])
