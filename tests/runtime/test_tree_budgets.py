"""A budget bounds a run and its sub-agents together, and no model call is taken to be free."""

import anyio
import pytest

import actors
from actors import Budget
from actors.abc import ModelError, Reply
from actors.messages import Text, TextDelta, Usage
from actors.testing import call
from tests.runtime.faults import doomed
from tests.runtime.kit import Handwritten, Slow, Spy, contents, scripted

EACH = {"usage": Usage(60, 40), "cost_usd": 0.25}
CHILDREN = 4


def _lead(child, budget, gated):
    model = Spy([call("child", prompt=str(n)) for n in range(CHILDREN)], "done", **EACH)
    return actors.Agent("lead", model=model, tools=[child.as_tool(approval=gated)], budget=budget)


@pytest.mark.parametrize("start", ["together", "in turn", "overlapping"])
@pytest.mark.parametrize(
    "budget", [Budget(tokens=1300), Budget(cost_usd=3.25), Budget(steps=13), Budget(tool_calls=12)]
)
async def test_every_bound_holds_for_the_tree_however_its_children_start(world, budget, start):
    slow = Slow(effect="read")
    child = actors.Agent("child", model=Spy(lambda request: call("slow"), **EACH), tools=[slow.tool])
    if start != "overlapping":
        slow.release.set()
    async with world.open() as runtime:
        run = await runtime.start(_lead(child, budget, gated=start != "together"), "Go")
        for approval in await world.waiting(run):
            await runtime.approve(approval)
            await world.idle()
        slow.release.set()
        state = await run.wait()
    # Each bound comes to 13 replies: the lead's first, and three for each child.
    assert 9 <= len(child.model.requests) <= 12
    assert CHILDREN + len(slow.outcomes) <= (budget.tool_calls or 16)
    assert state.usage.total_tokens == 100 * (state.steps + len(child.model.requests))


@pytest.mark.parametrize("budget", [Budget(tokens=800), Budget(cost_usd=2), Budget(steps=8)])
@pytest.mark.parametrize("depth", [1, 2])
async def test_a_budget_holds_for_more_children_than_it_has_replies_for(world, budget, depth):
    agent = actors.Agent("leaf", model=Spy("done", **EACH))
    for level in range(depth):
        model = Spy([call(agent.name, prompt="Go")] * 20, "done", **EACH)
        agent = actors.Agent(f"lead{level}", model=model, tools=[agent.as_tool()], budget=budget)
    async with world.open() as runtime:
        state = await runtime.run(agent, "Go")
    assert (state.status, state.cost_usd) == ("budget_exceeded", 2)


async def test_cheap_children_of_a_dear_parent_all_get_their_turn(world):
    child = actors.Agent("child", model=Spy("done", cost_usd=0.01))
    model = Spy([call("child", prompt="Go")] * 20, "done", cost_usd=1)
    async with world.open() as runtime:
        state = await runtime.run(
            actors.Agent("lead", model=model, tools=[child.as_tool()], budget=Budget(cost_usd=3)), "Go"
        )
    assert (state.status, contents(state)) == ("completed", ["done"] * 20)


async def test_the_lost_replies_of_a_child_are_charged_to_its_parent(world):
    async def respond(request, emit):
        raise ModelError("the connection dropped", usage=None)

    child = actors.Agent("child", model=Priced(respond))
    model = Spy(lambda request: call("child", prompt="Go"), **EACH)
    async with world.open() as runtime:
        state = await runtime.run(
            actors.Agent("lead", model=model, tools=[child.as_tool()], budget=Budget(cost_usd=1.25)), "Go"
        )
    assert (state.error_code, state.steps) == ("budget_cost", 3)


async def test_children_that_work_one_after_another_share_the_time(world):
    @actors.tool(effect="read")
    async def work() -> None:
        world.clock.jump(4)

    child = scripted(call("work"), name="child", tools=[work])
    async with world.open() as runtime:
        run = await runtime.start(_lead(child, Budget(seconds=7), gated=True), "Go")
        for approval in await world.waiting(run):
            await runtime.approve(approval)
            await run.settle()
        assert ((await run.wait()).error_code, world.now) == ("budget_seconds", 8)


@pytest.mark.worlds("memory")
async def test_the_default_bound_on_steps_is_each_runs_own(world, bank):
    child = bank.agent(*[call("look")] * 30, name="child")
    async with world.open() as runtime:
        assert (await runtime.run(_lead(child, Budget(), gated=False), "Go")).status == "completed"
    assert bank.looks == 30 * CHILDREN


class Priced(Handwritten):
    def price(self, usage):
        return usage.total_tokens / 100


@pytest.mark.parametrize("end", ["cancel", "shutdown", "error", "exception"])
@pytest.mark.parametrize(("reported", "cost"), [(Usage(200, 0), 2.0), (None, None)])
async def test_a_reply_that_is_cut_off_costs_what_was_reported_or_an_unknown_sum(world, end, reported, cost):
    begun = anyio.Event()

    async def respond(request, emit):
        if reported is not None:
            emit(reported)
        emit(TextDelta("Once"))
        begun.set()
        if end in ("error", "exception"):
            raise (ModelError if end == "error" else OSError)("the connection dropped")
        await anyio.sleep_forever()

    async with world.open(drain_timeout=0) as runtime:
        run = await runtime.start(actors.Agent("a", model=Priced(respond)), "Go", run_id="r")
        await begun.wait()
        if end != "shutdown":
            await (run.cancel() if end == "cancel" else run.wait())
    async with world.open() as runtime:
        state = await (await runtime.get("r")).state()
    assert (state.usage, state.cost_usd) == (reported or Usage(), cost)


@pytest.mark.parametrize("then", ["cancel", "resume"])
async def test_a_model_call_that_died_with_its_worker_has_an_unknown_cost(world, then):
    async def hang(request, emit):
        await anyio.sleep_forever()

    async with doomed(world) as runtime:
        await runtime.start(actors.Agent("a", model=Priced(hang)), "Go", run_id="r")
    agents = [actors.Agent("a", model=Spy("done", **EACH), budget=Budget(cost_usd=1))] * (then == "resume")
    async with world.open(*agents) as runtime:
        run = await runtime.get("r")
        state = await (run.cancel() if then == "cancel" else run.wait())
    assert (state.status, state.cost_usd) == ("cancelled" if then == "cancel" else "completed", None)


async def test_a_run_that_no_worker_ever_had_costs_nothing(world):
    async with world.open(claim="none") as runtime:
        assert (await (await runtime.start(scripted(), "Go")).cancel()).cost_usd == 0


async def test_an_attempt_of_unknown_cost_is_charged_as_much_as_the_reply_that_replaces_it(world, bank):
    attempts = []

    async def respond(request, emit):
        attempts.append(request.step)
        if len(attempts) % 2:
            raise ModelError("the connection dropped", retry_after=0, usage=None)
        return Reply([Text("On."), call("look")], Usage(100, 0))

    agent = actors.Agent("a", model=Priced(respond), tools=[bank.look], budget=Budget(cost_usd=4))
    async with world.open() as runtime:
        state = await runtime.run(agent, "Go")
    assert (state.error_code, state.cost_usd, attempts) == ("budget_cost", None, [0, 0, 1, 1])
