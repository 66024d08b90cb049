"""What a host at a terminal needs: undo, grants from its settings, partial results and its sub-agents' text."""

import threading

import anyio
import pytest

import actors
from actors.messages import Progress, SubAgentText, TextDelta, Usage
from actors.testing import ScriptedModel, call
from tests.runtime.kit import Slow, contents, may_have_taken_effect, scripted

in_memory = pytest.mark.worlds("trio", "memory")


@actors.tool(approval=True, grant_keys=lambda arguments: [arguments["command"].split()[0]])
async def shell(command: str) -> str:
    return f"ran {command}"


def coder(*commands, name="coder", tools=()):
    return scripted([call("shell", command=one) for one in commands], name=name, tools=[shell, *tools])


def commands(records):
    return [record.reviewed_arguments["command"] for record in records]


@in_memory
@pytest.mark.parametrize("keep", [False, True])
async def test_undo_is_a_fork_into_a_named_session(world, keep):
    async with world.open(agent := coder("git diff")) as runtime:
        run = await runtime.start(agent, "Go", session="s", run_id="r")
        await runtime.approve(*(await run.settle()).pending, remember="git")
        await run.wait()
        state = await (await runtime.fork("r", at=0, session="undone", keep_grants=keep)).settle()
        assert (state.session_id, state.status) == ("undone", "completed" if keep else "awaiting_approval")
        for taken in ({"session": "s"}, {"session": "r"}, {"session": "new", "new_id": "s"}):
            with pytest.raises(actors.InvalidArguments, match="is taken"):
                await runtime.fork("r", **taken)


async def test_a_grant_from_the_hosts_settings_holds_in_a_session_that_is_yet_to_begin(world):
    async with world.open(agent := coder("git diff", "rm -r")) as runtime:
        for _ in range(2):
            await runtime.grant("s", "git", agent=agent, tool=shell, by="settings.toml")
        assert [(grant.key, grant.by) for grant in await runtime.grants("s")] == [("git", "settings.toml")]
        run = await runtime.start(agent, "Go", session="s")
        assert commands(await world.waiting(run)) == ["rm -r"]
        assert (await runtime.record(f"approval_{run.id}_c1")).decision.decided_by == "settings.toml"


@in_memory
async def test_a_session_with_nothing_but_grants_is_sound_and_can_be_deleted(world):
    async with world.open() as runtime:
        await runtime.grant("s", "git", agent="coder", tool="shell")
        assert (await actors.journals.check(world.journal)).problems == ()
        await runtime.delete_session("s")
        assert await runtime.grants("s") == []


@pytest.mark.parametrize("how", ["remember", "grant"])
async def test_a_new_grant_passes_the_waiting_calls_that_it_covers_and_no_other(world, how):
    helper = coder("git a", "git b", "git amended", "rm c", name="helper")
    lead = scripted(
        [call("helper", prompt="Go")] * 2 + [call("shell", command="git d")], tools=[helper.as_tool(), shell]
    )
    async with world.open(lead) as runtime:
        records = await world.waiting(run := await runtime.start(lead, "Go"))
        for record in records:
            if commands([record]) == ["git amended"]:
                await runtime.amend(record, arguments={"command": "rm amended"})
            if commands([record]) == ["git b"]:
                await runtime.amend(record, expires_in=60)
        if how == "grant":
            await runtime.grant(run.id, "git", agent="helper", tool="shell")
        else:
            await runtime.approve(records[commands(records).index("git a")], remember="git")
        assert sorted(commands(await runtime.pending())) == ["git d", *["rm amended"] * 2, *["rm c"] * 2]


@in_memory
async def test_remembering_one_call_passes_only_the_identical_ones(world):
    async with world.open(agent := coder("git a", "git b", "git a")) as runtime:
        run = await runtime.start(agent, "Go")
        await runtime.approve((await world.waiting(run))[0], remember=True)
        assert commands(await runtime.pending()) == ["git b"]


@pytest.mark.parametrize("how", ["cancel", "thread", "timeout"])
async def test_a_tool_that_is_cut_off_leaves_what_it_had(world, how):
    lines, go_on = [], threading.Event()

    @actors.tool(effect="read", timeout=10)
    async def build(ctx: actors.ToolContext) -> str:
        ctx.so_far(lines)
        lines.append("compiling")
        await anyio.sleep_forever()

    @actors.tool(name="build")
    def build_in_a_thread(ctx: actors.ToolContext) -> str:
        ctx.so_far(lines)
        lines.append("compiling")
        go_on.wait()
        raise OSError("it was killed")

    agent = scripted(call("build"), tools=[build_in_a_thread if how == "thread" else build])
    async with world.open(agent) as runtime, anyio.create_task_group() as tasks:
        run = await runtime.start(agent, "Go")
        await world.until(lambda: lines)
        if how == "timeout":
            await world.jump(11)
        else:
            tasks.start_soon(run.cancel)
            await anext(runtime.events(None, "cancel_requested"))
            await world.idle()
            go_on.set()
        [result] = contents(await run.wait())
        assert (may_have_taken_effect(result["error"]), result["so_far"]) == (True, ["compiling"])


