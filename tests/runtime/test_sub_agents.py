"""A sub-agent is a child run in the same journal, behind the same gate."""

import attrs
import pytest

import actors
from actors import Budget
from actors.messages import Usage
from actors.testing import ScriptedModel, call, tool_results
from tests.runtime.kit import Slow, Spy, contents, errors, may_have_taken_effect, scripted


def relay(request):
    return request.messages[-1].tool_results[0].text


def above(child, name="parent", *, times=1, approval=False, **options):
    """An agent that hands its task to `child` and answers with what comes back."""
    calls = [call(child.name, prompt=f"From {name}")] * times
    return scripted(calls, relay, name=name, tools=[child.as_tool(approval=approval)], **options)


@pytest.fixture
def child(bank):
    return bank.agent(call("pay", cents=1), relay, name="child")


async def statuses(runtime):
    return [run.status for run in await runtime.runs()]


async def test_a_child_gets_only_its_prompt_and_its_answer_is_the_calls_result(world):
    seen = []

    @actors.tool
    async def note(ctx: actors.ToolContext) -> str:
        seen.append((ctx.run_id, ctx.metadata, ctx.deps))
        return "noted"

    child = scripted(call("note"), relay, name="child", tools=[note], instructions="Be brief.")
    parent = above(child)
    async with world.open(deps="db") as runtime:
        await runtime.run(scripted(), "Earlier", session="s")
        state = await runtime.run(parent, "Go", run_id="r", session="s", metadata={"tenant": "a"})
        below = await (await runtime.get("r~c1")).state()
        assert "From parent" not in [message.text for message in await runtime.session_messages("s")]
    assert (contents(state), below.parent_id, below.agent, below.status) == (
        ["noted"],
        "r",
        "child",
        "completed",
    )
    assert seen == [("r~c1", {"tenant": "a"}, "db")]
    request = child.model.requests[0]
    assert ([message.text for message in request.messages], request.instructions) == (
        ["From parent"],
        "Be brief.",
    )


async def test_a_grandchilds_approval_is_the_top_runs_after_a_restart_and_finishes_all_three(
    world, bank, child
):
    top = above(above(child), "top")
    async with world.open(top) as runtime:
        run = await runtime.start(top, "Go", run_id="r", session="s", metadata={"tenant": "a"})
        [approval] = await world.waiting(run)
        assert approval.run_id == "r~c1~c1"
        assert len(world.awake) == (0 if world.asleep else 3)
    async with world.open() as runtime:
        for where in (
            {"run_id": "r"},
            {"run_id": "r~c1"},
            {"session": "s"},
            {"metadata": {"tenant": "a"}},
            {},
        ):
            assert await runtime.pending(**where) == [approval]
        await runtime.approve(approval.id)
    async with world.open(top) as runtime:
        assert (await (await runtime.get("r")).wait()).output == "paid 1 EUR"
        assert await statuses(runtime) == ["completed"] * 3
    assert bank.paid == [1]


async def test_a_run_whose_child_waits_shows_what_it_waits_for(world, child):
    async with world.open() as runtime:
        run = await runtime.start(above(above(child), "top"), "Go")
        await world.waiting(run)
        assert (await run.settle()).status.startswith("awaiting_")


async def test_children_side_by_side_each_get_their_own_answer(world):
    child = scripted(call("ask_user", question="?"), relay, name="child", tools=[actors.ask_user])
    async with world.open() as runtime:
        run = await runtime.start(above(child, times=3), "Go", run_id="r")
        for question in reversed(await world.waiting(run)):
            await runtime.answer(question, question.run_id)
        assert contents(await run.wait()) == ["r~c1", "r~c2", "r~c3"]


async def test_a_gated_sub_agent_starts_only_once_approved_and_its_own_calls_still_ask(world, bank, child):
    async with world.open() as runtime:
        run = await runtime.start(above(child, times=2, approval=True), "Go", run_id="r")
        first, second = await world.waiting(run)
        await runtime.deny(first)
        await world.idle()
        assert (child.model.requests, len(await runtime.runs())) == ([], 1)
        await runtime.approve(second, arguments={"prompt": "Edited"})
        assert [record.run_id for record in await world.waiting(run)] == ["r~c2"]
    assert (child.model.requests[0].messages[0].text, bank.paid) == ("Edited", [])


