"""Retries, `Retry-After` and rate limits, which the runtime owns."""

import anyio
import pytest

import actors
from actors import Budget
from actors.abc import ModelError, Reply
from actors.messages import Text, TextDelta, TextReset, ToolCall, Usage
from actors.testing import call
from tests.runtime.kit import Handwritten, check_history, kinds, shown


class Flaky(Handwritten):
    """Raises each of `failures` in turn and then answers. `times` has the time of each attempt."""

    def __init__(self, world, *failures, **options):
        super().__init__(self._attempt, **options)
        self.times, self._world, self._failures = [], world, list(failures)

    async def _attempt(self, request, emit):
        self.times.append(self._world.now)
        if self._failures:
            raise self._failures.pop(0)
        return Reply([Text("done")], Usage(10, 0))

    def price(self, usage):
        return usage.total_tokens / 4


def overloaded(**options):
    return ModelError("overloaded", retryable=True, **options)


async def tick(world, seconds, *, by=1):
    for _ in range(round(seconds / by)):
        await world.jump(by)


async def test_a_failed_attempt_is_recorded_and_adds_usage_and_cost_but_no_step(world):
    model = Flaky(world, overloaded(usage=Usage(6, 0)), overloaded())
    async with world.open() as runtime:
        run = await runtime.start(actors.Agent("a", model=model), "Go")
        await tick(world, 120, by=60)
        state = await run.wait()
        assert await kinds(run) == [
            "run_started",
            "model_failed",
            "model_failed",
            "model_called",
            "run_completed",
        ]
    assert (state.steps, state.usage, state.cost_usd, len(state.messages)) == (1, Usage(16, 0), 4, 2)


async def test_attempts_back_off_and_the_last_failure_fails_the_run(world):
    model = Flaky(world, *[overloaded(code="busy")] * 9)
    async with world.open(model_attempts=4) as runtime:
        run = await runtime.start(actors.Agent("a", model=model), "Go")
        await tick(world, 5, by=0.25)
        state = await run.state()
    first, second, third, fourth = model.times
    assert 0 < second - first < third - second < fourth - third
    assert (state.status, state.error, state.error_code, state.steps) == ("failed", "overloaded", "busy", 0)


async def test_a_failure_that_will_not_pass_is_not_tried_again(world, caplog):
    model = Flaky(world, ModelError("no such model", code="bad_request"), KeyError("sk-" + "123"))
    agent = actors.Agent("a", model=model)
    async with world.open() as runtime:
        refused, broken = await runtime.run(agent, "Go"), await runtime.run(agent, "Go")
    assert (refused.status, refused.error, refused.error_code) == ("failed", "no such model", "bad_request")
    assert broken.status == "failed" and "KeyError" in broken.error and len(model.times) == 2
    assert b"sk-123" not in world.written()


async def test_failed_attempts_spend_the_budget(world):
    model = Flaky(world, *[overloaded(usage=Usage(60, 0))] * 9)
    async with world.open() as runtime:
        run = await runtime.start(actors.Agent("a", model=model, budget=Budget(tokens=100)), "Go")
        await tick(world, 180, by=60)
        assert ((await run.wait()).status, len(model.times)) == ("budget_exceeded", 2)


async def test_a_stream_takes_back_the_text_of_a_failed_attempt(world):
    snap, items = anyio.Event(), []

    async def respond(request, emit):
        if snap.is_set():
            emit(TextDelta("Second"))
            return Reply([Text("Second")])
        emit(TextDelta("Fir"))
        await snap.wait()
        raise overloaded()

    async def read(run):
        items.extend([item async for item in run.stream()])

    async with world.open() as runtime, anyio.create_task_group() as group:
        run = await runtime.start(actors.Agent("a", model=Handwritten(respond)), "Go")
        group.start_soon(read, run)
        await world.idle()
        snap.set()
        await world.jump(60)
    live = [item for item in items if not isinstance(item, actors.events.Event)]
    assert (live, shown(items)) == ([TextDelta("Fir"), TextReset(), TextDelta("Second")], "Second")
    assert b"Fir" not in world.written()