@in_memory
async def test_what_a_session_has_spent_counts_each_reply_once(world):
    slow, prices = Slow(), {"usage": Usage(10, 1), "cost_usd": 0.25}
    helper = actors.Agent("helper", model=ScriptedModel(call("slow"), "done", **prices), tools=[slow.tool])
    lead = actors.Agent(
        "lead", model=ScriptedModel(call("helper", prompt="Go"), "done", **prices), tools=[helper.as_tool()]
    )
    async with world.open(lead) as runtime:
        run = await runtime.start(lead, "Go", session="s")
        await slow.entered.wait()
        assert await runtime.session_spent("s") == (Usage(20, 2), 0.5)
        slow.release.set()
        await run.wait()
        await runtime.run(lead, "Again", session="s")
        assert await runtime.session_spent("s") == (Usage(80, 8), 2.0)
        with pytest.raises(actors.NotFound):
            await runtime.session_spent("nobody's")


@in_memory
async def test_a_choice_may_also_take_free_text(world):
    question = call("ask_user", question="Which?", choices=["red", "blue"], or_free_text=True)
    async with world.open(agent := scripted(question, tools=[actors.ask_user])) as runtime:
        [record] = await world.waiting(run := await runtime.start(agent, "Go"))
        assert record.schema["examples"] == ["red", "blue"]
        await runtime.answer(record, "neither")
        assert contents(await run.wait()) == ["neither"]


@in_memory
@pytest.mark.parametrize(("count", "marks"), [(4, 0), (50, 1)])
async def test_a_reader_that_fell_behind_is_told_where_progress_was_dropped(world, count, marks):
    @actors.tool
    async def chatter(ctx: actors.ToolContext) -> str:
        for number in range(count):
            ctx.progress(str(number))
        return "done"

    async with world.open(agent := scripted(call("chatter"), tools=[chatter]), stream_buffer=8) as runtime:
        items = [
            item async for item in (await runtime.start(agent, "Go")).stream() if isinstance(item, Progress)
        ]
    assert [item.dropped for item in items[: marks + 1]] == [True] * marks + [False]
    assert (items[-1].message, sum(item.dropped for item in items)) == (str(count - 1), marks)


@pytest.mark.parametrize("when", ["live", "afterwards"])
async def test_a_stream_may_take_in_the_text_of_sub_agents_at_any_depth(world, when):
    inner = actors.Agent("inner", model=ScriptedModel("deep down"))
    helper = actors.Agent(
        "helper", model=ScriptedModel(call("inner", prompt="Go"), "half way"), tools=[inner.as_tool()]
    )
    lead = scripted([call("helper", prompt="Go")] * 2, tools=[helper.as_tool()])
    async with world.open(lead) as runtime:
        run = await runtime.start(lead, "Go", run_id="r")
        if when == "afterwards":
            await run.wait()
        said = {}
        async for item in run.stream(sub_agents=True):
            if isinstance(item, SubAgentText):
                said[item.run_id] = said.get(item.run_id, "") + item.item.text
            elif isinstance(item, actors.events.ToolCompleted):
                assert said[f"r~{item.call_id}"] == "half way"
            elif isinstance(item, TextDelta):
                said["r"] = said.get("r", "") + item.text
    assert said == {
        "r": "done",
        "r~c1": "half way",
        "r~c2": "half way",
        "r~c1~c1": "deep down",
        "r~c2~c1": "deep down",
    }


@in_memory
async def test_a_stream_that_is_picked_up_again_follows_the_sub_agents_at_work(world):
    slow = Slow()
    helper = actors.Agent("helper", model=ScriptedModel(call("slow"), "found it"), tools=[slow.tool])
    async with world.open(lead := scripted(call("helper", prompt="Go"), tools=[helper.as_tool()])) as runtime:
        run = await runtime.start(lead, "Go")
        await slow.entered.wait()
        items = run.stream((await run.state()).next_seq - 1, sub_agents=True)
        slow.release.set()
        assert "".join([one.item.text async for one in items if isinstance(one, SubAgentText)]) == "found it"
