"""A name leads only to the run or session that it was meant for: not to another owner's, nor to a successor."""

import io

import pytest
import trio

import actors
from actors.messages import Message
from actors.testing import call
from tests.runtime.faults import Faulty
from tests.runtime.kit import scripted


@pytest.mark.parametrize(
    "target", [{"run_id": "r"}, {"session": "r"}, {"session": "r", "if_busy": "replace"}]
)
@pytest.mark.parametrize(("first", "second"), [("north", "south"), ("north", None), (None, "south")])
@pytest.mark.parametrize("session", [None, "r"])
async def test_a_run_and_its_session_take_starts_only_from_their_owner(
    world, bank, target, first, second, session
):
    agent = bank.agent(call("pay", cents=1))
    async with world.open() as runtime:
        run = await runtime.start(agent, "Pay", run_id="r", session=session, owner=first)
        await run.settle()
        with pytest.raises(actors.InvalidArguments, match="another owner"):
            await runtime.run(agent, "Pay", owner=second, **target)
        assert [(one.owner, one.status) for one in await runtime.runs()] == [(first, "awaiting_approval")]
        await runtime.start(agent, "Pay", owner=first, **{"if_busy": "queue", **target})


async def test_sub_agents_forks_and_batches_have_an_owner_too(world, bank):
    lead = scripted(call("child", prompt="Go"), tools=[scripted(name="child").as_tool()])
    async with world.open() as runtime:
        await runtime.run(lead, "Go", run_id="r", owner="north")
        await runtime.fork("r", new_id="fork")
        await runtime.call_tools(bank.agent(name="desk"), [call("look")], session="fork", owner="north")
        with pytest.raises(actors.InvalidArguments, match="another owner"):
            await runtime.start_tools("desk", [call("look")], session="fork", owner="south")
        with pytest.raises(actors.InvalidArguments, match="owner= must be"):
            await runtime.start(lead, "Go", owner=7)
        assert [one.owner for one in await runtime.runs()] == ["north"] * 4


@pytest.mark.parametrize(
    "other", [{"metadata": {"tenant": "south"}}, {"metadata": {}}, {"history": [Message("user", "Hi")]}]
)
async def test_a_start_with_other_metadata_or_history_does_not_join_a_run(world, bank, other):
    agent = bank.agent(call("pay", cents=1))
    async with world.open() as runtime:
        run = await runtime.start(agent, "Pay", run_id="r", metadata={"tenant": "north"})
        with pytest.raises(actors.InvalidArguments, match=r"other (metadata|history)"):
            await runtime.run(agent, "Pay", run_id="r", **other)
        assert (await run.settle()).status == "awaiting_approval"


@pytest.mark.parametrize("target", [{"run_id": "r"}, {"session": "r"}])
async def test_a_start_fails_unless_its_names_stand_as_they_were_seen(world, target):
    agent = scripted()
    async with world.open() as runtime:
        await runtime.run(agent, "Go", run_id="r")
        old = await runtime.runs()
        await runtime.delete_session("r")
        await runtime.run(agent, "Go", run_id="r")
        for seen in ([], old):
            with pytest.raises(actors.SessionBusy, match="seen="):
                await runtime.start(agent, "Go", seen=seen, **target)
        await (await runtime.start(agent, "Go", seen=await runtime.runs(), **target)).wait()


@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize("by", ["delete_session", "prune"])
async def test_no_record_of_a_deleted_run_decides_for_one_that_takes_its_id(world, bank, nested, by):
    agent = bank.agent(call("pay", cents=1), name="payer")
    if nested:
        agent = scripted(call("payer", prompt="Pay"), tools=[agent.as_tool()])
    old = []
    async with world.open() as runtime:
        for _ in range(3):
            run = await runtime.start(agent, "Pay", run_id="r")
            [approval] = await world.waiting(run)
            for stale in [*old, *(record.id for record in old)]:
                with pytest.raises(actors.NotFound):
                    await runtime.approve(stale)
            await runtime.approve(approval.id)
            await run.wait()
            old.append(approval)
            if by == "prune":
                await world.jump(2)
                await _under_trio(world, lambda: actors.journals.prune(world.journal, older_than=0))
            else:
                await runtime.delete_session("r")
    assert bank.paid == [1, 1, 1]