@pytest.mark.parametrize(
    "failure", [overloaded(), overloaded(retry_after=60)], ids=["backoff", "retry-after"]
)
async def test_a_cancel_does_not_wait_for_the_next_attempt_and_prevents_it(world, failure):
    model = Flaky(world, failure)
    async with world.open() as runtime:
        run = await runtime.start(actors.Agent("a", model=model), "Go")
        await world.idle()
        assert (await run.cancel()).status == "cancelled"
        await world.jump(600)
    assert model.times == [0]


async def test_one_retry_after_pauses_every_run_of_that_model_and_spends_no_budget(world):
    paused, other = Flaky(world, overloaded(retry_after=30)), Flaky(world)
    agents = [actors.Agent(name, model=paused, budget=Budget(seconds=5)) for name in "ab"]
    async with world.open() as runtime:
        runs = [await runtime.start(agents[0], "Go")]
        await world.jump(1)
        runs += [await runtime.start(agent, "Go") for agent in agents]
        await runtime.run(actors.Agent("other", model=other), "Go")
        await world.jump(28)
        assert paused.times == [0]
        await world.jump(2)
        assert [(await run.wait()).status for run in runs] == ["completed"] * 3
    assert (paused.times, other.times) == ([0, 31, 31, 31], [1])


async def test_being_throttled_uses_up_no_ordinary_attempt(world):
    model = Flaky(world, *[overloaded(retry_after=1)] * 6)
    async with world.open(model_attempts=2) as runtime:
        run = await runtime.start(actors.Agent("a", model=model), "Go")
        await tick(world, 6)
        assert (await run.wait()).status == "completed"


async def test_a_rate_limit_is_shared_by_the_runs_and_spends_no_budget(world):
    model = Flaky(world, rate_limit=0.5)
    agents = [actors.Agent(name, model=model, budget=Budget(seconds=1)) for name in "ab"]
    async with world.open() as runtime:
        runs = [await runtime.start(agent, "Go") for agent in agents * 2]
        await tick(world, 6)
        assert [(await run.wait()).status for run in runs] == ["completed"] * 4
    assert model.times == [0, 2, 4, 6]


async def test_cancelled_runs_do_not_keep_their_turns_under_a_rate_limit(world):
    model = Flaky(world, rate_limit=1)
    agent = actors.Agent("a", model=model)
    async with world.open() as runtime:
        runs = [await runtime.start(agent, "Go") for _ in range(6)]
        await world.idle()
        for run in runs:
            await run.cancel()
        async with await runtime.start(agent, "Go") as late:
            await tick(world, 2)
            assert (await late.state()).status == "completed"


async def test_a_fallback_answers_when_the_first_model_cannot(world):
    first, second = Flaky(world, overloaded(usage=Usage(6, 0))), Flaky(world)
    async with world.open() as runtime:
        state = await runtime.run(actors.Agent("a", model=actors.models.Fallback(first, second)), "Go")
    assert (state.output, state.usage, first.times, second.times) == ("done", Usage(16, 0), [0], [0])


@pytest.mark.parametrize(
    "reply",
    [
        None,
        "text",
        Reply([7]),
        Reply([Text(None)]),
        Reply([ToolCall(None)]),
        Reply([Text("Hi")], usage=None),
        Reply([call("look", x=object())]),
    ],
    ids=["none", "text", "part", "no text", "no name", "no usage", "arguments"],
)
async def test_a_model_that_gives_nonsense_ends_its_run_with_a_valid_history(world, reply):
    async def respond(request, emit):
        return Reply([Text("done")]) if request.step else reply

    async with world.open() as runtime:
        run = await runtime.start(actors.Agent("a", model=Handwritten(respond)), "Go")
        state = await run.wait()
        assert actors.RunState.from_events(await run.history()) == state
    check_history(state.messages)


@pytest.mark.parametrize("finish", ["length", "refusal"])
async def test_a_reply_that_was_cut_or_refused_is_not_taken_for_an_answer(world, finish):
    async def respond(request, emit):
        return Reply([Text("I")], Usage(1, 1), finish)

    async with world.open() as runtime:
        state = await runtime.run(actors.Agent("a", model=Handwritten(respond)), "Go")
    assert (state.status, state.output, state.usage) == ("failed", None, Usage(1, 1)) and state.error_code
