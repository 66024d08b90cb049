"""What tools keep in a run's state map."""

import anyio
import pytest

import actors
from actors.testing import call
from tests.runtime.kit import contents, errors, scripted


def kept(state):
    return {key: value for key, value in state.map.items() if not key.startswith("__")}


async def test_the_updates_of_a_step_merge_in_call_order_whichever_call_finishes_first(world):
    turns = {name: anyio.Event() for name in "abcd"}

    @actors.tool
    async def note(ctx: actors.ToolContext, name: str) -> list:
        await turns[name].wait()
        ctx.state.set("last", name)
        ctx.state.add("count", 2)
        ctx.state.append("names", name)
        return [ctx.state.get(key) for key in ("last", "count", "names")]

    agent = scripted([call("note", name=name) for name in "abc"], call("note", name="d"), tools=[note])
    async with world.open(agent) as runtime:
        run = await runtime.start(agent, "Go")
        for name in "cba":
            assert kept(await run.state()) == {}
            turns[name].set()
            await world.idle()
        assert kept(await run.state()) == {"last": "c", "count": 6, "names": ["a", "b", "c"]}
        turns["d"].set()
        state = await run.wait()
        assert actors.RunState.from_events(await run.history()).map == state.map
    assert contents(state) == [["a", 2, ["a"]], ["b", 2, ["b"]], ["c", 2, ["c"]], ["d", 8, list("abcd")]]


async def test_updates_commit_with_a_suspension_and_the_replay_sees_them_after_a_restart(world):
    @actors.tool
    async def draft(ctx: actors.ToolContext) -> object:
        ctx.state.add("drafts")
        return ctx.state.get("drafts") if ctx.approved else actors.NeedsApproval()

    agent = scripted(call("draft"), tools=[draft])
    async with world.open(agent) as runtime:
        [approval] = await world.waiting(await runtime.start(agent, "Go", run_id="r"))
    async with world.open(agent) as runtime:
        await runtime.approve(approval)
        state = await (await runtime.get("r")).wait()
    assert (contents(state), kept(state)) == ([2], {"drafts": 2})


@pytest.mark.parametrize("ending", ["raises", "times out", "is cancelled"])
async def test_the_updates_of_a_tool_that_does_not_finish_are_dropped(world, ending):
    @actors.tool(timeout=5, effect="read")
    async def half(ctx: actors.ToolContext) -> None:
        ctx.state.set("half", True)
        if ending == "raises":
            raise ValueError
        await anyio.Event().wait()

    agent = scripted(call("half"), tools=[half])
    async with world.open(agent) as runtime:
        run = await runtime.start(agent, "Go")
        await world.jump(6 if ending == "times out" else 1)
        state = await run.cancel()
    assert (state.status == "cancelled", kept(state)) == (ending == "is cancelled", {})


async def test_reserved_keys_and_values_that_are_not_json_are_refused(world):
    @actors.tool
    async def misuse(ctx: actors.ToolContext) -> None:
        state = ctx.state
        state.set("text", "a")
        for update, key, value in (
            (state.set, "__runtime.tool_call_states", {}),
            (state.add, "__mine", 1),
            (state.append, "__mine", 1),
            (state.set, 7, 1),
            (state.set, "x", object()),
            (state.add, "x", "1"),
            (state.add, "x", float("nan")),
            (state.add, "text", 1),
            (state.append, "text", 1),
        ):
            try:
                update(key, value)
            except actors.InvalidArguments:
                state.add("refused")

    agent = scripted(call("misuse"), tools=[misuse])
    async with world.open(agent) as runtime:
        assert kept(await runtime.run(agent, "Go")) == {"text": "a", "refused": 9}


async def test_only_an_update_changes_the_map(world):
    @actors.tool
    def meddle(ctx: actors.ToolContext) -> object:
        items = ctx.state.get("items", [])
        ctx.state.set("items", items)
        items.append("after set")
        ctx.state.get("items").append("after get")
        return ctx.state.get("items")

    agent = scripted(call("meddle"), call("meddle"), tools=[meddle])
    async with world.open(agent) as runtime:
        state = await runtime.run(agent, "Go")
    state.map["items"].append("by the host")
    assert (contents(state), kept(state)) == ([[], []], {"items": []})


async def test_siblings_that_disagree_on_what_a_key_holds_do_not_break_the_run(world):
    @actors.tool
    async def update(ctx: actors.ToolContext, how: str, value: float) -> None:
        getattr(ctx.state, how)("key", value)

    mixed = [call("update", how=how, value=1) for how in ("append", "add", "set", "append", "set")]
    overflowing = [call("update", how="add", value=1.7e308)] * 2
    agent = scripted(mixed, overflowing, tools=[update])
    async with world.open(agent) as runtime:
        run = await runtime.start(agent, "Go")
        state = await run.wait()
        assert actors.RunState.from_events(await run.history()) == state
    assert (state.status, errors(state)[:5]) == ("completed", [None] * 5)
    assert state.map["key"] < float("inf")
