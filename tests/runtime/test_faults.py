"""A journal that fails acknowledges nothing, starts nothing and loses nothing."""

import contextlib
import sqlite3

import pytest

import actors
from actors.testing import call
from tests.runtime.faults import Faulty
from tests.runtime.kit import Slow, contents, kinds, scripted


async def test_a_start_that_is_not_stored_raises_and_calls_no_model(world):
    journal, agent = Faulty(world.journal), scripted()
    async with world.open(agent, journal=journal) as runtime:
        journal.full = True
        with pytest.raises(actors.JournalError, match="disk is full"):
            await runtime.start(agent, "Go", run_id="r")
        journal.full = False
        assert (await runtime.runs(), agent.model.requests) == ([], [])
        assert (await runtime.run(agent, "Go", run_id="r")).output == "done"


async def test_a_decision_that_is_not_stored_raises_and_can_be_made_again(world, bank):
    journal, agent = Faulty(world.journal), bank.agent(call("pay", cents=5))
    async with world.open(agent, journal=journal) as runtime:
        run = await runtime.start(agent, "Go")
        [record] = await world.waiting(run)
        journal.full = True
        with pytest.raises(actors.JournalError):
            await runtime.approve(record)
        await world.jump(1)
        assert (bank.paid, await runtime.pending()) == ([], [record])
        journal.full = False
        await runtime.approve(record)
        await run.wait()
    assert bank.paid == [5]


async def test_a_result_is_kept_through_an_outage_and_nothing_new_starts(world, bank):
    slow, journal = Slow(), Faulty(world.journal)
    agent = bank.agent(call("slow"), call("look"), tools=[slow.tool])
    async with world.open(agent, journal=journal) as runtime:
        run = await runtime.start(agent, "Go")
        await slow.entered.wait()
        journal.full = True
        slow.release.set()
        with pytest.raises(actors.JournalError):
            await run.wait()
        await world.jump(5)
        assert len(agent.model.requests) == 1
        journal.full = False
        await world.jump(6)
        assert contents(await run.wait()) == ["slow finished", "looked"]


async def test_a_run_whose_journal_fails_is_left_resumable_by_its_caller_and_its_runtime(world, bank):
    journal = Faulty(world.journal)

    def fill_the_disk(request):
        journal.full = True
        return call("look")

    agent = bank.agent(fill_the_disk, "done")
    async with world.open(agent, journal=journal) as runtime:
        with pytest.raises(actors.JournalError):
            await runtime.run(agent, "Go", run_id="r")
    assert bank.looks == 0
    async with world.open(agent) as runtime:
        assert contents(await (await runtime.get("r")).wait()) == ["looked"]


@pytest.mark.parametrize(
    "kind", ["run_started", "approval_decided", "tool_started", "tool_completed", "run_completed"]
)
async def test_a_commit_whose_reply_is_lost_is_found_and_not_repeated(world, bank, kind):
    journal, agent = Faulty(world.journal), bank.agent(call("pay", cents=5))
    journal.lose_reply = kind
    async with world.open(agent, journal=journal) as runtime:
        run = await runtime.start(agent, "Go")
        await runtime.approve(await anext(runtime.approvals()))
        assert contents(await run.wait()) == ["paid 5 EUR"]
        assert (await kinds(run)).count(kind) == 1
    assert (bank.paid, journal.lose_reply) == ([5], None)


async def test_a_call_that_queued_and_whose_start_is_in_doubt_does_not_run_as_well(world):
    journal, written = Faulty(world.journal), []

    @actors.tool
    async def write(number: int) -> None:
        written.append(number)
        if number == 1:
            journal.lose_reply, journal.failing_reads = "tool_started", 1

    agent = scripted([call("write", number=number) for number in (1, 2, 3)], tools=[write])
    async with world.open(agent, journal=journal, concurrent_tools=1) as runtime:
        run = await runtime.start(agent, "Go")
        [record] = await world.waiting(run)
        assert (record.kind, record.call_id, written) == ("in_doubt", "c2", [1, 3])
        await runtime.retry(record)
        await run.wait()
    assert written == [1, 3, 2]


@pytest.mark.worlds("sqlite")
@pytest.mark.parametrize("damage", ["data = x'7b'", "kind = 'from_the_future'", "seq = 7"])
async def test_a_damaged_run_is_reported_by_id_and_stops_no_other(world, bank, damage, caplog):
    agent = bank.agent(call("pay", cents=5))
    async with world.open(agent) as runtime:
        for name in ("bad", "good"):
            await world.waiting(await runtime.start(agent, "Go", run_id=name))
    async with world.open(claim="none") as runtime:
        for record in await runtime.pending():
            await runtime.approve(record)
    with contextlib.closing(sqlite3.connect(world.address)) as db, db:
        db.execute(f"UPDATE events SET {damage} WHERE seq = 1 AND log = 1")
    async with world.open(agent) as runtime:
        assert (await (await runtime.get("good")).wait()).output == "done"
        with pytest.raises(actors.JournalError, match="run bad"):
            await (await runtime.get("bad")).wait()
        assert len(await runtime.runs()) == 2
    assert bank.paid == [5]
    assert "run bad" in caplog.text
