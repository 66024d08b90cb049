"""Several runtimes on one journal."""

import anyio
import pytest

import actors
from actors.messages import ToolCall
from actors.testing import assert_promises, call
from tests.runtime.faults import Faulty, doomed
from tests.runtime.kit import Handwritten, Slow, contents, errors, kinds, scripted

pytestmark = pytest.mark.worlds("trio")


async def test_a_worker_that_keeps_its_heartbeat_keeps_its_run(world):
    slow = Slow()
    agent = scripted(call("slow"), tools=[slow.tool])
    async with world.open(agent) as first:
        run = await first.start(agent, "Go")
        await slow.entered.wait()
        async with world.open(agent):
            for _ in range(10):
                await world.jump(10)
            slow.release.set()
            assert contents(await run.wait()) == ["slow finished"]
        assert "run_recovered" not in await kinds(run)


async def test_a_worker_paused_past_its_lease_stores_and_starts_nothing_more(world, bank):
    slow, paused = Slow(), Faulty(world.journal)
    agent = bank.agent(call("slow"), call("look"), tools=[slow.tool])
    async with world.open(agent, journal=paused) as first:
        await first.start(agent, "Go", run_id="r")
        await slow.entered.wait()
        paused.deaf = True
        async with world.open(agent) as second:
            await world.jump(31)
            record = await anext(second.in_doubt())
            slow.release.set()
            await world.idle()
            assert (await second.pending(), bank.looks) == ([record], 0)
            await second.resolve(record, "checked")
            run = await second.get("r")
            assert contents(await run.wait()) == ["checked", "looked"]
            assert_promises(await run.history())
    assert (slow.outcomes, bank.looks) == (["finished"], 1)


async def test_two_runtimes_that_decide_and_resume_at_once_give_one_decision_and_one_effect(world, bank):
    agent, won = bank.agent(call("pay", cents=5)), []

    async def race(runtime, record):
        await (await runtime.get("r")).resume()
        try:
            won.append(await runtime.approve(record))
        except actors.AlreadyDecided as error:
            assert error.record.status == "approved"

    async with world.open(agent) as first, world.open(agent) as second:
        run = await first.start(agent, "Go", run_id="r")
        record = await anext(first.approvals())
        async with anyio.create_task_group() as tasks:
            for runtime in (first, second):
                tasks.start_soon(race, runtime, record)
        await run.wait()
    assert (len(won), bank.paid) == (1, [5])


async def test_a_cancel_from_elsewhere_is_ended_by_the_holder_of_the_lease(world):
    slow = Slow()
    agent = scripted(call("slow"), tools=[slow.tool])
    async with world.open(agent) as worker, world.open(claim="none") as other:
        await worker.start(agent, "Go", run_id="r")
        await slow.entered.wait()
        state = await (await other.get("r")).cancel()
        assert (state.status, slow.outcomes) == ("cancelled", ["cancelled"])


async def test_the_canceller_ends_the_run_itself_once_the_lease_is_dead(world):
    slow = Slow()
    agent = scripted(call("slow"), tools=[slow.tool])
    async with doomed(world, agent) as runtime:
        await runtime.start(agent, "Go", run_id="r")
        await slow.entered.wait()
    async with world.open(claim="none") as other:
        state = await (await other.get("r")).cancel()
    assert errors(state) == [
        "The tool call was interrupted (the run was cancelled) and may have taken effect."
    ]


async def test_a_run_that_keeps_killing_its_worker_fails_and_those_beside_it_finish(world):
    inside = set()

    async def respond(request, emit):
        inside.add(request.run_id)
        try:
            if request.run_id == "killer" or len(deaths) < 2:
                await anyio.sleep_forever()
            return actors.abc.Reply([actors.messages.Text("done")])
        finally:
            inside.discard(request.run_id)

    deaths, names = [], ["killer", *(f"r{number}" for number in range(9))]
    agent = actors.Agent("clerk", model=Handwritten(respond))
    for life in range(5):
        async with doomed(world, agent) as runtime:
            for name in names if life == 0 else ():
                await runtime.start(agent, "Go", run_id=name)
            await world.until(lambda: "killer" in inside)
            await world.idle()
            deaths.append(set(inside))
    async with world.open(agent) as runtime:
        states = [await (await runtime.get(name)).wait() for name in names]
    assert deaths == [set(names)] * 2 + [{"killer"}] * 3
    assert (states[0].status, states[0].error_code) == ("failed", "crash_loop")
    assert [state.output for state in states[1:]] == ["done"] * 9


async def test_a_worker_that_is_never_idle_takes_suspects_after_a_while_and_one_at_a_time(world):
    inside, answer = set(), anyio.Event()

    async def respond(request, emit):
        inside.add(request.run_id)
        try:
            await answer.wait()
            return actors.abc.Reply([actors.messages.Text("done")])
        finally:
            inside.discard(request.run_id)

    slow, suspect = Slow(), actors.Agent("suspect", model=Handwritten(respond))
    for _ in range(2):
        async with doomed(world, suspect) as runtime:
            for name in "ab":
                await runtime.start(suspect, "Go", run_id=name)
            await world.until(lambda: len(inside) == 2)
    async with world.open() as runtime:
        await runtime.start(scripted(call("slow"), tools=[slow.tool]), "Go")
        await slow.entered.wait()
        runs = [await runtime.start(suspect, "Go", run_id=name) for name in "ab"]
        await world.jump(29)
        assert not inside
        await world.jump(2)
        assert len(inside) == 1
        answer.set()
        assert [(await run.wait()).output for run in runs] == ["done", "done"]
        assert not slow.outcomes
        slow.release.set()


async def test_a_lease_that_was_taken_unawares_is_given_up_though_the_clock_is_put_back(world):
    journal, agent = Faulty(world.journal), scripted()
    async with world.open(agent, journal=journal) as runtime:
        journal.lose_reply, journal.failing_reads = "run_started", 1
        with pytest.raises(actors.JournalError):
            await runtime.start(agent, "Go")
        journal.skew = -3600
        await world.jump(1)
        assert [run.status for run in await runtime.runs()] == ["completed"]


async def test_the_search_for_such_leases_spares_one_that_a_guard_is_claiming(world, bank):
    journal, agent = Faulty(world.journal), bank.agent()

    async def guard(**options):
        async def body(arguments):
            bank.paid.append(arguments["cents"])

        await runtime.guard(agent, ToolCall("pay", {"cents": 5}), body, run_id="g", **options)

    async with world.open(journal=journal, claim="none") as runtime, anyio.create_task_group() as tasks:
        with pytest.raises(actors.StillWaiting) as waiting:
            await guard(wait=0)
        await runtime.approve(*waiting.value.records)
        journal.full = True
        with pytest.raises(actors.JournalError):
            await runtime.start(agent, "Go")
        journal.full, journal.held_after["claim"] = False, anyio.Event()
        tasks.start_soon(guard)
        await world.until(lambda: journal.holds)
        world.clock.jump(1)
        await world.until(lambda: journal.calls["release"])
        journal.held_after["claim"].set()
    assert (bank.paid, journal.calls["claim"]) == ([5], 1)
