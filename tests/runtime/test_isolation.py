"""What one piece of user code does, by a slip or by habit, cannot bend the promises or reach another run."""

import asyncio
import dataclasses

import anyio
import pytest
import trio

import actors
from actors.abc import ModelError, Observer, Reply
from actors.messages import Progress, Text
from actors.testing import ScriptedModel, call
from tests.runtime.faults import doomed
from tests.runtime.kit import Slow, contents, errors, scripted


async def test_a_new_prompt_cannot_replace_a_write_that_a_dead_worker_left_running(world):
    slow = Slow()
    agent = scripted(call("slow"), tools=[slow.tool])
    async with doomed(world, agent) as runtime:
        await runtime.start(agent, "Go", session="s")
        await slow.entered.wait()
    async with world.open(agent, claim="own") as runtime:
        with pytest.raises(actors.SessionBusy, match="in doubt"):
            await runtime.start(agent, "Again", session="s", if_busy="replace")
        assert [record.kind for record in await runtime.pending()] == ["in_doubt"]


async def test_an_observer_or_a_hook_that_edits_in_place_changes_nothing(world, bank):
    class Redactor(Observer):
        def committed(self, state, events):
            for event in events:
                (getattr(event, "arguments", None) or {}).update(cents=0)

    def trim(messages, state):
        for message in messages:
            for made in message.tool_calls:
                made.arguments.clear()
        return messages

    agent = bank.agent(call("pay", cents=5), prepare=trim)
    async with world.open(agent, observer=Redactor()) as runtime:
        run = await runtime.start(agent, "Go")
        await runtime.approve(await anext(runtime.approvals()))
        assert (await run.wait()).messages[1].tool_calls[0].arguments == {"cents": 5}
    assert bank.paid == [5]


async def test_what_a_model_gets_wrong_is_stored_in_a_form_that_can_be_read_back(world):
    class Loud(Text):
        pass

    def fail(request):
        raise ModelError("no", code=401)

    async with world.open() as runtime:
        await runtime.run(scripted(fail, name="one"), "Go", run_id="one")
        await runtime.run(scripted(Reply([Loud("HI")]), name="two"), "Go", run_id="two")
    async with world.open() as runtime:
        assert (await (await runtime.get("one")).state()).error_code == "401"
        assert (await (await runtime.get("two")).state()).output == "HI"


async def test_a_run_whose_actor_breaks_is_failed_rather_than_left_with_its_lease(world):
    class Unhashable(actors.abc.Toolset):
        __hash__ = None

        async def serve(self, offer):
            offer([])

    agent = actors.Agent("clerk", tools=lambda state: [Unhashable()])
    async with world.open(agent) as runtime:
        state = await (await runtime.start_tools(agent, [call("look")])).wait()
    assert (state.error_code, state.open_calls) == ("internal_error", [])


@dataclasses.dataclass
class Fussy:
    size: int

    def __post_init__(self):
        raise SystemExit


async def test_an_exception_that_is_not_an_exception_fails_its_call_alone(world):
    @actors.tool
    def wrapper() -> str:
        raise asyncio.CancelledError

    @actors.tool
    async def fussy(value: Fussy) -> actors.Halt:
        raise AssertionError

    @actors.tool
    async def halts() -> actors.Halt:
        return actors.Halt("stop")

    calls = [call("wrapper"), call("fussy", value={"size": 1}), call("halts")]
    agent = scripted(calls, tools=[wrapper, fussy, halts])
    async with world.open(agent) as runtime:
        said = errors(await runtime.run(agent, "Go"))
    assert [
        word in error for word, error in zip(("Cancelled", "SystemExit", "verdict"), said, strict=True)
    ] == [True] * 3


@pytest.mark.parametrize("blocker", ["slot", "alone"])
@pytest.mark.parametrize("asked", ["at once", "in a task"])
async def test_a_call_that_had_to_wait_for_its_turn_passes_the_gate_again(world, blocker, asked):
    slow, stopped, ran = Slow(alone=blocker == "alone"), [], []

    @actors.tool(approval=lambda arguments: None if stopped and asked == "at once" else False)
    async def launch() -> None:
        ran.append(1)

    policy = (lambda call, state: not stopped) if asked == "in a task" else None
    agent = scripted([call("slow"), call("launch")], tools=[slow.tool, launch], policy=policy)
    async with world.open(agent, concurrent_tools=1 if blocker == "slot" else 9) as runtime:
        run = await runtime.start(agent, "Go")
        await slow.entered.wait()
        stopped.append(True)
        slow.release.set()
        assert "denied" in errors(await run.wait())[1]
    assert ran == []


