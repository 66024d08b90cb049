"""What happens at each of the `Limits`."""

import json
from typing import Any

import anyio
import pytest

import actors
from actors.messages import Text, ToolCall
from actors.testing import call
from tests.runtime.kit import Handwritten, Slow, contents, errors, scripted


@actors.tool(effect="read")
async def echo(value: Any = None) -> Any:
    return value


def nested(depth):
    return "[" * depth + "]" * depth


class Gauge:
    """Counts how many are inside at once."""

    def __init__(self):
        self.inside, self.most, self.release = 0, 0, anyio.Event()

    async def enter(self):
        self.inside += 1
        self.most = max(self.most, self.inside)
        try:
            await self.release.wait()
        finally:
            self.inside -= 1

    def agent(self, calls=1):
        @actors.tool
        async def work() -> None:
            await self.enter()

        return scripted([call("work")] * calls, name="worker", tools=[work])


@pytest.mark.parametrize("value", ["x" * 5000, "é" * 5000, ["\0"] * 5000], ids=["ascii", "wide", "escaped"])
async def test_an_oversized_result_is_cut_with_a_note(world, value):
    agent = scripted(call("echo", value=value), tools=[echo])
    async with world.open(agent, result_bytes=1000) as runtime:
        [content] = contents(await runtime.run(agent, "Go"))
    assert "was cut here" in content
    assert 500 < len(json.dumps(content, ensure_ascii=False).encode()) <= 1000


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (f'"{"x" * 5000}"', "over the limit"),
        (nested(100), "nested too deeply"),
        (nested(100_000), "over the limit"),
    ],
    ids=["large", "deep", "both"],
)
async def test_oversized_arguments_get_an_error_result_and_are_not_stored(world, value, cause):
    agent = scripted(ToolCall("echo", f'{{"value": {value}}}'), tools=[echo])
    async with world.open(agent, argument_bytes=1000) as runtime:
        [error] = errors(await runtime.run(agent, "Go"))
    assert cause in error
    assert "JSON" not in error
    assert value[:150].encode() not in world.written()


async def test_oversized_input_from_a_host_is_refused(world, bank):
    agent = bank.agent(call("pay", cents=5))
    async with world.open(agent, argument_bytes=1000, message_bytes=1000, calls_per_step=2) as runtime:
        run = await runtime.start(agent, "Go")
        [record] = await world.waiting(run)
        large = "x" * 2000
        for attempt in (
            lambda: runtime.start(agent, large),
            lambda: runtime.start(agent, "Go", metadata={"key": large}),
            lambda: runtime.start(agent, "Go", metadata={"key": json.loads(nested(100))}),
            lambda: runtime.approve(record, arguments={"cents": 5, "currency": large}),
            lambda: runtime.deny(record, reason=large * 10),
            lambda: runtime.call_tools(agent, [call("look")] * 3),
            lambda: runtime.pending(limit=10**6),
            lambda: run.send(large),
        ):
            with pytest.raises(actors.LimitExceeded):
                await attempt()
        assert (len(await runtime.runs()), await runtime.pending()) == (1, [record])


async def test_calls_past_the_limit_of_a_step_each_get_an_error(world, bank):
    agent = bank.agent([call("look")] * 5)
    async with world.open(agent, calls_per_step=3) as runtime:
        state = await runtime.run(agent, "Go")
    assert [error is None for error in errors(state)] == [True] * 3 + [False] * 2
    assert bank.looks == 3


async def test_at_the_event_limit_a_run_fails_and_its_calls_still_get_results(world, bank):
    agent = bank.agent(lambda request: [call("look")] * 3)
    async with world.open(agent, events_per_run=20) as runtime:
        state = await runtime.run(agent, "Go")
    assert (state.status, state.error_code, state.open_calls) == ("failed", "limit_exceeded", [])
    assert 20 < state.next_seq < 32