async def test_a_cancel_goes_down_the_tree_in_one_append_with_no_worker(world, bank, child):
    top = above(above(child, times=2), "top")
    async with world.open(top) as runtime:
        approvals = await world.waiting(await runtime.start(top, "Go", run_id="r"))
    async with world.open() as runtime:
        before = len(world.commits)
        state = await (await runtime.get("r")).cancel()
        assert (await statuses(runtime), len(world.commits)) == (["cancelled"] * 4, before + 1)
        for approval in approvals:
            with pytest.raises(actors.AlreadyDecided):
                await runtime.approve(approval)
        assert errors(await (await runtime.get("r~c1~c2")).state()) == [
            "Request cancelled while awaiting approval"
        ]
    assert may_have_taken_effect(*errors(state)) and bank.paid == []


async def test_a_cancel_returns_once_a_grandchilds_tool_has_stopped(world):
    slow = Slow()
    top = above(above(scripted(call("slow"), name="child", tools=[slow.tool])), "top")
    async with world.open(top) as runtime:
        run = await runtime.start(top, "Go")
        await slow.entered.wait()
        await run.cancel()
        assert (slow.outcomes, await statuses(runtime)) == (["cancelled"], ["cancelled"] * 3)


@pytest.mark.parametrize("ending", ["cancelled", "failed", "budget_exceeded"])
async def test_a_child_that_does_not_complete_gives_an_error_result_and_the_parent_goes_on(
    world, bank, ending
):
    turns = [] if ending == "failed" else [call("pay", cents=1)]
    budget = Budget(steps=0 if ending == "budget_exceeded" else 5)
    child = actors.Agent("child", model=ScriptedModel(*turns), tools=[bank.pay], budget=budget)
    async with world.open() as runtime:
        run = await runtime.start(above(child), "Go", run_id="r")
        await world.waiting(run)
        assert (await (await runtime.get("r~c1")).cancel()).status == ending
        state = await run.wait()
    assert (state.status, [result.is_error for result in tool_results(state)]) == ("completed", [True])


def spending(name, *turns, **options):
    return actors.Agent(name, model=Spy(*turns, usage=Usage(60, 40), cost_usd=0.25), **options)


async def test_what_descendants_spend_is_added_to_the_top_run(world):
    leaf = spending("leaf", "done")
    middle = spending("middle", call("leaf", prompt="Go"), "done", tools=[leaf.as_tool()])
    top = spending("top", call("middle", prompt="Go"), "done", tools=[middle.as_tool()])
    async with world.open() as runtime:
        state = await runtime.run(top, "Go")
    assert (state.usage.total_tokens, state.cost_usd, state.steps) == (500, 1.25, 2)


@pytest.mark.parametrize("budget", [Budget(tokens=350), Budget(cost_usd=0.9)], ids=["tokens", "cost"])
async def test_a_child_cannot_outspend_its_parents_budget(world, bank, budget):
    child = spending("child", lambda request: call("look"), tools=[bank.look])
    parent = spending("parent", call("child", prompt="Go"), "done", tools=[child.as_tool()], budget=budget)
    async with world.open() as runtime:
        state = await runtime.run(parent, "Go")
    assert (state.status, state.usage.total_tokens, state.steps) == ("budget_exceeded", 400, 1)


async def test_a_cancelled_childs_spending_still_counts(world, bank):
    child = spending("child", call("pay", cents=1), tools=[bank.pay])
    async with world.open() as runtime:
        run = await runtime.start(above(child), "Go")
        await world.waiting(run)
        assert (await run.cancel()).usage.total_tokens == 100


async def test_the_time_that_a_child_waits_spends_nothing(world, child):
    async with world.open() as runtime:
        run = await runtime.start(above(child, budget=Budget(seconds=10)), "Go")
        [approval] = await world.waiting(run)
        await world.jump(3600)
        await runtime.approve(approval)
        assert (await run.wait()).status == "completed"