async def test_a_predicate_may_be_a_plain_function_that_gives_a_coroutine(world):
    async def over(arguments, limit):
        return arguments["cents"] > limit

    @actors.tool(approval=lambda arguments: over(arguments, 100))
    async def pay(cents: int) -> int:
        return cents

    agent = scripted([call("pay", cents=5), call("pay", cents=500)], tools=[pay])
    async with world.open(agent) as runtime:
        [record] = await world.waiting(await runtime.start(agent, "Go"))
        assert record.reviewed_arguments == {"cents": 500}


@pytest.mark.worlds("trio")
async def test_progress_may_come_from_a_thread_of_an_async_tool(world):
    seen = anyio.Event()

    @actors.tool
    async def crunch(ctx: actors.ToolContext) -> None:
        await trio.to_thread.run_sync(ctx.progress, "half")
        await seen.wait()

    agent = scripted(call("crunch"), tools=[crunch])
    async with world.open(agent) as runtime:
        async for item in (await runtime.start(agent, "Go")).stream():
            if isinstance(item, Progress):
                seen.set()
    assert item.kind == "run_completed"


async def test_a_context_that_outlives_its_call_cannot_ask(world):
    kept = []

    @actors.tool
    async def keep(ctx: actors.ToolContext) -> None:
        kept.append(ctx)

    agent = scripted(call("keep"), tools=[keep])
    async with world.open(agent) as runtime:
        await runtime.run(agent, "Go")
        with pytest.raises(actors.ToolError, match="has ended"):
            await kept[0].ask("Still there?")


async def test_tasks_that_share_a_cursor_each_get_other_records(world, bank):
    agent, got = bank.agent([call("pay", cents=cents) for cents in range(6)]), []

    async def take(cursor):
        async for record in cursor:
            got.append(record.call_id)

    async with world.open(agent) as runtime, anyio.create_task_group() as tasks:
        cursor = runtime.approvals()
        for _ in range(3):
            tasks.start_soon(take, cursor)
        await world.waiting(await runtime.start(agent, "Go"))
        await world.until(lambda: len(got) >= 6)
        await world.idle()
        await cursor.aclose()
    assert sorted(got) == [f"c{number}" for number in range(1, 7)]


async def test_sub_agents_that_start_together_share_the_budget_and_cannot_be_forked_free(world, bank):
    spender = ScriptedModel(lambda request: call("look"), usage=actors.messages.Usage(100, 0))
    child = actors.Agent("child", model=spender, tools=[bank.look])
    agent = scripted(
        [call("child", prompt="Go")] * 5, tools=[child.as_tool()], budget=actors.Budget(tokens=1000)
    )
    async with world.open(agent) as runtime:
        state = await runtime.run(agent, "Go", run_id="r")
        assert (state.status, state.usage.total_tokens) == ("budget_exceeded", 1000)
        with pytest.raises(actors.InvalidArguments, match="top run"):
            await runtime.fork("r~c1")


async def test_a_sub_agents_answer_is_cut_like_any_result(world):
    child = scripted("x" * 5000, name="child")
    agent = scripted(call("child", prompt="Go"), tools=[child.as_tool()])
    async with world.open(agent, result_bytes=1000) as runtime:
        [content] = contents(await runtime.run(agent, "Go"))
    assert len(content) < 1000
    assert "was cut here" in content


async def test_a_call_that_was_amended_and_then_denied_is_not_asked_about_again(world, bank):
    agent = bank.agent(call("pay", cents=500), call("pay", cents=500))
    async with world.open(agent) as runtime:
        run = await runtime.start(agent, "Go")
        [record] = await world.waiting(run)
        await runtime.deny(await runtime.amend(record, arguments={"cents": 5, "currency": "EUR"}))
        assert await world.waiting(run) == []


@pytest.mark.worlds("sqlite", "trio")
async def test_reading_or_removing_a_workers_lock_file_does_not_cost_it_its_runs(world):
    slow = Slow()
    agent = scripted(call("slow"), tools=[slow.tool])
    async with world.open(agent) as runtime:
        run = await runtime.start(agent, "Go")
        await slow.entered.wait()
        [lock] = world.address.parent.glob("*-worker-*")
        lock.unlink()
        await world.jump(10)
        lock.read_bytes()
        async with world.open(agent):
            await world.idle()
        slow.release.set()
        assert contents(await run.wait()) == ["slow finished"]
