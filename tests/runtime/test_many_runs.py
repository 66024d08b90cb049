"""Many runs wait at once, and decisions arrive in no order."""

import random

import anyio
import pytest

import actors
from actors.testing import ScriptedModel, call, tool_results

RUNS, DECIDERS = 1000, 50


@pytest.mark.worlds(among=["trio-memory-awake", "trio-sqlite-asleep", "asyncio-memory-asleep"])
async def test_each_of_a_thousand_shuffled_decisions_reaches_the_call_that_it_names(world):
    paid = []

    @actors.tool(approval=True)
    async def pay(ctx: actors.ToolContext, cents: int) -> int:
        paid.append((int(ctx.run_id), cents))
        return cents

    @actors.tool
    async def render() -> object:
        return actors.NeedsResult()

    calls = [call("pay", cents=-1), call("pay", cents=-1), call("ask_user", question="?"), call("render")]
    model = ScriptedModel(lambda request: calls[int(request.run_id) % 4], "done")
    agent = actors.Agent("clerk", model=model, tools=[pay, render, actors.ask_user])
    runs, results = {}, {}

    async def start(runtime, numbers):
        for n in numbers:
            runs[n] = await runtime.start(agent, "Go", run_id=str(n))

    async def decide(runtime, records):
        for record in records:
            match (n := int(record.run_id)) % 4:
                case 0:
                    await runtime.approve(record, arguments={"cents": n})
                case 1:
                    await runtime.deny(record, reason=str(n))
                case 2:
                    await runtime.answer(record, n)
                case 3:
                    await runtime.resolve(record, n)

    async def collect(numbers):
        for n in numbers:
            [results[n]] = tool_results(await runs[n].wait())

    async def spread(function, items, *args):
        async with anyio.create_task_group() as group:
            for offset in range(DECIDERS):
                group.start_soon(function, *args, items[offset::DECIDERS])

    async with world.open(agent) as runtime:
        await spread(start, range(RUNS), runtime)
        await world.idle()
        records = await runtime.pending(limit=RUNS)
        assert (len(records), len(world.awake)) == (RUNS, 0 if world.asleep else RUNS)
        random.Random(0).shuffle(records)
        await spread(decide, records, runtime)
        await spread(collect, range(RUNS))
    assert sorted(paid) == [(n, n) for n in range(0, RUNS, 4)]
    assert {n: result.content for n, result in results.items() if n % 4} == {
        n: {"error": f"tool call denied: {n}"} if n % 4 == 1 else n for n in range(RUNS) if n % 4
    }
