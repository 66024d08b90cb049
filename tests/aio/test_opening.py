import asyncio
import contextlib
import inspect
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import fastapi
import httpx
import pytest
import trio.testing
import uvicorn

import actors
from actors.aio import open_runtime
from actors.testing import ScriptedModel

from .kit import Slow, agent_of, result_of, state_of

ROOT = Path(__file__).parents[2]


async def nap():
    return await asyncio.sleep(0.001, "napped")


async def one_run(journal=None):
    async with open_runtime(journal) as runtime:
        run = await runtime.start(agent_of(nap, approval=True), "go")
        await runtime.approve(await anext(runtime.approvals()))
        return result_of(await run.wait()).content


def test_it_takes_the_arguments_that_trio_hosts_pass():
    def defaults(function):
        return {name: (one.kind, one.default) for name, one in inspect.signature(function).parameters.items()}

    ours, theirs = defaults(open_runtime), defaults(actors.open_runtime)
    del ours["_clock"], theirs["host"]
    assert ours == theirs


async def test_the_runtime_its_runs_and_its_cursors_have_the_public_types_and_names():
    async with open_runtime() as runtime:
        run = await runtime.start(agent_of(nap), "go", run_id="r")
        for value, kind in (runtime, actors.Runtime), (run, actors.Run), (run.stream(), actors.Cursor):
            assert isinstance(value, kind)
            for name, member in inspect.getmembers(kind):
                if not name.startswith("_"):
                    assert hasattr(value, name) and not inspect.isasyncgenfunction(member)
        async with run as same:
            assert same is run and (run.id, repr(run)) == ("r", "<Run r>")
        assert isinstance(await runtime.runs(), actors.Page)


async def test_exceptions_come_out_as_themselves():
    with pytest.raises(ValueError, match="claim="):
        async with open_runtime(claim="some"):
            pass
    with pytest.raises(actors.NotFound):
        async with open_runtime() as runtime:
            await runtime.get("missing")


async def test_a_runtime_that_was_left_refuses_and_its_cursors_end():
    async with open_runtime() as runtime:
        approvals = runtime.approvals()
        reader = asyncio.ensure_future(anext(approvals, "ended"))
        await runtime.runs()
    assert await reader == await anext(approvals, "ended") == "ended"
    with pytest.raises(actors.JournalError, match="closed"):
        await runtime.runs()


async def test_a_normal_exit_waits_for_a_running_tool(tmp_path):
    slow = Slow()
    async with open_runtime(tmp_path / "runs.db") as runtime:
        await runtime.start(slow.agent, "go", run_id="r")
        await slow.entered.wait()
        asyncio.get_running_loop().call_later(0.02, slow.release.set)
    async with open_runtime(tmp_path / "runs.db", claim="none") as runtime:
        assert (await state_of(runtime, "r")).output == "done"


@pytest.mark.parametrize("way", ["exception", "cancel", "cancel while draining"])
async def test_any_other_exit_cuts_tools_off_after_the_grace_and_leaves_the_run_resumable(way, tmp_path):
    slow = Slow(effect="read")
    with pytest.raises(KeyError if way == "exception" else TimeoutError):
        limits = actors.Limits(shutdown_grace=0.01)
        async with (
            asyncio.timeout(None) as timeout,
            open_runtime(tmp_path / "runs.db", limits=limits) as runtime,
        ):
            await runtime.start(slow.agent, "go", run_id="r")
            await slow.entered.wait()
            if way == "exception":
                raise KeyError
            timeout.reschedule(asyncio.get_running_loop().time() + 0.01)
            if way == "cancel":
                await asyncio.Future()
    assert slow.unwound
    slow.release.set()
    async with open_runtime(tmp_path / "runs.db", agents=[slow.agent]) as runtime:
        assert result_of(await (await runtime.get("r")).wait()).content == "worked"


async def test_runtimes_may_open_and_close_at_any_moment_of_each_other():
    async def after(turns):
        for _ in range(turns):
            await asyncio.sleep(0)
        async with open_runtime() as runtime:
            return await runtime.runs()

    for turns in range(50):
        assert await asyncio.gather(after(0), after(turns)) == [[], []]
    assert await asyncio.gather(one_run(), one_run()) == ["napped"] * 2


async def test_an_opening_may_be_cancelled_at_any_moment():
    for turns in range(30):
        task = asyncio.create_task(one_run())
        for _ in range(turns):
            await asyncio.sleep(0)
        task.cancel()
        await asyncio.wait([task])
        assert task.cancelled() and not trio.lowlevel.in_trio_run()