async def test_the_time_that_a_child_works_counts_against_its_parent(world):
    slow = Slow()
    child = scripted(call("slow"), name="child", tools=[slow.tool])
    async with world.open() as runtime:
        run = await runtime.start(above(child, budget=Budget(seconds=10)), "Go")
        await world.jump(11)
        slow.release.set()
        assert (await run.wait()).status == "budget_exceeded"


@pytest.mark.parametrize(
    "policy",
    [
        actors.Policy(deny=["pay"]),
        lambda call, state: call.name != "pay",
        lambda call, state: call.name != "pay" or None,
    ],
    ids=["by name", "by function", "broken"],
)
async def test_an_ancestors_deny_binds_a_child_at_any_depth(world, bank, child, policy):
    async with world.open() as runtime:
        state = await (await runtime.start(above(above(child), "top", policy=policy), "Go")).settle()
    assert "tool call denied" in state.output and bank.paid == []


async def test_a_deny_that_a_deploy_adds_to_the_parent_binds_a_child_that_waits(world, bank, child):
    async with world.open() as runtime:
        [approval] = await world.waiting(await runtime.start(above(child), "Go", run_id="r"))
    async with world.open(above(child, policy=actors.Policy(deny=["pay"])), child) as runtime:
        await runtime.approve(approval)
        assert "tool call denied" in (await (await runtime.get("r")).wait()).output
    assert bank.paid == []


async def test_a_worker_that_has_only_the_child_leaves_it_to_one_that_has_the_parents_policy(
    world, bank, child
):
    async with world.open() as runtime:
        [approval] = await world.waiting(await runtime.start(above(child), "Go"))
    async with world.open(child) as runtime:
        await runtime.approve(approval)
        await world.idle()
    assert bank.paid == []


async def test_a_parents_halt_over_a_childs_call_fails_the_parent(world, bank, child):
    def policy(call, state):
        return actors.Halt("No paying", code="no_pay") if call.name == "pay" else True

    async with world.open() as runtime:
        state = await runtime.run(above(child, policy=policy), "Go")
        assert not {"running", "awaiting_approval", "completed"} & set(await statuses(runtime))
    assert (state.status, state.error_code, len(errors(state)), bank.paid) == ("failed", "no_pay", 1, [])


async def test_a_denied_call_makes_no_child(world, child):
    async with world.open() as runtime:
        [error] = errors(await runtime.run(above(child, policy=actors.Policy(deny=["child"])), "Go"))
        assert len(await runtime.runs()) == 1
    assert error.startswith("tool call denied") and child.model.requests == []


async def test_a_grant_given_in_one_child_covers_the_next_in_the_session(world, bank, child):
    parent = above(child)
    async with world.open() as runtime:
        run = await runtime.start(parent, "Go", session="s")
        await runtime.approve(*await world.waiting(run), remember=True)
        await run.wait()
        assert (await (await runtime.start(parent, "Again", session="s")).settle()).status == "completed"
    assert bank.paid == [1, 1]


@attrs.frozen
class Total:
    cents: int


async def test_a_childs_typed_answer_comes_back_as_json(world):
    child = scripted('{"cents": 5}', name="child", output=Total)
    async with world.open() as runtime:
        assert contents(await runtime.run(above(child), "Go")) == [{"cents": 5}]


async def test_a_batch_may_call_a_sub_agent(world, child):
    desk = actors.Agent("desk", tools=[child.as_tool()])
    async with world.open() as runtime:
        run = await runtime.start_tools(desk, [call("child", prompt="Pay")])
        await runtime.approve(*await world.waiting(run))
        assert [result.content for result in (await run.wait()).results] == ["paid 1 EUR"]


async def test_a_parent_needs_no_slot_while_its_children_work(world, bank):
    top = above(above(bank.agent(call("look"), relay, name="child"), times=2), "top")
    async with world.open(awake_runs=1, concurrent_tools=1, concurrent_models=1) as runtime:
        assert (await runtime.run(top, "Go")).output == "looked"
