"""A reader costs nothing while it wants nothing, and holds little while it stalls."""

import anyio
import pytest

import actors
from actors._runtime.store import writer
from actors._runtime.store.pace import PAGE_BYTES
from actors.testing import call
from tests.runtime.faults import Faulty
from tests.runtime.kit import scripted

pytestmark = pytest.mark.worlds("trio", "awake")


@pytest.mark.parametrize("where", ["here", "elsewhere"])
async def test_readers_that_want_none_of_the_events_do_not_read_the_journal(world, bank, where):
    quiet, asking = bank.agent(call("look"), name="quiet"), bank.agent(call("pay", cents=1))
    watched, got = Faulty(world.journal), []

    async def follow(cursor):
        got.append((await anext(cursor)).run_id)

    async with world.open(journal=watched, claim="own") as runtime, world.open(claim="own") as other:
        worker = runtime if where == "here" else other
        async with anyio.create_task_group() as tasks:
            for _ in range(50):
                tasks.start_soon(follow, runtime.events(None, "approval_requested"))
                tasks.start_soon(follow, runtime.approvals())
            await world.idle()
            watched.calls.clear()
            if where == "elsewhere":
                # News that comes while the readers take their one look makes them look again. So the runtime
                # is given one commit to begin following the feed by. No public name tells when it has.
                await other.grant("session", "key", agent="quiet", tool="look")
                await world.until(lambda: runtime._env.store.interests._position is not None)
                await world.idle()
            for _ in range(30):
                await worker.run(quiet, "Go")
            await world.idle()
            # Each looks once more when the runtime begins to follow the feed for them all.
            assert watched.calls["waiting"] <= 50
            assert watched.calls["feed"] <= 50 + len(world.commits)
            run = await worker.start(asking, "Go")
    assert got == [run.id] * 100


@pytest.mark.parametrize("which", ["feed", "run", "records"])
async def test_a_reader_that_stalls_holds_one_small_page(world, which):
    large = "x" * (PAGE_BYTES // 4)

    @actors.tool(approval=True)
    async def store(text: str) -> str:
        return "stored"

    watched = Faulty(world.journal)
    async with world.open() as worker, world.open(journal=watched, claim="none") as runtime:
        agent = scripted([call("store", text=large + str(number)) for number in range(3)], tools=[store])
        for _ in range(8 if which != "run" else 0):
            await (await worker.start(agent, "Go")).settle()
        talker = scripted(*[call("unknown", text=large)] * 20, name="talker")
        run = await runtime.get((await worker.run(talker, "Go")).run_id)
        cursor = {"feed": runtime.events, "run": run.events, "records": runtime.approvals}[which]()
        watched.bytes_read = 0
        await anext(cursor)
        assert 0 < watched.bytes_read < 2 * PAGE_BYTES


@pytest.mark.worlds("memory")
async def test_a_group_of_commits_is_bounded_in_bytes(world):
    watched, agent = Faulty(world.journal), scripted()
    async with world.open(agent, journal=watched) as runtime, anyio.create_task_group() as tasks:
        for _ in range(12):
            tasks.start_soon(runtime.run, agent, "x" * (writer.GROUP_BYTES // 4))
    assert writer.GROUP_BYTES // 2 < watched.largest_append <= writer.GROUP_BYTES * 1.3
