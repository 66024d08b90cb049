"""A run owns its tasks, as Trio's own task tree shows."""

import pytest
import trio
import trio.testing

import actors
from actors.abc import Reply
from actors.messages import Text
from actors.testing import call
from tests.runtime.faults import Faulty
from tests.runtime.kit import Handwritten, errors, may_have_taken_effect, scripted

pytestmark = pytest.mark.worlds("trio")


def below(task):
    children = [child for nursery in task.child_nurseries for child in nursery.child_tasks]
    return {each for child in children for each in (child, *below(child))}


def all_tasks():
    return below(trio.lowlevel.current_root_task())


def actors_at_work():
    return {
        task.name.removeprefix("run actor "): task
        for task in all_tasks()
        if task.name.startswith("run actor ")
    }


def names_below(task):
    return sorted(child.name for nursery in task.child_nurseries for child in nursery.child_tasks)


async def forever(*args):
    await trio.sleep_forever()


@actors.tool
async def fans_out() -> None:
    async with trio.open_nursery() as nursery:
        nursery.start_soon(trio.sleep_forever)


@actors.tool
async def asks(ctx: actors.ToolContext) -> None:
    await ctx.ask("Which?")


async def test_every_task_of_a_run_is_under_its_actor_and_ends_with_it(world):
    thinker = actors.Agent("thinker", model=Handwritten(forever))
    agents = {
        "model": thinker,
        "policy": scripted([call("asks"), call("asks")], name="policy", tools=[asks], policy=forever),
        "tools": scripted([call("asks"), call("fans_out")], name="tools", tools=[asks, fans_out]),
        "queued": scripted([call("fans_out")] * 2, name="queued", tools=[fans_out]),
        "guardrail": scripted("Hello", name="guardrail", guardrails=[forever]),
    }
    async with world.open(concurrent_tools=2) as runtime:
        await world.idle()
        before, runs = all_tasks(), []
        for name, agent in agents.items():
            runs.append(await runtime.start(agent, "Go", run_id=name))
            await world.idle()
        at_work = actors_at_work()
        assert {name: names_below(task) for name, task in at_work.items()} == {
            "model": ["model call"],
            "policy": ["gate"],
            "tools": ["tool actor c1", "tool actor c2"],
            "queued": ["queue for a slot", "tool actor c1"],
            "guardrail": ["model call"],
        }
        for run in runs:
            owned = {each for task in actors_at_work().values() for each in (task, *below(task))}
            assert all_tasks() - before == owned
            of_this_run = {at_work[run.id], *below(at_work[run.id])}
            await run.cancel()
            await world.idle()
            assert not all_tasks() & of_this_run
        assert all_tasks() == before


async def test_a_sub_agent_is_a_run_with_an_actor_of_its_own_that_a_cancel_of_its_parent_ends(world):
    child = scripted(call("fans_out"), name="child", tools=[fans_out])
    async with world.open() as runtime:
        await world.idle()
        before = all_tasks()
        run = await runtime.start(
            scripted(call("child", prompt="Go"), tools=[child.as_tool()]), "Go", run_id="r"
        )
        await world.idle()
        assert names_below(actors_at_work()["r~c1"]) == ["tool actor c1"]
        await run.cancel()
        await world.idle()
        assert all_tasks() == before


async def test_a_tool_that_ignores_its_cancel_keeps_its_actor_but_not_the_run_or_its_slot(world):
    release = trio.Event()

    @actors.tool
    async def stubborn() -> None:
        with trio.CancelScope(shield=True):
            await release.wait()

    async with (
        world.open(awake_runs=1, cancel_grace=5) as runtime,
        trio.open_nursery() as nursery,
    ):
        await world.idle()
        before = all_tasks()
        run = await runtime.start(scripted(call("stubborn"), tools=[stubborn]), "Go", run_id="r")
        await world.idle()
        nursery.start_soon(run.cancel)
        await world.jump(5)
        assert may_have_taken_effect(errors(await run.wait())[0])
        assert (await runtime.run(scripted(name="next"), "Go")).output == "done"
        await world.idle()
        assert {name: names_below(task) for name, task in actors_at_work().items()} == {
            "r": ["tool actor c1"]
        }
        release.set()
        await world.idle()
        assert all_tasks() == before


@pytest.mark.worlds("memory")
@pytest.mark.parametrize("slow", ["append", "release"])
async def test_a_start_that_meets_the_sweep_for_stray_leases_has_one_actor(world, slow):
    journal, finish, asked = Faulty(world.journal), trio.Event(), []

    async def respond(request, emit):
        asked.append(request.run_id)
        await finish.wait()
        return Reply([Text("done")])

    agent = actors.Agent("clerk", model=Handwritten(respond))
    async with world.open(agent, journal=journal) as runtime, trio.open_nursery() as nursery:
        journal.full = True
        with pytest.raises(actors.JournalError):
            await runtime.start(agent, "Go")
        journal.full = False
        # Either way the start is stored first and the release after it, while the other is on its way.
        held = trio.Event()
        if slow == "release":
            journal.held_before = {"release": held}
            world.clock.jump(1)
            await trio.testing.wait_all_tasks_blocked()
        else:
            journal.held_after = {"append": held}
        nursery.start_soon(lambda: runtime.start(agent, "Go", run_id="r"))
        await trio.testing.wait_all_tasks_blocked()
        world.clock.jump(1)
        await trio.testing.wait_all_tasks_blocked()
        held.set()
        await world.jump(1)
        assert asked == ["r"]
        finish.set()
        assert (await (await runtime.get("r")).wait()).output == "done"
    assert asked == ["r"]
