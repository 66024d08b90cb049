"""What a run may spend."""

import anyio
import pytest

import actors
from actors import Budget
from actors.abc import Reply
from actors.messages import Usage
from actors.testing import ScriptedModel, call
from tests.runtime.kit import Handwritten, Slow, Spy, check_history, did_not_run, errors, scripted


def spender(bank, budget, *turns):
    """Each reply spends 100 tokens and a quarter of a dollar. By default it looks for ever."""
    model = Spy(*turns or [lambda request: call("look")], usage=Usage(60, 40), cost_usd=0.25)
    return actors.Agent("spender", model=model, tools=[bank.look, bank.pay], budget=budget)


@pytest.mark.parametrize(
    ("budget", "word", "steps", "looks"),
    [
        (Budget(steps=0), "step", 0, 0),
        (Budget(steps=3), "step", 3, 3),
        (Budget(tokens=250), "token", 3, 2),
        (Budget(cost_usd=0.6), "cost", 3, 2),
        (Budget(tool_calls=2), "call", 3, 2),
        (Budget(tool_calls=0), "call", 1, 0),
    ],
    ids=["no steps", "steps", "tokens", "cost", "calls", "no calls"],
)
async def test_a_spent_budget_stops_the_next_model_call_or_batch(world, bank, budget, word, steps, looks):
    async with world.open() as runtime:
        state = await runtime.run(spender(bank, budget), "Go")
    assert (state.status, state.steps, bank.looks) == ("budget_exceeded", steps, looks)
    assert "budget" in state.error and word in state.error_code and state.output is None
    assert [did_not_run(error) for error in errors(state) if error] == [True] * (steps - looks)
    check_history(state.messages)


@pytest.mark.worlds("memory")
async def test_a_run_has_a_hundred_steps_unless_it_is_given_more(world, bank):
    def turn(request):
        return call("look") if request.step < 105 else "done"

    async with world.open() as runtime:
        for name, options, steps in (("default", {}, 100), ("endless", {"budget": Budget(steps=None)}, 106)):
            agent = actors.Agent(name, model=ScriptedModel(turn), tools=[bank.look], **options)
            assert (await runtime.run(agent, "Go")).steps == steps


async def test_an_answer_that_spends_the_last_of_the_budget_is_kept(world, bank):
    agent = spender(bank, Budget(steps=2, tokens=150, tool_calls=1), call("look"), "done")
    async with world.open() as runtime:
        assert (await runtime.run(agent, "Go")).output == "done"


async def test_a_batch_past_the_budget_neither_runs_nor_asks(world, bank):
    agent = spender(bank, Budget(tool_calls=2), [call("look"), call("pay", cents=1), call("look")])
    async with world.open() as runtime:
        state = await (await runtime.start(agent, "Go")).settle()
    assert (state.status, bank.looks, len(errors(state))) == ("budget_exceeded", 0, 3)


async def test_what_was_spent_is_remembered_over_a_restart(world, bank):
    agent = spender(bank, Budget(tokens=150), lambda request: call("pay", cents=request.step))
    async with world.open(agent) as runtime:
        [approval] = await world.waiting(await runtime.start(agent, "Go", run_id="r"))
    async with world.open(agent) as runtime:
        await runtime.approve(approval)
        assert (await (await runtime.get("r")).settle()).status == "budget_exceeded"


async def test_a_cost_budget_on_a_model_with_no_price_is_an_error_at_the_start(world):
    budget = Budget(cost_usd=1)
    late = actors.Agent("late", model=lambda state: ScriptedModel(call("x"), "done"), budget=budget)
    async with world.open() as runtime:
        with pytest.raises(actors.InvalidArguments, match="price"):
            await runtime.start(scripted(budget=budget), "Go")
        assert await runtime.runs() == []
        state = await runtime.run(late, "Go")
    assert state.status == "failed" and "price" in state.error


@pytest.mark.parametrize(("each", "status"), [(4, "completed"), (6, "budget_exceeded")])
async def test_working_time_adds_up_and_calls_side_by_side_count_once(world, each, status):
    thought, a, b = anyio.Event(), Slow("a"), Slow("b")

    async def respond(request, emit):
        await thought.wait()
        return Reply([actors.messages.Text("done")] if request.step else [call("a"), call("b")])

    agent = actors.Agent("a", model=Handwritten(respond), tools=[a.tool, b.tool], budget=Budget(seconds=10))
    async with world.open() as runtime:
        run = await runtime.start(agent, "Go")
        await world.jump(each)
        thought.set()
        await world.jump(each)
        a.release.set()
        b.release.set()
        assert (await run.wait()).status == status


async def test_no_kind_of_wait_spends_time(world, bank):
    @actors.tool
    async def inside(ctx: actors.ToolContext) -> object:
        return await ctx.ask("Well?")

    @actors.tool
    async def render() -> object:
        return actors.NeedsResult()

    turns = call("pay", cents=1), call("ask_user", question="?"), call("inside"), call("render")
    agent = bank.agent(*turns, tools=[actors.ask_user, inside, render], budget=Budget(seconds=10))
    async with world.open() as runtime:
        run = await runtime.start(agent, "Go")
        answer = lambda question: runtime.answer(question, "yes")  # noqa: E731
        for decide in (runtime.approve, answer, answer, runtime.resolve):
            [record] = await world.waiting(run)
            await world.jump(3600)
            await decide(record)
        assert (await run.wait()).status == "completed"