@pytest.mark.worlds("trio")
@pytest.mark.parametrize("how", ["start", "fork"])
async def test_nor_does_one_of_a_run_that_came_and_went_while_a_start_was_on_its_way(world, bank, how):
    agent, journal, let_go = bank.agent(call("pay", cents=1)), Faulty(world.journal), trio.Event()

    async def make():
        if how == "fork":
            with pytest.raises(actors.InvalidArguments, match="is taken"):
                await slow.fork("source", new_id="r")
        await slow.start(agent, "Pay", run_id="r")

    async with world.open(agent) as runtime, world.open(journal=journal, claim="none") as slow:
        await (await runtime.start(agent, "Pay", run_id="source")).settle()
        journal.held_before["append"] = let_go
        async with trio.open_nursery() as nursery:
            nursery.start_soon(make)
            await world.until(lambda: journal.holds)
            first = await runtime.start(agent, "Pay", run_id="r")
            [stale] = (await first.settle()).pending
            await first.cancel()
            await runtime.delete_session("r")
            let_go.set()
        await world.jump(1)
        [record] = (await (await runtime.get("r")).settle()).pending
        with pytest.raises(actors.NotFound):
            await runtime.approve(stale.id)
    assert (record.id, bank.paid) == (stale.id + "-2", [])


async def _export_of_r(agent, *, deleted_before, has_ended=False):
    """The export of another journal's run, and the id of the record for which it waited."""
    journal, file = actors.journals.MemoryJournal(), io.BytesIO()
    async with actors.open_runtime(journal) as runtime:
        for _ in range(deleted_before):
            await _come_and_go(runtime, agent)
        run = await runtime.start(agent, "Pay", run_id="r")
        record = await anext(runtime.approvals())
        if has_ended:
            await run.cancel()
    await actors.journals.export_sessions(journal, file)
    return io.BytesIO(file.getvalue()), record.id


async def _come_and_go(runtime, agent):
    run = await runtime.start(agent, "Pay", run_id="r")
    record = await anext(runtime.approvals())
    await run.cancel()
    await runtime.delete_session("r")
    return record.id


@pytest.fixture(params=["itself", "its sub-agent"])
def payer(request, bank):
    agent = bank.agent(call("pay", cents=1), name="payer")
    return (
        agent if request.param == "itself" else scripted(call("payer", prompt="Pay"), tools=[agent.as_tool()])
    )


@pytest.mark.worlds("trio")
async def test_an_import_brings_no_waiting_record_with_the_id_of_a_deleted_runs(world, payer):
    async with world.open() as runtime:
        stale = await _come_and_go(runtime, payer)
        file, same = await _export_of_r(payer, deleted_before=0)
        with pytest.raises(actors.InvalidArguments, match="has deleted a run r,"):
            await actors.journals.import_sessions(world.journal, file)
        assert (same, list(await runtime.runs())) == (stale, [])

        file, _ = await _export_of_r(payer, deleted_before=0, has_ended=True)
        await actors.journals.import_sessions(world.journal, file)
        await runtime.delete_session("r")
        file, other = await _export_of_r(payer, deleted_before=1)
        await actors.journals.import_sessions(world.journal, file)
        assert [one.id for one in await runtime.pending()] == [other] == [stale + "-2"]


@pytest.mark.worlds("trio")
async def test_an_imported_run_that_is_deleted_retires_the_ids_of_those_before_it_too(world, payer):
    file, imported = await _export_of_r(payer, deleted_before=2, has_ended=True)
    await actors.journals.import_sessions(world.journal, file)
    async with world.open() as runtime:
        await runtime.delete_session("r")
        assert await _come_and_go(runtime, payer) == imported.replace("-3", "-4") != imported


async def _under_trio(world, function):
    if world.loop == "trio":
        return await function()
    return await actors.aio.run_trio(lambda host: function(), _clock=world.clock)


async def test_a_record_of_another_journal_decides_nothing(bank):
    agent, records = bank.agent(call("pay", cents=1)), []
    for _ in range(2):
        async with actors.open_runtime() as runtime:
            records += (await (await runtime.start(agent, "Pay", run_id="r")).settle()).pending
            if len(records) == 2:
                with pytest.raises(actors.NotFound):
                    await runtime.approve(actors.records.load(actors.records.dump(records[0])))
    assert records[0].id == records[1].id


async def test_a_handle_and_its_cursors_do_not_reach_the_run_that_takes_its_id(world, bank):
    agent = bank.agent(call("pay", cents=1))
    async with world.open() as runtime:
        old = await runtime.start(scripted(name="short"), "Go", run_id="r")
        await old.wait()
        cursors = [old.events(), old.stream(after=1)]
        await runtime.delete_session("r")
        new = await runtime.start(agent, "Pay", run_id="r")
        await new.settle()
        methods = [old.state, old.summary, old.history, old.wait, old.settle, old.cancel, old.resume]
        for use in [*methods, lambda: old.send("Hi"), *(cursor.__anext__ for cursor in cursors)]:
            with pytest.raises(actors.NotFound):
                await use()
        with pytest.raises(actors.NotFound, match="another that had its id"):
            new.events(after=cursors[0].cursor)
        assert (await new.state()).status == "awaiting_approval"
