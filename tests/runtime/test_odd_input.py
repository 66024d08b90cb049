"""Nothing that a user's code says or raises leaves a run unable to end."""

import asyncio
import math

import anyio
import pytest

import actors
from actors.abc import ModelError
from actors.messages import TextDelta, ToolCall
from actors.testing import call
from tests.runtime.kit import Handwritten, check_history, errors, scripted

ODD = "a\0b\ud83dc"


def giving(value):
    async def give(*args) -> object:
        if isinstance(value, BaseException):
            raise value
        return value

    return give


def tool_giving(value, **options):
    async def give() -> object:
        return await giving(value)()

    return {"tools": [actors.tool(give, **options)]}


async def ends_and_loads(world, agent):
    """The state of a run that is cancelled if it waits, as a later runtime reads it."""
    async with world.open(agent) as runtime:
        run = await runtime.start(agent, "Go", run_id="r")
        settled = await run.settle()
        assert await runtime.pending() == settled.pending
        state = await run.cancel(ODD)
    async with world.open() as runtime:
        assert await (await runtime.get("r")).state() == state
    check_history(state.messages)
    return settled


SAYINGS = {
    "deny": ("completed", {**tool_giving(1), "policy": giving(actors.Deny(ODD))}),
    "halt": ("failed", {**tool_giving(1), "policy": giving(actors.Halt(ODD, code=ODD))}),
    "reason": ("awaiting_approval", tool_giving(actors.NeedsApproval(ODD))),
    "grant key": ("awaiting_approval", tool_giving(1, approval=True, grant_keys=lambda arguments: [ODD])),
    "question": ("awaiting_input", tool_giving(actors.NeedsInput(ODD, {"enum": [ODD]}))),
    "request": ("awaiting_result", tool_giving(actors.NeedsResult({ODD: ODD}))),
    "tool error": ("completed", tool_giving(actors.ToolError(ODD))),
    "replacement": ("completed", {"guardrails": [giving(actors.Replace(ODD, code=ODD))]}),
}


@pytest.mark.worlds("trio", "asleep")
@pytest.mark.parametrize("where", SAYINGS)
async def test_odd_text_may_come_from_any_of_the_users_code(world, where):
    status, options = SAYINGS[where]
    agent = scripted([call("give"), ToolCall(ODD, ODD, ODD)], **options)
    assert (await ends_and_loads(world, agent)).status == status


@pytest.mark.worlds("trio", "asleep")
async def test_odd_text_may_be_a_models_error_or_its_last_words(world):
    async def respond(request, emit):
        emit(TextDelta(ODD))
        await (anyio.Event().wait() if request.run_id == "cut" else giving(ModelError(ODD, code=ODD))())

    agent = actors.Agent("a", model=Handwritten(respond))
    assert (await ends_and_loads(world, agent)).status == "failed"
    async with world.open(agent) as runtime:
        run = await runtime.start(agent, "Go", run_id="cut")
        await world.idle()
        state = await run.cancel()
        assert actors.RunState.from_events(await run.history()) == state
    assert state.messages[-1].text.endswith("c")


@pytest.mark.worlds("trio", "asleep")
@pytest.mark.parametrize("seconds", [1e12, 1e300, math.inf])
async def test_a_duration_may_be_as_good_as_never(world, seconds):
    options = tool_giving(actors.NeedsApproval(expires_in=seconds), timeout=seconds)
    agent = scripted(call("give"), budget=actors.Budget(seconds=seconds), **options)
    async with world.open(agent) as runtime:
        run = await runtime.start(agent, "Go")
        [approval] = await world.waiting(run)
        amended = await runtime.amend(approval, expires_in=seconds)
        await world.jump(86400)
        assert await world.waiting(run) == [amended]


async def test_a_deadline_of_no_time_expires_at_once(world, bank):
    async with world.open() as runtime:
        run = await runtime.start(bank.agent(call("pay", cents=1), approval_expires_in=0), "Go")
        await world.jump(0.01)
        assert "expired" in errors(await run.wait())[0]


anywhere = pytest.mark.parametrize("where", ["tool", "policy", "guardrail", "prepare", "model"])


@anywhere
@pytest.mark.worlds("memory", "asleep")
async def test_an_exit_in_one_runs_code_does_not_reach_the_runtime(world, where):
    await check_contained(world, where, SystemExit)


@anywhere
@pytest.mark.worlds("asyncio", "memory")
async def test_a_cancelled_future_in_one_runs_code_is_an_error_like_any_other(world, where):
    await check_contained(world, where, asyncio.CancelledError)


async def check_contained(world, where, error):
    options = {
        "tool": tool_giving(error(), effect="read"),
        "policy": {**tool_giving(1), "policy": giving(error())},
        "guardrail": {"guardrails": [giving(error())]},
        "prepare": {"prepare": giving(error())},
    }
    if where == "model":
        agent = actors.Agent("a", model=Handwritten(giving(error())))
    else:
        agent = scripted(call("give"), **options[where])
    state = await ends_and_loads(world, agent)
    assert state.status == ("completed" if where in ("tool", "policy") else "failed") and all(errors(state))


async def test_a_tool_may_cancel_its_own_run(world):
    @actors.tool
    async def give_up(ctx: actors.ToolContext) -> None:
        await (await ctx.deps["runtime"].get(ctx.run_id)).cancel("hopeless")

    deps = {}
    async with world.open(deps=deps) as deps["runtime"]:
        state = await deps["runtime"].run(scripted(call("give_up"), tools=[give_up]), "Go")
    assert (state.status, state.error) == ("cancelled", "hopeless")
