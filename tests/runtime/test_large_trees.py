"""A cancel wins in a tree of any width and depth, and costs no more than the tree is large."""

import io

import anyio
import pytest
import trio.testing

import actors
from actors._runtime.worker.stopping_trees import TreeStopper
from actors.testing import call
from tests.runtime.faults import Faulty
from tests.runtime.kit import errors, kinds, scripted

WIDE = 40


def lead_of(helper, width, name="lead"):
    return scripted([call("helper", prompt="Go")] * width, name=name, tools=[helper.as_tool(name="helper")])


def logs_named(commits):
    return sum(len(commit.appends) for commit in commits)


async def statuses(runtime):
    return {run.status for run in await runtime.runs(limit=10_000)}


@pytest.fixture
def unheeded(monkeypatch):
    """No order is carried out, as if each runtime died once it had stored one. Gives a function that ends that."""

    async def carry_out(self, run_id):
        await anyio.sleep_forever()

    monkeypatch.setattr(TreeStopper, "carry_out", carry_out)
    return monkeypatch.undo


async def test_a_cancel_from_elsewhere_ends_a_wide_tree_and_each_of_its_waits(world, bank):
    lead = lead_of(bank.agent(call("pay", cents=1), name="helper"), WIDE)
    async with world.open(lead) as worker, world.open(claim="none") as desk:
        run = await worker.start(lead, "Go")
        assert len(await world.waiting(run)) == WIDE
        state = await (await desk.get(run.id)).cancel("enough")
        assert (state.status, len(list(filter(None, errors(state))))) == ("cancelled", WIDE)
        assert (await desk.pending(), await statuses(desk), bank.paid) == ([], {"cancelled"}, [])
        await world.until(lambda: not world.awake)


@pytest.mark.worlds("trio", "memory")
async def test_a_cancel_reaches_the_deepest_run_that_there_can_be(world, bank):
    agent = bank.agent(call("pay", cents=1), name="level0")
    for level in range(1, 9):
        agent = lead_of(agent, 2 if level < 5 else 1, f"level{level}")
    async with world.open(agent) as runtime:
        run = await runtime.start(agent, "Go")
        assert {record.run_id.count("~") for record in await world.waiting(run)} == {8}
        await run.cancel()
        assert (await runtime.pending(), await statuses(runtime)) == ([], {"cancelled"})


@pytest.mark.worlds("trio", "awake")
async def test_a_cancel_is_recorded_though_the_tree_wins_every_race_for_its_logs(world, bank):
    """Before each commit of the canceller's, one more sub-agent ends, and so appends to the top run."""
    lead = lead_of(bank.agent(call("pay", cents=1), name="helper"), 8)
    slow = Faulty(world.journal)
    async with world.open(lead) as worker, world.open(journal=slow, claim="none") as desk:
        records = await world.waiting(run := await worker.start(lead, "Go"))
        async with anyio.create_task_group() as tasks:
            slow.held_before["append"] = anyio.Event()
            tasks.start_soon((await desk.get(run.id)).cancel)
            for tries, record in enumerate(records):  # noqa: B007
                await world.until(lambda: slow.holds)
                try:
                    await worker.approve(record)
                except actors.AlreadyDecided:
                    break
                await (await worker.get(record.run_id)).wait()
                held, slow.held_before["append"], slow.holds = slow.held_before["append"], anyio.Event(), 0
                held.set()
            slow.held_before.pop("append").set()
        assert (tries, len(bank.paid), (await run.state()).status) == (2, 2, "cancelled")


async def order_a_stop(world, lead):
    """Leave a wide tree with an order that nobody has carried out. Gives one of its records."""
    with anyio.CancelScope() as dying:
        async with world.open(lead, shutdown_grace=0) as runtime, anyio.create_task_group() as tasks:
            run = await runtime.start(lead, "Go", run_id="top")
            [record, *_] = await world.waiting(run)
            tasks.start_soon(run.cancel)
            await anext(runtime.events(None, "cancel_requested"))
            world.clock.rate = 1000
            dying.cancel()
    world.clock.rate = 0
    return record


@pytest.mark.worlds("trio", "asleep")
async def test_nothing_is_approved_below_an_order_and_the_next_runtime_carries_it_out(world, bank, unheeded):
    lead = lead_of(bank.agent(call("pay", cents=1), name="helper"), WIDE)
    record = await order_a_stop(world, lead)
    async with actors.journals.locate(world.journal).connect(lease=30) as connection:
        assert (await connection.due(10)).run_ids == ["~~top"]
    with anyio.CancelScope() as dying:
        async with world.open(lead, shutdown_grace=0) as runtime:
            assert "cancel_requested" not in await kinds(await runtime.get(record.run_id))
            with pytest.raises(actors.AlreadyDecided):
                await runtime.approve(record)
            world.clock.rate = 1000
            dying.cancel()
    world.clock.rate = 0
    unheeded()
    async with world.open(claim="none") as runtime:
        assert (await (await runtime.get("top")).wait()).status == "cancelled"
    async with actors.journals.locate(world.journal).connect(lease=30) as connection:
        assert ((await connection.due(10)).run_ids, bank.paid) == ([], [])


@pytest.mark.worlds("trio", "memory", "asleep")
async def test_an_order_goes_with_an_export(world, bank, unheeded):
    lead = lead_of(bank.agent(call("pay", cents=1), name="helper"), WIDE)
    record = await order_a_stop(world, lead)
    unheeded()
    file, other = io.BytesIO(), actors.journals.MemoryJournal()
    assert (await actors.journals.check(world.journal)).problems == ()
    await actors.journals.export_sessions(world.journal, file)
    await actors.journals.import_sessions(other, io.BytesIO(file.getvalue()))
    async with world.open(lead, journal=other) as runtime:
        with pytest.raises(actors.AlreadyDecided):
            await runtime.approve(record)
        assert ((await (await runtime.get("top")).wait()).status, bank.paid) == ("cancelled", [])