@pytest.mark.parametrize(("limit", "runs", "calls"), [("awake_runs", 7, 1), ("concurrent_tools", 2, 4)])
async def test_work_past_a_limit_queues_and_is_done(world, limit, runs, calls):
    gauge = Gauge()
    agent = gauge.agent(calls)
    async with world.open(agent, mailbox=1, **{limit: 3}) as runtime:
        started = [await runtime.start(agent, "Go") for _ in range(runs)]
        await world.idle()
        assert gauge.inside == 3
        gauge.release.set()
        assert [contents(await run.wait()) for run in started] == [[None] * calls] * runs
    assert gauge.most == 3


async def test_a_model_call_that_queued_is_not_made_after_a_cancel(world):
    gauge, called = Gauge(), []

    async def respond(request, emit):
        called.append(request.run_id)
        await gauge.enter()
        return actors.abc.Reply([Text("done")])

    agent = actors.Agent("clerk", model=Handwritten(respond))
    async with world.open(agent, concurrent_models=1) as runtime:
        first = await runtime.start(agent, "Go", run_id="first")
        await world.idle()
        second, third = [await runtime.start(agent, "Go", run_id=name) for name in ("second", "third")]
        await world.idle()
        await second.cancel()
        gauge.release.set()
        await first.wait()
        await third.wait()
    assert (called, gauge.most) == (["first", "third"], 1)


async def test_decisions_cancels_and_expiry_do_not_queue_for_a_slot(world, bank):
    slow = Slow()
    agent, hog = bank.agent(call("pay", cents=5)), scripted(call("slow"), name="hog", tools=[slow.tool])
    async with world.open(agent, hog, awake_runs=1) as runtime:
        runs = [await runtime.start(agent, "Go") for _ in range(3)]
        records = [(await world.waiting(run))[0] for run in runs]
        await runtime.start(hog, "Go")
        await slow.entered.wait()
        queued = await runtime.start(agent, "Go")
        await runtime.approve(records[0])
        assert (await runs[1].cancel()).status == (await queued.cancel()).status == "cancelled"
        await runtime.amend(records[2], expires_in=5)
        await world.jump(6)
        assert "not approved (expired)" in errors(await runs[2].state())[0]
        assert bank.paid == []
        slow.release.set()
        await runs[0].wait()
    assert bank.paid == [5]


async def test_a_tool_that_asks_and_a_run_that_waits_for_a_child_hold_no_slot(world, bank):
    @actors.tool
    async def ask(ctx: actors.ToolContext) -> str:
        return await ctx.ask("Well?")

    child = scripted(call("ask"), name="child", tools=[ask])
    asker, other = (
        scripted(call("child", prompt="Ask"), name="asker", tools=[child.as_tool()]),
        bank.agent(call("look")),
    )
    async with world.open(asker, other, awake_runs=1, concurrent_tools=1) as runtime:
        runs = [await runtime.start(asker, "Go") for _ in range(3)]
        questions = [(await world.waiting(run))[0] for run in runs]
        assert contents(await runtime.run(other, "Go")) == ["looked"]
        for question in questions:
            await runtime.answer(question, "yes")
        assert [(await run.wait()).output for run in runs] == ["done"] * 3


async def test_a_session_queues_only_so_many_runs(world, bank):
    agent = bank.agent(call("pay", cents=5))
    async with world.open(agent, queued_runs=2) as runtime:
        for _ in range(3):
            await runtime.start(agent, "Go", session="s", if_busy="queue")
        with pytest.raises(actors.LimitExceeded, match="queued_runs"):
            await runtime.start(agent, "Go", session="s", if_busy="queue")


async def test_an_agent_that_calls_itself_stops_at_the_limit_of_depth(world):
    agent = scripted(call("clerk", prompt="Again"), tools=lambda state: [agent.as_tool()])
    async with world.open(agent, sub_agent_depth=3) as runtime:
        assert (await runtime.run(agent, "Go")).output == "done"
        assert len(await runtime.runs()) == 4


@pytest.mark.parametrize(
    "bad", [{"mailbox": 0}, {"lease": -1}, {"json_depth": 500}, {"awake_runs": 1.5}, {"lease": "1"}]
)
def test_a_limit_that_makes_no_sense_is_refused_by_name(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        actors.Limits(**bad)
