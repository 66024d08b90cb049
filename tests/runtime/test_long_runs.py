"""Deciding on a long run reads only its end. The snapshot that allows that is a cache, and is checked."""

import contextlib
import io
import sqlite3

import anyio
import pytest
import trio

import actors
from actors._core.format import snapshot
from actors._runtime.store import pace, reading
from actors.testing import call
from tests.runtime.faults import Faulty

STEPS = 100
on_sqlite = pytest.mark.worlds("trio", "sqlite", "asleep")


async def long_run(world, bank, steps=STEPS):
    """It has looked many times and then waits to pay. Gives its agent and that record."""
    agent = bank.agent(*[call("look")] * steps, call("pay", cents=1), budget=actors.Budget(steps=steps + 2))
    async with world.open(agent) as runtime:
        [record] = (await (await runtime.start(agent, "Go", run_id="long")).settle()).pending
    return agent, record


def change_snapshot(world, to):
    with contextlib.closing(sqlite3.connect(world.address)) as database, database:
        assert database.execute(f"UPDATE snapshots SET data = CAST({to} AS BLOB)").rowcount == 1


@pytest.mark.worlds("trio", "asleep")
@pytest.mark.parametrize("how", ["approve", "deny", "amend"])
async def test_a_decision_reads_a_few_events_however_long_the_run_is(world, bank, how):
    agent, record = await long_run(world, bank)
    watched = Faulty(world.journal)
    async with world.open(journal=watched, claim="none") as desk:
        await getattr(desk, how)(record, **{"expires_in": 60} if how == "amend" else {})
        assert watched.rows_read <= 2 * snapshot.SNAPSHOT_FROM
    assert (await actors.journals.check(world.journal)).problems == ()
    async with world.open(agent) as runtime:
        state = await (await runtime.get("long")).settle()
        assert (len(state.messages) > 2 * STEPS, bank.paid) == (True, [1] if how == "approve" else [])


@pytest.mark.worlds("trio", "memory", "asleep")
async def test_a_cancel_gives_the_whole_state_and_an_early_record_is_still_found(world, bank):
    turns = [call("pay", cents=1), *[call("look")] * 50, call("pay", cents=2)]
    async with world.open(agent := bank.agent(*turns)) as runtime:
        [early] = await world.waiting(run := await runtime.start(agent, "Go"))
        await runtime.approve(early)
        await run.settle()
    async with world.open(claim="none") as desk:
        with pytest.raises(actors.AlreadyDecided):
            await desk.deny(early)
    async with world.open(claim="none") as desk:
        assert (await desk.record(early.id)).status == "approved"
    async with world.open(claim="none") as desk:
        run = await desk.get(run.id)
        assert await run.cancel() == actors.RunState.from_events(await run.history())


@pytest.mark.worlds("trio", "memory", "asleep")
async def test_other_tasks_run_while_long_runs_are_folded(world, bank, monkeypatch):
    await long_run(world, bank)
    fold, since_a_turn = reading.folded, [0]

    def folded(state, row):
        since_a_turn[-1] += 1
        return fold(state, row)

    async def take_turns():
        while True:
            await trio.lowlevel.checkpoint()
            since_a_turn.append(0)

    monkeypatch.setattr(reading, "folded", folded)
    async with world.open(claim="none") as desk, trio.open_nursery() as nursery:
        nursery.start_soon(take_turns)
        await (await desk.get("long")).state()
        nursery.cancel_scope.cancel()
    assert sum(since_a_turn) > 3 * STEPS
    assert max(since_a_turn) <= 2 * pace._SLICE


@pytest.mark.worlds("trio", "memory", "asleep")
async def test_a_run_that_is_deleted_between_two_pages_is_not_shown_cut_short(world, bank):
    await long_run(world, bank)
    slow = Faulty(world.journal)

    async def read(run):
        with pytest.raises(actors.NotFound):
            await run.state()

    async with world.open(claim="none") as other, world.open(journal=slow, claim="none") as desk:
        await (await other.get("long")).cancel()
        run = await desk.get("long")
        slow.held_after["read"] = held = anyio.Event()
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(read, run)
            await world.until(lambda: slow.holds)
            await other.delete_session("long")
            held.set()


@on_sqlite
@pytest.mark.parametrize("to", ["'{'", "json_set(CAST(data AS TEXT), '$.next_seq', 40)"])
async def test_a_snapshot_that_cannot_be_used_is_ignored_and_reported(world, bank, to):
    agent, record = await long_run(world, bank, 20)
    change_snapshot(world, to)
    async with world.open(claim="none") as desk:
        await desk.approve(record)
    [problem] = (await actors.journals.check(world.journal)).problems
    assert (problem.run_id, problem.message) == ("long", "its snapshot differs from its events")
    async with world.open(agent) as runtime:
        assert ((await (await runtime.get("long")).wait()).steps, bank.paid) == (22, [1])
    assert (await actors.journals.check(world.journal)).problems == ()


@on_sqlite
async def test_a_state_never_comes_from_a_snapshot(world, bank):
    await long_run(world, bank, 20)
    change_snapshot(world, "json_set(CAST(data AS TEXT), '$.steps', 7)")
    async with world.open(claim="none") as desk:
        assert (await (await desk.get("long")).cancel()).steps == 21
    assert [problem.run_id for problem in (await actors.journals.check(world.journal)).problems] == ["long"]


@pytest.mark.worlds("trio", "memory", "asleep")
async def test_an_imported_run_has_its_snapshot(world, bank):
    _, record = await long_run(world, bank)
    file, other = io.BytesIO(), actors.journals.MemoryJournal()
    await actors.journals.export_sessions(world.journal, file)
    await actors.journals.import_sessions(other, io.BytesIO(file.getvalue()))
    async with world.open(journal=(watched := Faulty(other)), claim="none") as desk:
        await desk.approve(record)
    assert watched.rows_read <= 2 * snapshot.SNAPSHOT_FROM
    assert (await actors.journals.check(other)).problems == ()


@pytest.mark.worlds("trio", "memory", "asleep")
async def test_the_kept_fold_of_a_deleted_run_hides_nothing_of_the_next_with_its_id(world, bank):
    await long_run(world, bank)
    deaf, short = Faulty(world.journal), bank.agent(call("pay", cents=2), name="short")
    deaf.deaf = True
    async with world.open(journal=deaf, claim="none") as desk, world.open() as other:
        await (await desk.get("long")).state()
        await (await other.get("long")).cancel()
        await other.delete_session("long")
        await (run := await other.start(short, "Go", run_id="long")).settle()
        await other.approve(await anext(desk.approvals()))
        await run.wait()
        assert (await (await desk.get("long")).wait()).agent == "short"