@pytest.mark.worlds("trio", "memory", "asleep")
async def test_the_commits_that_cancel_a_tree_grow_with_its_size_and_no_faster(world, bank):
    costs = []
    for width in (50, 500):
        lead = lead_of(bank.agent(call("pay", cents=1), name="helper"), width, f"lead{width}")
        async with world.open(lead) as runtime:
            await (run := await runtime.start(lead, "Go")).settle()
            before = len(world.commits)
            await run.cancel()
            costs.append(logs_named(world.commits[before:]))
    assert costs[1] <= 11 * costs[0]


@pytest.mark.worlds("trio", "memory", "asleep")
async def test_a_run_that_was_replaced_after_a_lost_race_no_longer_seems_to_wait(world, bank):
    agent, slow = bank.agent(call("pay", cents=1)), Faulty(world.journal)

    async def replace():
        await desk.start(agent, "Go", session="s", if_busy="replace")
        assert (await old.summary()).status == "cancelled"

    async with world.open(agent) as worker, world.open(journal=slow, claim="none") as desk:
        await world.waiting(old := await worker.start(agent, "Go", session="s"))
        slow.held_before["append"] = anyio.Event()
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(replace)
            await world.until(lambda: slow.holds)
            await old.send("And be quick")
            slow.held_before.pop("append").set()


@pytest.mark.worlds("trio", "asleep")
async def test_replace_cancels_a_long_queue(world, bank):
    agent = bank.agent(call("pay", cents=1))
    async with world.open(agent) as runtime:
        for _ in range(WIDE):
            await runtime.start(agent, "Go", session="s", if_busy="queue")
        last = await runtime.start(agent, "Go", session="s", if_busy="replace")
        assert [record.run_id for record in await world.waiting(last)] == [last.id]
        assert len(await runtime.runs(status="cancelled")) == WIDE


@pytest.mark.worlds("trio", "memory", "awake")
@pytest.mark.parametrize("options", [{}, {"alone": True}, {"approval": True}], ids=str)
@pytest.mark.parametrize("slots", [1, 2000])
async def test_each_call_of_a_wide_step_is_ruled_on_a_few_times_at_most(world, options, slots):
    rulings, done = [], []

    @actors.tool(**options)
    async def work(number: int) -> str:
        done.append(number)
        return "done"

    def policy(call, state):
        rulings.append(call)
        return True

    agent = scripted([call("work", number=number) for number in range(200)], tools=[work], policy=policy)
    async with world.open(agent, concurrent_tools=slots) as runtime:
        run = await runtime.start(agent, "Go")
        await run.settle()
        for record in await runtime.pending(limit=200):
            await runtime.approve(record)
        await run.wait()
    assert sorted(done) == list(range(200))
    assert len(rulings) <= 3 * 200


@pytest.mark.worlds("trio", "memory", "awake")
async def test_the_fork_of_a_run_that_has_ended_with_sub_agents_is_sound(world):
    lead = lead_of(scripted(name="helper"), 1)
    async with world.open(lead) as runtime:
        await runtime.fork((await runtime.run(lead, "Go")).run_id)
    assert (await actors.journals.check(world.journal)).problems == ()


@pytest.mark.worlds("trio", "memory", "awake")
@pytest.mark.parametrize("width", [1, 4, 16, 17])
async def test_a_cancel_in_the_workers_own_process_does_not_wait_for_the_tree_to_be_quiet(world, width):
    """Each commit takes a while, so one sub-agent or another always has one on its way."""
    writes = []

    @actors.tool
    async def write() -> str:
        writes.append(1)
        return "written"

    helper = scripted(lambda request: call("write"), name="helper", tools=[write])
    slow, lead = Faulty(world.journal), lead_of(helper, width)

    async def one_group_of_commits():
        await trio.testing.wait_all_tasks_blocked()
        held, slow.held_before["append"] = slow.held_before["append"], anyio.Event()
        held.set()

    async with world.open(lead, journal=slow) as runtime, anyio.create_task_group() as tasks:
        run = await runtime.start(lead, "Go")
        slow.held_before["append"] = anyio.Event()
        while len(writes) < 2 * width:
            await one_group_of_commits()
        tasks.start_soon(run.cancel)
        for _ in range(4):
            await one_group_of_commits()
        before = len(writes)
        slow.held_before.pop("append").set()
        assert ((await run.wait()).status, len(writes)) == ("cancelled", before)


@pytest.mark.worlds("trio", "memory", "awake")
async def test_a_channel_is_closed_in_a_tree_that_is_never_quiet(world):
    @actors.tool
    async def write() -> str:
        return "written"

    endless = actors.Budget(steps=10**6)
    lead = lead_of(scripted(lambda request: call("write"), name="helper", tools=[write], budget=endless), 8)
    async with world.open(lead) as runtime, await runtime.start(lead, "Go") as run:
        await anext(runtime.events(None, "tool_completed"))
        await runtime.close_approvals()
        assert "channel_closed" in await kinds(await runtime.get(f"{run.id}~c8"))


@pytest.mark.worlds("trio", "memory", "asleep")
async def test_a_wide_tree_is_resumed_with_less_than_a_read_for_each_run(world, bank):
    lead = lead_of(lead_of(bank.agent(call("pay", cents=1), name="helper"), 1, "middle"), WIDE)
    async with world.open(lead) as runtime:
        await (await runtime.start(lead, "Go", run_id="top")).settle()
    async with world.open(lead, journal=(watched := Faulty(world.journal))) as runtime:
        await (await runtime.get("top")).resume()
        assert watched.calls["read"] < 2 * WIDE
