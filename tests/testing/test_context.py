import asyncio

import pytest

import actors
from actors.testing import tool_context


@actors.tool
async def order(ctx: actors.ToolContext, item: str) -> str:
    if not await ctx.confirm(f"Order {item}?"):
        return "no"
    ctx.progress("ordering", done=1, total=2)
    ctx.state.add("orders")
    ctx.state.append("items", item)
    return f"{ctx.deps} {item} for {await ctx.ask('Who?')}"


async def test_a_tool_gets_scripted_answers_and_leaves_its_state_and_progress():
    before = {"orders": 2, "items": ["tea"]}
    ctx = tool_context(answers=[True, "me"], state=before, deps="green")
    assert await order(ctx, "jam") == "green jam for me"
    assert (ctx.state.get("orders"), ctx.state.get("items")) == (3, ["tea", "jam"])
    assert ctx.questions == ["Order jam?", "Who?"]
    assert [(one.message, one.done, one.total) for one in ctx.reports] == [("ordering", 1, 2)]
    assert before == {"orders": 2, "items": ["tea"]}


def test_it_serves_a_tool_on_asyncio():
    assert asyncio.run(order(tool_context(answers=[False]), "jam")) == "no"


@pytest.mark.parametrize(
    ("answers", "error", "message"),
    [
        ([], AssertionError, "asked 'Order jam.', and answers= has none left"),
        (["yes"], AssertionError, "does not fit"),
        ([actors.ToolError("dismissed")], actors.ToolError, "dismissed"),
    ],
)
async def test_a_missing_unfit_or_refused_answer_is_raised(answers, error, message):
    with pytest.raises(error, match=message):
        await order(tool_context(answers=answers), "jam")


def test_a_call_can_be_made_to_look_resumed():
    assert tool_context().resume is None
    ctx = tool_context(resume=None, approved=True, attempt=2)
    assert (ctx.resume.action, ctx.resume.result, ctx.approved, ctx.attempt) == ("resume", None, True, 2)
