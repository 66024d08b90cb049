"""The MCP project's own servers, which `.ci/install-mcp-servers` installs."""

import asyncio
import os
import shutil

import trio

import actors
from actors.messages import Progress
from actors.testing import call, tool_results
from tests import outside
from tests.mcp_servers.helping import agent_of, processes

FOLDER = outside.CACHE / "mcp-servers"


def installed(name):
    program = FOLDER / "node_modules" / ".bin" / f"mcp-server-{name}"
    outside.require(program.exists() and shutil.which("npx"), "run .ci/install-mcp-servers")
    return program


def descendants():
    parents, found = processes(), {os.getpid()}
    while more := {pid for pid, parent in parents.items() if parent in found} - found:
        found |= more
    return found & processes().keys() - {os.getpid()}


def writer(folder):
    note = str(folder / "note.txt")
    files = actors.mcp.stdio(installed("filesystem"), folder, trust_hints=True)
    return agent_of(
        files, turns=[call("write_file", path=note, content="hi"), call("read_text_file", path=note)]
    )


async def test_a_write_happens_only_after_approval_across_a_restart(tmp_path):
    agent = writer(tmp_path)
    async with actors.open_runtime(tmp_path / "runs.db") as runtime:
        run = await runtime.start(agent, "write")
        [approval] = (await run.settle()).pending
    assert not (tmp_path / "note.txt").exists()
    async with actors.open_runtime(tmp_path / "runs.db", agents=[agent]) as runtime:
        await runtime.approve(approval.id)
        state = await (await runtime.get(run.id)).wait()
    assert (tmp_path / "note.txt").read_text() == tool_results(state)[1].content == "hi"


def test_a_gated_write_works_under_asyncio_and_a_cancel_leaves_no_process(tmp_path):
    agent, before, servers = writer(tmp_path), descendants(), set()

    async def host():
        async with actors.aio.open_runtime() as runtime:
            run = await runtime.start(agent, "write")
            [approval] = (await run.settle()).pending
            assert not (tmp_path / "note.txt").exists()
            await runtime.approve(approval)
            await run.wait()
            servers.update(descendants() - before)
            asyncio.current_task().cancel()
            await asyncio.Event().wait()

    async def main():
        [ended] = await asyncio.gather(host(), return_exceptions=True)
        assert isinstance(ended, asyncio.CancelledError)
        assert servers and not servers & processes().keys()

    asyncio.run(main())
    assert (tmp_path / "note.txt").read_text() == "hi"


async def test_the_everything_server_works_through_npx_and_a_cancel_leaves_no_process():
    before = descendants()
    toolset = actors.mcp.stdio(
        "npx", "--offline", "--no", installed("everything").name, cwd=FOLDER, approval=False
    )
    agent = agent_of(toolset)
    with trio.CancelScope() as scope:
        async with actors.open_runtime(limits=actors.Limits(shutdown_grace=0)) as runtime:
            calls = [call("get-tiny-image"), call("get-structured-content", location="Chicago")]
            image, weather = await runtime.call_tools(agent, calls)
            assert image.images[0].url.startswith("data:image/png;base64,")
            assert "temperature" in weather.content

            run = await runtime.start_tools(agent, [call("trigger-elicitation-request")])
            await runtime.answer(await anext(runtime.questions()), {"name": "Ada"})
            assert "Ada" in (await run.wait()).results[0].text

            long = call("trigger-long-running-operation", duration=100, steps=1000)
            async for item in (await runtime.start_tools(agent, [long])).stream():
                if isinstance(item, Progress):
                    servers = descendants() - before
                    scope.cancel()
    assert len(servers) > 1 and not servers & processes().keys()