def test_each_thread_may_have_its_own_loop_and_runtime():
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(lambda _: asyncio.run(one_run()), range(6))) == ["napped"] * 6


async def test_a_runtime_refuses_another_loop():
    async with open_runtime() as runtime:
        with pytest.raises(RuntimeError, match="loop that opened it"):
            await asyncio.to_thread(asyncio.run, runtime.runs())


def test_under_trio_it_names_the_cure():
    with pytest.raises(RuntimeError, match=r"use actors\.open_runtime"):
        trio.run(one_run)


def test_it_works_on_uvloop(tmp_path):
    uvloop = pytest.importorskip("uvloop")
    assert uvloop.run(one_run(tmp_path / "runs.db")) == "napped"


async def test_a_jump_of_the_test_clock_wakes_the_runtime():
    clock = trio.testing.MockClock()
    agent = agent_of(lambda: actors.NeedsInput("Sure?", expires_in=3600))
    async with open_runtime(_clock=clock) as runtime:
        run = await runtime.start(agent, "go")
        await run.settle()
        ended = asyncio.create_task(run.wait())
        await asyncio.sleep(0.05)
        clock.jump(3601)
        assert result_of(await ended).is_error


def test_the_hosts_signal_handling_is_left_alone():
    async def main():
        loop, heard = asyncio.get_running_loop(), asyncio.Event()
        loop.add_signal_handler(signal.SIGUSR1, heard.set)
        loop.add_signal_handler(signal.SIGINT, heard.set)
        before = signal.getsignal(signal.SIGINT)
        assert before is not signal.default_int_handler
        async with open_runtime(), asyncio.timeout(30):
            assert signal.getsignal(signal.SIGINT) is before
            signal.raise_signal(signal.SIGUSR1)
            await heard.wait()

    with asyncio.Runner() as runner:
        runner.get_loop().run_until_complete(main())


async def stored(journal):
    async with open_runtime(journal, claim="none") as runtime:
        return await state_of(runtime, "r")


def test_ctrl_c_under_asyncio_run_cancels_the_run(tmp_path):
    async def work():
        signal.raise_signal(signal.SIGINT)
        await asyncio.Future()

    async def main():
        async with open_runtime(tmp_path / "runs.db") as runtime:
            await runtime.run(agent_of(work), "go", run_id="r")

    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            asyncio.run(main())
    finally:
        signal.signal(signal.SIGINT, inherited)
    assert asyncio.run(stored(tmp_path / "runs.db")).status == "cancelled"


def test_a_loop_that_ends_by_cancelling_every_task_leaves_the_run_resumable(tmp_path):
    asked = asyncio.Event()

    class Stuck(ScriptedModel):
        async def respond(self, request, emit):
            asked.set()
            await asyncio.Future()

    async def hold():
        async with open_runtime(tmp_path / "runs.db") as runtime:
            await runtime.start(actors.Agent("worker", model=Stuck()), "go", run_id="r")
            await asyncio.Future()

    async def main():
        task = asyncio.create_task(hold())
        await asked.wait()
        return task

    assert asyncio.run(main()).cancelled()
    assert asyncio.run(stored(tmp_path / "runs.db")).status == "running"


async def test_it_lives_in_a_lifespan_under_uvicorn():

    @contextlib.asynccontextmanager
    async def lifespan(app):
        async with open_runtime() as runtime:
            yield {"runtime": runtime}

    app = fastapi.FastAPI(lifespan=lifespan)

    @app.post("/")
    async def ask(request: fastapi.Request):
        return result_of(await request.state.runtime.run(agent_of(nap), "go")).content

    server = uvicorn.Server(uvicorn.Config(app, host="127.0.0.1", port=0, log_config=None))
    serving = asyncio.create_task(server.serve())
    while not server.started:
        await asyncio.sleep(0.01)
    port = server.servers[0].sockets[0].getsockname()[1]
    async with httpx.AsyncClient(trust_env=False, timeout=30) as client:
        assert (await client.post(f"http://127.0.0.1:{port}/")).json() == "napped"
    server.should_exit = True
    await serving
    await asyncio.sleep(0)


def test_the_example_takes_a_hosts_calls_through_the_gate():
    example = ROOT / "docs/examples/asyncio_call_tools.py"
    lines = subprocess.check_output([sys.executable, "-W", "error", example], text=True).splitlines()
    assert lines[:2] == ["call_1 90000", "call_2 refunded 1200 cents"] and "too large" in lines[2]
