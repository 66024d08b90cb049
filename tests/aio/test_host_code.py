import asyncio
import contextlib
import contextvars
import dataclasses
import threading

import anyio
import pytest
import sniffio
import trio

import actors
from actors.aio import open_runtime, run_trio
from actors.messages import Progress, Text, TextDelta, ToolCall
from actors.testing import ScriptedModel, call

from .kit import agent_of, result_of

who = contextvars.ContextVar("who", default="nobody")


async def test_every_kind_of_user_code_runs_on_the_hosts_loop_with_the_openers_context():
    seen, loop = {}, asyncio.get_running_loop()

    async def note(what):
        await asyncio.sleep(0)
        await anyio.sleep(0)
        seen[what] = sniffio.current_async_library(), asyncio.get_running_loop(), who.get()
        who.set(what)

    class Model(ScriptedModel):
        async def respond(self, request, emit):
            await note("model")
            return await super().respond(request, emit)

        async def aclose(self):
            await note("aclose")

    async def work():
        await note("tool")

    async def policy(call, state):
        await note("policy")
        return actors.Allow()

    async def instructions(state):
        await note("instructions")
        return ""

    agent = actors.Agent(
        "worker",
        model=Model(call("work"), "done"),
        tools=[actors.tool(work)],
        policy=policy,
        instructions=instructions,
        guardrails=[lambda text, state: note("guardrail")],
    )
    who.set("opener")
    async with open_runtime() as runtime:
        who.set("starter")
        assert (await runtime.run(agent, "go")).output == "done"
    kinds = ["model", "aclose", "tool", "policy", "instructions", "guardrail"]
    assert seen == dict.fromkeys(kinds, ("asyncio", loop, "opener"))


async def test_an_observer_sees_the_starters_context_and_sets_the_tools():
    starters = []

    class Observer(actors.abc.Observer):
        def trace(self, run_id):
            starters.append(who.get())

        @contextlib.contextmanager
        def working(self, state, work):
            token = who.set("observer")
            yield
            who.reset(token)

    async def work():
        return who.get()

    async with open_runtime(observer=Observer()) as runtime:
        who.set("starter")
        assert result_of(await runtime.run(agent_of(work), "go")).content == "observer"
    assert starters == ["starter"]


async def test_a_toolset_runs_under_trio_on_the_hosts_thread_and_can_use_the_runtime():
    async def work():
        await anyio.sleep(0)
        return [sniffio.current_async_library(), threading.get_ident(), len(await runtime.runs())]

    class Server(actors.abc.Toolset):
        name = "server"

        async def serve(self, offer):
            offer([actors.tool(work)])
            await trio.sleep_forever()

    async with open_runtime() as runtime:
        [result] = await runtime.call_tools(actors.Agent("worker", tools=[Server()]), [call("work")])
    assert result.content == ["trio", threading.get_ident(), 1]


async def test_text_and_progress_reach_a_reader_while_their_source_still_waits():
    heard = asyncio.Queue()

    class Model(actors.abc.Model):
        async def respond(self, request, emit):
            if not request.step:
                return actors.abc.Reply([call("work")])
            await asyncio.sleep(0.01)
            emit(TextDelta("do"))
            assert await heard.get() == TextDelta("do")
            return actors.abc.Reply([Text("done")])

    async def work(ctx: actors.ToolContext):
        await asyncio.sleep(0.01)
        ctx.progress("half")
        return (await heard.get()).message

    async with open_runtime() as runtime:
        run = await runtime.start(actors.Agent("worker", model=Model(), tools=[actors.tool(work)]), "go")
        async for item in run.stream():
            if isinstance(item, Progress | TextDelta):
                heard.put_nowait(item)
        state = await run.wait()
    assert (result_of(state).content, state.output) == ("half", "done")


@pytest.mark.skipif(not hasattr(asyncio, "eager_task_factory"), reason="needs Python 3.12")
async def test_an_eager_task_factory_does_not_run_a_tool_inside_trio():
    async def work():
        return sniffio.current_async_library()

    asyncio.get_running_loop().set_task_factory(asyncio.eager_task_factory)
    async with open_runtime() as runtime:
        assert result_of(await runtime.run(agent_of(work), "go")).content == "asyncio"


async def test_a_tool_can_use_the_runtime_that_runs_it():
    async def work():
        return (await runtime.run(actors.Agent("inner", model=ScriptedModel("inside")), "go")).output

    async with open_runtime() as runtime:
        assert result_of(await runtime.run(agent_of(work), "go")).content == "inside"


async def test_run_trio_gives_a_host_that_serves_asyncio_tools():
    async def work():
        return await asyncio.sleep(0.001, "slept")

    async def main(host):
        await trio.sleep(0.001)
        async with actors.open_runtime(host=host) as runtime:
            return await runtime.run(agent_of(work), "go")

    assert result_of(await run_trio(main)).content == "slept"


async def test_run_trio_raises_what_its_function_raises():
    error = KeyError("mine")

    async def main(host):
        raise error

    with pytest.raises(KeyError) as caught:
        await run_trio(main)
    assert caught.value is error


async def test_a_validator_of_large_arguments_has_the_openers_context_and_leaves_the_loop_free():
    loop, seen = asyncio.get_running_loop(), []

    @dataclasses.dataclass
    class Table:
        cells: list[int]

        def __post_init__(self):
            seen.append(asyncio.run_coroutine_threadsafe(asyncio.sleep(0, who.get()), loop).result(30))

    async def size(table: Table) -> int:
        return len(table.cells)

    who.set("opener")
    async with open_runtime() as runtime:
        calls = [ToolCall("size", {"table": {"cells": [0] * 6_000}})]
        [result] = await runtime.call_tools(actors.Agent("a", tools=[actors.tool(size)]), calls)
    assert (result.content, seen) == (6_000, ["opener"])
