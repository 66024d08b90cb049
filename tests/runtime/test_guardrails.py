"""Text that a guardrail withholds is never stored, streamed or logged."""

import logging

import anyio
import pytest

import actors
from actors.abc import ModelError, Reply
from actors.messages import Reasoning, ReasoningDelta, Text, TextDelta, Usage
from actors.testing import call
from tests.runtime.kit import Handwritten, check_history, contents, scripted, shown

SECRET = "the-launch-code"


def writer(*parts, then=None):
    async def respond(request, emit):
        for part in parts:
            if isinstance(part, Text | Reasoning):
                emit((TextDelta if isinstance(part, Text) else ReasoningDelta)(part.text))
        if then is not None:
            await then()
        return Reply(parts, Usage(10, 5))

    return Handwritten(respond)


def withholding(verdict):
    def no_secrets(text, state):
        return verdict if SECRET in text else None

    return no_secrets


@pytest.fixture
def watch(world, caplog):
    """Runs an agent while reading its stream, and checks that the secret got nowhere."""
    caplog.set_level(logging.DEBUG, "actors")

    async def run(agent, meanwhile=None):
        async with world.open(agent, model_attempts=1) as runtime, anyio.create_task_group() as group:
            run = await runtime.start(agent, "Tell me", session="s")
            if meanwhile is not None:
                group.start_soon(meanwhile, run)
            items = [item async for item in run.stream()]
            state, messages = await run.wait(), await runtime.session_messages("s")
            assert b"Tell me" in world.written()
            assert SECRET not in repr([items, messages, state, caplog.text, world.written()])
        check_history(messages)
        return state, items

    return run


async def test_a_replaced_reply_completes_the_run_with_the_replacement(watch):
    guardrail = withholding(actors.Replace("I cannot say.", code="secret"))
    model = writer(Reasoning(f"Shall I say {SECRET}?"), Text(f"It is {SECRET}."))
    state, items = await watch(actors.Agent("a", model=model, guardrails=[guardrail]))
    assert (state.status, state.output, state.error, shown(items)) == (
        "completed",
        "I cannot say.",
        None,
        "I cannot say.",
    )
    assert (state.messages[-1].text, state.usage) == ("I cannot say.", Usage(10, 5))
    assert "no_secrets" in items[-1].guardrail and items[-1].code == "secret"


async def test_a_halted_reply_fails_the_run_with_the_guardrails_code(watch):
    guardrail = withholding(actors.Halt("It leaked.", code="leak"))
    state, items = await watch(actors.Agent("a", model=writer(Text(SECRET)), guardrails=[guardrail]))
    assert (state.status, state.error, state.error_code, items[-1].policy) == (
        "failed",
        "It leaked.",
        "leak",
        True,
    )
    assert (shown(items), state.usage) == ("", Usage(10, 5))


async def test_the_calls_of_a_withheld_reply_neither_run_nor_ask(watch, bank):
    model = writer(Text(SECRET), call("look"), call("pay", cents=1, currency=SECRET))
    agent = actors.Agent(
        "a", model=model, tools=[bank.look, bank.pay], guardrails=[withholding(actors.Replace("No."))]
    )
    state, _ = await watch(agent)
    assert (state.output, bank.looks, bank.paid) == ("No.", 0, [])


async def test_a_secret_in_two_parts_is_judged_whole(watch):
    model = writer(Text(SECRET[:5]), Text(SECRET[5:]))
    state, _ = await watch(actors.Agent("a", model=model, guardrails=[withholding(actors.Replace("No."))]))
    assert state.output == "No."


async def test_a_secret_in_the_reasoning_alone_is_withheld_too(watch):
    model = writer(Reasoning(f"I must not say {SECRET}."), Text("Fine."))
    state, _ = await watch(actors.Agent("a", model=model, guardrails=[withholding(actors.Replace("No."))]))
    assert state.status == "completed"


def raising(text, state):
    raise ValueError(f"cannot judge {text}")


@pytest.mark.parametrize(
    "guardrail", [raising, lambda text, state: text, lambda text, state: True], ids=["raises", "text", "bool"]
)
async def test_a_guardrail_that_breaks_withholds_the_text_and_fails_the_run(watch, guardrail):
    state, _ = await watch(actors.Agent("a", model=writer(Text(SECRET)), guardrails=[guardrail]))
    assert (state.status, state.usage) == ("failed", Usage(10, 5)) and "guardrail" in state.error


@pytest.mark.parametrize("during", ["the model", "the guardrail"])
async def test_a_cancel_keeps_no_text_that_had_not_passed(watch, during):
    stalled = anyio.Event()

    async def stall(*args):
        stalled.set()
        await anyio.Event().wait()

    async def cancel(run):
        await stalled.wait()
        await run.cancel()

    model = writer(Text(SECRET), then=stall if during == "the model" else None)
    state, _ = await watch(actors.Agent("a", model=model, guardrails=[stall]), cancel)
    assert state.status == "cancelled"


async def test_a_stream_that_breaks_shows_no_text_that_had_not_passed(watch):
    async def snap():
        raise ModelError("the stream broke", retryable=True)

    state, _ = await watch(
        actors.Agent("a", model=writer(Text(SECRET), then=snap), guardrails=[withholding(None)])
    )
    assert state.status == "failed"


async def test_an_answer_is_judged_before_its_type_is_checked(watch):
    guardrails = [withholding(actors.Halt("No."))]
    state, _ = await watch(
        actors.Agent("a", model=writer(Text(SECRET)), guardrails=guardrails, output={"type": "object"})
    )
    assert (state.status, state.finish_rejections) == ("failed", 0)


async def test_every_text_meets_the_guardrails_in_order_until_one_objects(watch, bank):
    seen = []

    def first(text, state):
        seen.append(("first", text == SECRET))
        return withholding(actors.Replace("No."))(text, state)

    async def second(text, state):
        seen.append(("second", text == SECRET))

    state, items = await watch(bank.agent(["Looking.", call("look")], SECRET, guardrails=[first, second]))
    assert seen == [("first", False), ("second", False), ("first", True)]
    assert (contents(state), shown(items)) == (["looked"], "Looking.No.")


async def test_a_parent_gets_only_the_replacement_of_its_childs_answer(watch):
    child = scripted(SECRET, name="child", guardrails=[withholding(actors.Replace("No."))])
    state, _ = await watch(scripted(call("child", prompt="Tell"), tools=[child.as_tool()]))
    assert contents(state) == ["No."]
